#pragma once

#include <algorithm>
#include <array>

#include "posta/cpu/elementwise.hpp"
#include "posta/cpu/epilogue.hpp"
#include "posta/cpu/panels.hpp"
#include "posta/cpu/prologue.hpp"
#include "posta/cpu/reduce.hpp"
#include "posta/kernels/binary.hpp"
#include "posta/kernels/gemm.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// output [rows, columns] = left times right, with an epilogue. Threads share out the rows.
/// Each thread calls `make_reader()`, then `reader(first, count, ahead)` for a block of left's rows.
template <class T, class MakeReader>
void multiply_tall(const MakeReader& make_reader, const TapMatrices<T>& right, T* output, Index rows,
                   const Epilogue<T>& epilogue) {
  const Index columns = right.columns;
  PanelPacker<T> packer;
  const Panels<T> panels = packer.pack(right, rows);
  const bool rectifies = only_rectifies(epilogue);
  for_ranges(rows, grain_for(product_grain, right.taps * right.depth * columns), [&](Index begin, Index end) {
    auto read_left = make_reader();
    for (Index first = begin; first < end; first += block_rows) {
      const Index count = std::min(block_rows, end - first);
      const std::array offset{first * columns};
      Lookahead ahead(step_count<T>(count, right.taps * right.depth, columns));
      look_ahead_to_output(ahead, epilogue, output, (first + count) * columns,
                           std::min(first + (2 * count), end) * columns);
      multiply_rows(read_left(first, count, ahead), panels,
                    {output + offset[0], columns, epilogue.bias, 0, rectifies}, ahead);
      if (needs_finishing(epilogue) && !rectifies)
        finish(epilogue, output + offset[0], output, offset, count * columns);
    }
  });
}

/// output [rows, columns] = transposed left [depth, rows] times a gradient [depth, columns], where the depth
/// is long and the output small, as in a weight's gradient. Threads share out the depth.
/// Readers are as for `multiply_tall`, and read the untransposed left.
template <class T, class MakeReader>
void multiply_deep(const MakeReader& make_reader, Index rows, const ProloguePass<T>& right, T* output) {
  const Index columns = right.columns;
  if (right.rows == 0) std::fill_n(output, rows * columns, T(0));
  const Index parts = part_count(right.rows, std::max(depth_chunk, grain_for(product_grain, rows * columns)));
  const PartialSums<T> sums(output, rows * columns, parts);
  const PartialSums<T> of_bias(right.prologue.bias_gradient, columns, parts);
  for_parts(right.rows, parts, [&](Index part, Index begin, Index end) {
    auto read_left = make_reader();
    PanelPacker<T> packer;
    apply_prologue_in_chunks(right, begin, end, of_bias[part], [&](Index first, Index count) {
      Lookahead ahead(step_count<T>(rows, count, columns));
      look_ahead_to_rows(ahead, right, first + count, std::min(first + (2 * count), end));
      const LeftRows<T> left = read_left(first, count, ahead);
      multiply_rows<T>({left.data, rows, count, left.step, left.stride},
                       packer.pack({{right.result() + (first * columns)}, count, columns}, rows),
                       summing_into(sums[part], columns, first == begin), ahead);
    });
  });
  sums.add_up();
  of_bias.add_up();
}

/// Makes readers of a matrix's rows.
template <class T>
auto matrix_reader(const LeftRows<T>& matrix) {
  const auto reader = [matrix](Index first, Index count, Lookahead& ahead) {
    if (matrix.step == 1)
      ahead.add(matrix.data, (first + count) * matrix.stride,
                std::min(first + (2 * count), matrix.rows) * matrix.stride);
    return matrix.part(first, count);
  };
  return [reader] { return reader; };
}

/// A single row reads each weight once, so the weights are not worth packing.
template <class T>
[[gnu::flatten]] void multiply_vector(const Gemm<T>& gemm) {
  using V = Simd<T>;
  constexpr int vectors = std::min<Index>(8, 64 / V::lanes);
  constexpr Index width = vectors * V::lanes;
  const Index columns = gemm.columns;
  const Destination<T> to{gemm.output, columns, gemm.epilogue.bias};
  Index done = 0;
  for (; done + width <= columns; done += width)
    multiply_tile<1, vectors, T>({gemm.left.data, 1, gemm.depth, 0}, {gemm.right.data + done, width, columns},
                                 to.at(0, done), {});
  for_vectors<T>(columns - done, [&](Index at, auto... count) {
    const T* weights = gemm.right.data + done + at;
    const V sum = fold<math::Add>(gemm.depth, [&](Index k) {
      return V::broadcast(gemm.left.data + k) * V::load(weights + (k * columns), count...);
    });
    const Destination<T> place = to.at(0, done + at);
    (to.addend == nullptr ? sum : sum + V::load(place.addend, count...)).store(place.data, count...);
  });
}

template <class T>
void multiply(const Gemm<T>& gemm) {
  const auto& [left, right, output, rows, columns, depth, batches, epilogue] = gemm;
  const bool is_small_row = rows == 1 && !right.transposed && depth * columns < product_grain / 32;
  const bool is_deep = left.transposed && !right.transposed && depth > 2 * depth_chunk;
  if (is_small_row) {
    const KernelFloatMode mode;
    multiply_vector(gemm);
    if (needs_finishing(epilogue)) finish(epilogue, output, output, std::array{Index{0}}, columns);
  } else if (is_deep && epilogue.bias == nullptr && !needs_finishing(epilogue)) {
    multiply_deep<T>(matrix_reader<T>({left.data, depth, rows, rows}), rows, {{}, right.data, depth, columns},
                     output);
  } else {
    const LeftRows<T> matrix{left.data, rows, depth, left.transposed ? 1 : depth, left.transposed ? rows : 1};
    multiply_tall<T>(matrix_reader(matrix), {right, depth, columns}, output, rows, epilogue);
  }
}

template <class T>
void run(const Gemm<T>& gemm) {
  if (gemm.batches == 1) return multiply(gemm);
  const Index cost = gemm.rows * gemm.columns * gemm.depth;
  parallel_for(gemm.batches, grain_for(product_grain, cost), [&](Index begin, Index end) {
    for (Index batch = begin; batch < end; ++batch) {
      Gemm<T> one = gemm;
      one.left.data += batch * gemm.rows * gemm.depth;
      one.right.data += batch * gemm.depth * gemm.columns;
      one.output += batch * gemm.rows * gemm.columns;
      multiply(one);
    }
  });
}

/// So few columns, as in a head of a mean and a sigma, would leave most of each vector idle. The transposed
/// product has them as rows.
inline constexpr Index narrow_columns = 4;

template <class T>
void run(const LinearBackwardWeight<T>& linear) {
  const auto& [gradient, input, in, output] = linear;
  if (gradient.rows > 2 * depth_chunk)
    return multiply_deep(matrix_reader<T>({input, gradient.rows, in, in}), in, gradient, output);
  run(gradient);
  const Index columns = gradient.columns;
  if (columns > narrow_columns)
    return multiply<T>({{input, true}, {gradient.result()}, output, in, columns, gradient.rows});
  const auto transposed = allocate<T>(columns * in);
  multiply<T>({{gradient.result(), true}, {input}, transposed.get(), columns, in, gradient.rows});
  for (Index column = 0; column < columns; ++column) {
    for (Index row = 0; row < in; ++row)
      output[(row * columns) + column] = transposed.get()[(column * in) + row];
  }
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

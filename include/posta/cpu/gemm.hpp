#pragma once

#include <algorithm>
#include <array>

#include "posta/cpu/elementwise.hpp"
#include "posta/cpu/panels.hpp"
#include "posta/kernels/binary.hpp"
#include "posta/kernels/gemm.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// Where the product and bias go, for the epilogue to read.
template <class T>
T* product_of(const Epilogue<T>& epilogue, T* output) {
  return epilogue.pre_activation == nullptr ? output : epilogue.pre_activation;
}

/// Applies the activation and residual to `size` elements from `offset` on.
template <class T>
void finish(const Epilogue<T>& epilogue, T* output, Index offset, Index size) {
  const T* product = product_of(epilogue, output) + offset;
  T* result = output + offset;
  with_activation(epilogue.activation, [&](auto function) { transform(function, result, size, product); });
  if (epilogue.residual != nullptr) transform(math::Add{}, result, size, result, epilogue.residual + offset);
}

/// Multiplies a block into the output from `first_row` on, and applies the epilogue while it is in cache.
template <class T>
void multiply_and_finish(const LeftRows<T>& left, const Panels<T>& right, T* output, Index first_row,
                         const Epilogue<T>& epilogue) {
  const Index offset = first_row * right.columns;
  multiply_block(
      left, right,
      {.data = product_of(epilogue, output) + offset, .stride = right.columns, .addend = epilogue.bias});
  finish(epilogue, output, offset, left.rows * right.columns);
}

/// Calls `use(block, first_row)` for the rows from `begin` to `end` of a left factor of `rows` by `depth`.
template <class T, class Use>
void for_row_blocks(Factor<T> left, Index rows, Index depth, Index begin, Index end, const Use& use) {
  std::array<const T*, block_rows> starts;
  const Index row_stride = left.transposed ? 1 : depth;
  for (Index first = begin; first < end; first += block_rows) {
    const Index count = std::min(block_rows, end - first);
    for (Index row = 0; row < count; ++row) starts[row] = left.data + ((first + row) * row_stride);
    use(LeftRows<T>{starts.data(), count, 1, depth, left.transposed ? rows : 1}, first);
  }
}

/// Threads share out `count` items. Each writes its own `size` sums with `sum_range(begin, end, sums)`, and
/// those are added in order.
template <class T, class SumRange>
void sum_over_parts(Index count, Index grain, T* output, Index size, const SumRange& sum_range) {
  const Index parts = part_count(count, grain);
  const auto others = allocate<T>((parts - 1) * size);
  for_ranges(parts, 1, [&](Index first, Index last) {
    for (Index part = first; part < last; ++part) {
      sum_range(count * part / parts, count * (part + 1) / parts,
                part == 0 ? output : others.get() + ((part - 1) * size));
    }
  });
  for (Index part = 1; part < parts; ++part) {
    transform(math::Add{}, output, size, output, others.get() + ((part - 1) * size));
  }
}

/// A weight's gradient is summed over this many samples at a time.
inline constexpr Index depth_chunk = 64;

/// output [rows, columns] = transposed left [depth, rows] times right [depth, columns], where the depth is
/// long and the output small, as in a weight's gradient. Threads share out the depth.
/// Each calls `make_reader()`, then `reader(first, count)` for those rows of left.
template <class T, class MakeReader>
void multiply_deep(const MakeReader& make_reader, const T* right, T* output, Index rows, Index columns,
                   Index depth) {
  const Index size = rows * columns;
  const Index grain = std::max(depth_chunk, grain_for(product_grain, size));
  sum_over_parts(depth, grain, output, size, [&](Index begin, Index end, T* sum) {
    auto read_left = make_reader();
    PanelPacker<T> packer;
    std::fill_n(sum, size, T(0));
    for (Index first = begin; first < end; first += depth_chunk) {
      const Index count = std::min(depth_chunk, end - first);
      const Panels<T> panels = packer.pack({right + (first * columns)}, 1, count, columns, rows);
      for_row_blocks<T>(
          {read_left(first, count), true}, rows, count, 0, rows, [&](const auto& block, Index row) {
            multiply_block(block, panels, Destination<T>{sum, columns, sum, columns}.at(row, 0));
          });
    }
  });
}

template <class T>
void multiply(const Gemm<T>& gemm) {
  const Index rows = gemm.rows;
  if (gemm.left.transposed && !gemm.right.transposed && gemm.depth > 2 * depth_chunk) {
    const auto reader = [&](Index first, Index /*count*/) { return gemm.left.data + (first * rows); };
    multiply_deep([&] { return reader; }, gemm.right.data, gemm.output, rows, gemm.columns, gemm.depth);
    return;
  }
  PanelPacker<T> packer;
  const Panels<T> right = packer.pack(gemm.right, 1, gemm.depth, gemm.columns, rows);
  for_ranges(rows, grain_for(product_grain, gemm.columns * gemm.depth), [&](Index begin, Index end) {
    for_row_blocks(gemm.left, rows, gemm.depth, begin, end, [&](const LeftRows<T>& block, Index row) {
      multiply_and_finish(block, right, gemm.output, row, gemm.epilogue);
    });
  });
}

template <class T>
void run(const Gemm<T>& gemm) {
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

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

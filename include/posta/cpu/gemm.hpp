#pragma once

#include <algorithm>
#include <array>

#include "posta/cpu/elementwise.hpp"
#include "posta/cpu/panels.hpp"
#include "posta/kernels/binary.hpp"
#include "posta/kernels/gemm.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// Multiplies a block into the output from `first_row` on, and applies the epilogue while it is in cache.
template <class T>
void multiply_and_finish(const LeftRows<T>& left, const Panels<T>& right, T* output, Index first_row,
                         const Epilogue<T>& epilogue) {
  const Index offset = first_row * right.columns;
  const Index size = left.rows * right.columns;
  T* result = output + offset;
  T* product = epilogue.pre_activation == nullptr ? result : epilogue.pre_activation + offset;
  multiply_block(left, right, {.data = product, .stride = right.columns, .addend = epilogue.bias});
  with_activation(epilogue.activation, [&](auto function) { transform(function, result, size, product); });
  if (epilogue.residual != nullptr) transform(math::Add{}, result, size, result, epilogue.residual + offset);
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

/// A weight's gradient is summed over this many samples at a time.
inline constexpr Index depth_chunk = 64;

/// output [rows, columns] = transposed left [depth, rows] times right [depth, columns], where the depth is
/// long and the output small, as in a weight's gradient. Threads share out the depth.
/// Each calls `make_reader()`, then `reader(first, count)` for those rows of left.
template <class T, class MakeReader>
void multiply_deep(const MakeReader& make_reader, const T* right, T* output, Index rows, Index columns,
                   Index depth) {
  const Index size = rows * columns;
  const Index parts = part_count(depth, std::max(depth_chunk, grain_for(product_grain, size)));
  const auto others = allocate<T>((parts - 1) * size);
  for_ranges(parts, 1, [&](Index first_part, Index last_part) {
    auto read_left = make_reader();
    PanelPacker<T> packer;
    for (Index part = first_part; part < last_part; ++part) {
      T* sum = part == 0 ? output : others.get() + ((part - 1) * size);
      std::fill_n(sum, size, T(0));
      const Index end = depth * (part + 1) / parts;
      for (Index first = depth * part / parts; first < end; first += depth_chunk) {
        const Index count = std::min(depth_chunk, end - first);
        const Panels<T> panels = packer.pack({right + (first * columns)}, 1, count, columns, rows);
        for_row_blocks<T>(
            {read_left(first, count), true}, rows, count, 0, rows, [&](const auto& block, Index row) {
              multiply_block(block, panels, Destination<T>{sum, columns, sum, columns}.at(row, 0));
            });
      }
    }
  });
  for (Index part = 1; part < parts; ++part) {
    transform(math::Add{}, output, size, output, others.get() + ((part - 1) * size));
  }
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

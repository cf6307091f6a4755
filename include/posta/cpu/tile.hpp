#pragma once

#include <algorithm>
#include <array>

#include "posta/cpu/lookahead.hpp"
#include "posta/cpu/simd.hpp"

// The register tile that every product and convolution runs on.

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// Six rows of this many vectors fill the registers, leaving a few for the operands.
inline constexpr int panel_vectors = vector_registers / 8;
inline constexpr int tile_rows = 6;

/// The right factor is read in panels of this many columns.
template <class T>
inline constexpr Index panel_width = panel_vectors * Simd<T>::lanes;

/// Rows multiplied against one panel before the next: few enough to stay in cache.
inline constexpr Index block_rows = 48;

/// Some rows of the left factor. Element k of row r is at `data + r * stride + k * step`.
template <class T>
struct LeftRows {
  const T* data;
  Index rows;
  Index depth;
  Index stride;
  Index step = 1;

  LeftRows part(Index first, Index count) const {
    return {data + (first * stride), count, depth, stride, step};
  }
};

/// The right factor. Row k of panel p starts at `data + p * panel_stride + k * row_stride` and can be read
/// in whole vectors.
template <class T>
struct Panels {
  const T* data;
  Index columns;
  Index row_stride;
  Index panel_stride = panel_width<T>;
};

/// Where a product goes, and what it is added to: nothing, a bias (stride 0) or the destination itself.
template <class T>
struct Destination {
  T* data;
  Index stride;
  const T* addend = nullptr;
  Index addend_stride = 0;
  /// Whether a ReLU follows.
  bool rectifies = false;

  Destination at(Index row, Index column) const {
    const T* shifted = addend == nullptr ? nullptr : addend + (row * addend_stride) + column;
    return {data + (row * stride) + column, stride, shifted, addend_stride, rectifies};
  }
};

/// One part of a sum of products: the first overwrites the destination, and the others add to it.
template <class T>
Destination<T> summing_into(T* data, Index stride, bool first) {
  return {data, stride, first ? nullptr : data, stride};
}

/// Otherwise the compiler works out each of a tile's addresses beforehand, and has no registers for them.
template <class T>
[[gnu::always_inline]] inline T* opaque(T* pointer) {
#ifdef __GNUC__
  asm("" : "+r"(pointer));
#endif
  return pointer;
}

template <class T>
[[gnu::noinline]] void store_ragged(const T* tile, Index stride, Index rows, Index columns,
                                    const Destination<T> to) {
  using V = Simd<T>;
  for_vectors<T>(columns, [&](Index column, auto... count) {
    for (Index row = 0; row < rows; ++row) {
      const Destination<T> place = to.at(row, column);
      V sum = V::load(tile + (row * stride) + column);
      if (to.addend != nullptr) sum = sum + V::load(place.addend, count...);
      (to.rectifies ? at_least(V(0), sum) : sum).store(place.data, count...);
    }
  });
}

template <int Rows, int Vectors, class T>
[[gnu::always_inline]] inline void multiply_tile(const LeftRows<T>& left, const Panels<T>& right,
                                                 const Destination<T>& to, Lookahead::Stream ahead) {
  using V = Simd<T>;
  const auto each_sum = [](const auto& visit) POSTA_ALWAYS_INLINE {
    unrolled<Rows>([&](int row) { unrolled<Vectors>([&](int vector) { visit(row, vector); }); });
  };
  std::array<std::array<V, Vectors>, Rows> sums;
  each_sum([&](int row, int vector) { sums[row][vector] = V(0); });

  // A short tile repeats its last row, and drops the copies when it stores.
  std::array<const T*, Rows> rows;
  unrolled<Rows>(
      [&](int row) { rows[row] = left.data + (std::min<Index>(row, left.rows - 1) * left.stride); });
  const T* panel = right.data;
#pragma GCC unroll 2
  for (Index k = 0; k < left.depth; ++k, panel += right.row_stride) {
    POSTA_PREFETCH(ahead.next + (k * ahead.pace));
    each_sum([&](int row, int vector) {
      const V value = V::broadcast(rows[row] + (k * left.step));
      sums[row][vector] = multiply_add(value, V::load(panel + (vector * V::lanes)), sums[row][vector]);
    });
  }

  if (left.rows < Rows || right.columns < Vectors * V::lanes) {
    std::array<T, Rows * Vectors * V::lanes> tile;
    each_sum(
        [&](int row, int vector) { sums[row][vector].store(&tile[((row * Vectors) + vector) * V::lanes]); });
    store_ragged(tile.data(), Vectors * V::lanes, left.rows, right.columns, to);
    return;
  }
  if (const T* addend = to.addend; addend != nullptr) {
    unrolled<Rows>([&](int row) {
      unrolled<Vectors>([&](int i) { sums[row][i] = sums[row][i] + V::load(addend + (i * V::lanes)); });
      addend = opaque(addend + to.addend_stride);
    });
  }
  if (to.rectifies)
    each_sum([&](int row, int vector) { sums[row][vector] = at_least(V(0), sums[row][vector]); });
  T* result = to.data;
  unrolled<Rows>([&](int row) {
    unrolled<Vectors>([&](int i) { sums[row][i].store(result + (i * V::lanes)); });
    result = opaque(result + to.stride);
  });
}

template <int Vectors, class T>
[[gnu::noinline, gnu::flatten]] void multiply_panel(const LeftRows<T>& block, const Panels<T>& right,
                                                    const Destination<T>& result, Lookahead& ahead) {
  if constexpr (Vectors > 1) {
    if (right.columns <= (Vectors - 1) * Simd<T>::lanes)
      return multiply_panel<Vectors - 1>(block, right, result, ahead);
  }
  // Copies, which the tile's stores cannot alias.
  const LeftRows<T> left = block;
  const Panels<T> panel = right;
  const Destination<T> to = result;
  // Hiding a multiply-add's latency takes eight sums.
  constexpr int tall_rows = Vectors == 1 ? 8 : tile_rows;
  constexpr int short_rows = 4;
  Index row = 0;
  // Tall tiles stop early where two short ones cover the rest better.
  for (; left.rows - row >= tall_rows && (left.rows - row > 2 * short_rows || left.rows - row == tall_rows);
       row += tall_rows) {
    multiply_tile<tall_rows, Vectors>(left.part(row, tall_rows), panel, to.at(row, 0),
                                      ahead.take(left.depth));
  }
  for (; row < left.rows; row += short_rows) {
    multiply_tile<short_rows, Vectors>(left.part(row, std::min<Index>(left.rows - row, short_rows)), panel,
                                       to.at(row, 0), ahead.take(left.depth));
  }
}

/// The steps of a product's tiles, for pacing a `Lookahead`.
template <class T>
constexpr Index step_count(Index rows, Index depth, Index columns) {
  return depth * rows / (columns > Simd<T>::lanes ? tile_rows : 8) * ceil_div(columns, panel_width<T>);
}

template <class T>
void multiply_rows(const LeftRows<T>& left, const Panels<T>& right, const Destination<T>& to,
                   Lookahead& ahead) {
  for (Index row = 0; row < left.rows;) {
    // A few rows left over would run slowly alone.
    const Index count = left.rows - row < block_rows * 3 / 2 ? left.rows - row : block_rows;
    Panels<T> panel = right;
    for (Index column = 0; column < right.columns; column += panel_width<T>) {
      panel.data = right.data + (column / panel_width<T> * right.panel_stride);
      panel.columns = std::min(panel_width<T>, right.columns - column);
      multiply_panel<panel_vectors>(left.part(row, count), panel, to.at(row, column), ahead);
    }
    row += count;
  }
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

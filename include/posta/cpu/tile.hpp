#pragma once

#include <algorithm>
#include <array>

#include "posta/cpu/simd.hpp"

// The register tile that every product and convolution runs on.

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// Six rows of this many vectors fill the registers, leaving a few for the operands.
inline constexpr int panel_vectors = vector_registers / 8;

/// The right factor is read in panels of this many columns.
template <class T>
inline constexpr Index panel_width = panel_vectors * Simd<T>::lanes;

/// Rows multiplied against one panel before the next: few enough to stay in cache.
inline constexpr Index block_rows = 48;

/// Up to `block_rows` rows of the left factor. Each is made of `terms` pieces of `depth` values that lie
/// `step` apart, which lets a convolution point at its taps instead of copying them. Piece t of row r starts
/// at `pieces[t * block_rows + r]`.
template <class T>
struct LeftRows {
  const T* const* pieces;
  Index rows;
  Index terms;
  Index depth;
  Index step;
};

/// The right factor. Row k of panel p starts at `data + p * panel_stride + k * row_stride` and can be read
/// in whole vectors.
template <class T>
struct Panels {
  const T* data;
  Index columns;
  Index row_stride;
  Index panel_stride;
};

/// Where a product goes, and what it is added to: nothing, a bias (stride 0) or the destination itself.
template <class T>
struct Destination {
  T* data;
  Index stride;
  const T* addend = nullptr;
  Index addend_stride = 0;

  Destination at(Index row, Index column) const {
    const T* shifted = addend == nullptr ? nullptr : addend + (row * addend_stride) + column;
    return {data + (row * stride) + column, stride, shifted, addend_stride};
  }
};

template <class T>
[[gnu::noinline]] void store_ragged(const T* tile, Index rows, Index columns, const Destination<T>& to) {
  for (Index row = 0; row < rows; ++row) {
    for (Index column = 0; column < columns; ++column) {
      const T addend = to.addend == nullptr ? T(0) : to.addend[(row * to.addend_stride) + column];
      to.data[(row * to.stride) + column] = tile[(row * panel_width<T>)+column] + addend;
    }
  }
}

template <int Rows, int Vectors, class T>
[[gnu::always_inline]] inline void multiply_tile(const LeftRows<T>& left, const Panels<T>& right,
                                                 const Destination<T> to) {
  using V = Simd<T>;
  const auto each_sum = [](const auto& visit) __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector) visit(row, vector);
    }
  };
  std::array<std::array<V, Vectors>, Rows> sums;
  each_sum([&](int row, int vector) { sums[row][vector] = V(0); });

  const T* panel = right.data;
  for (Index term = 0; term < left.terms; ++term) {
    // A short tile repeats its last row, and drops the copies when it stores.
    std::array<const T*, Rows> pieces;
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
      pieces[row] = left.pieces[(term * block_rows) + std::min<Index>(row, left.rows - 1)];
    }
#pragma GCC unroll 2
    for (Index k = 0; k < left.depth; ++k, panel += right.row_stride) {
      each_sum([&](int row, int vector) {
        const V value = V::broadcast(pieces[row] + (k * left.step));
        sums[row][vector] = multiply_add(value, V::load(panel + (vector * V::lanes)), sums[row][vector]);
      });
    }
  }

  if (left.rows < Rows || right.columns < Vectors * V::lanes) {
    std::array<T, Rows * panel_width<T>> tile;
    each_sum([&](int row, int vector) {
      sums[row][vector].store(&tile[(row * panel_width<T>)+(vector * V::lanes)]);
    });
    store_ragged(tile.data(), left.rows, right.columns, to);
    return;
  }
  if (to.addend != nullptr) {
    each_sum([&](int row, int vector) {
      sums[row][vector] =
          sums[row][vector] + V::load(to.addend + (row * to.addend_stride) + (vector * V::lanes));
    });
  }
  each_sum([&](int row, int vector) {
    sums[row][vector].store(to.data + (row * to.stride) + (vector * V::lanes));
  });
}

template <int Vectors, class T>
[[gnu::noinline]] void multiply_panel(const LeftRows<T>& left, const Panels<T>& panel,
                                      const Destination<T>& to) {
  if constexpr (Vectors > 1) {
    if (panel.columns <= (Vectors - 1) * Simd<T>::lanes) return multiply_panel<Vectors - 1>(left, panel, to);
  }
  LeftRows<T> tile = left;
  for (Index row = 0; row < left.rows; row += tile.rows) {
    const Index remaining = left.rows - row;
    const bool fours_fit_better = remaining <= 4 || remaining == 7 || remaining == 8;
    tile.pieces = left.pieces + row;
    tile.rows = std::min<Index>(remaining, fours_fit_better ? 4 : 6);
    if (fours_fit_better) {
      multiply_tile<4, Vectors>(tile, panel, to.at(row, 0));
    } else {
      multiply_tile<6, Vectors>(tile, panel, to.at(row, 0));
    }
  }
}

template <class T>
void multiply_block(const LeftRows<T>& left, const Panels<T>& right, const Destination<T>& to) {
  Panels<T> panel = right;
  for (Index column = 0; column < right.columns; column += panel_width<T>) {
    panel.data = right.data + (column / panel_width<T> * right.panel_stride);
    panel.columns = std::min(panel_width<T>, right.columns - column);
    multiply_panel<panel_vectors>(left, panel, to.at(0, column));
  }
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

#pragma once

#include <algorithm>
#include <memory>

#include "posta/core/storage.hpp"
#include "posta/cpu/tile.hpp"
#include "posta/kernels/gemm.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// A right factor of `depth` by `columns` for each of a convolution's taps; a plain product has one.
/// Transposed, the taps are also read in reverse, as the gradient of the convolution's input needs.
template <class T>
struct TapMatrices {
  Factor<T> factor;
  Index depth;
  Index columns;
  Index taps = 1;

  /// Writes `rows` rows of one panel of a tap's matrix, starting at a row and column. The rest of a narrow
  /// panel's last vector becomes 0.
  void copy_panel(Index tap, Index row, Index rows, Index column, T* panel) const {
    const Index count = std::min(panel_width<T>, columns - column);
    const T* matrix = factor.data + ((factor.transposed ? taps - 1 - tap : tap) * depth * columns);
    if (factor.transposed) return copy_transposed(matrix + (column * depth) + row, rows, count, panel);
    const Index stride = columns;
    const T* source = matrix + (row * stride) + column;
    for (Index k = 0; k < rows; ++k, source += stride, panel += width) {
      // The processor's own prefetching lags behind so short a part of each row.
      if (stride > width && row + k + 8 < depth) prefetch(source + (8 * stride), count);
      for_vectors<T>(count,
                     [&](Index at, auto... lanes) { V::load(source + at, lanes...).store(panel + at); });
    }
  }

 private:
  using V = Simd<T>;
  static constexpr Index width = panel_width<T>;

  void copy_transposed(const T* source, Index rows, Index count, T* panel) const {
    const Index square_columns = count - (count % V::lanes);
    const Index square_rows = rows - (rows % V::lanes);
    for (Index column = 0; column < square_columns; column += V::lanes) {
      for (Index k = 0; k < square_rows; k += V::lanes) {
        V::transpose(source + (column * depth) + k, depth, panel + (k * width) + column, width);
      }
    }
    for (Index k = 0; k < rows && square_columns < count; ++k)
      V(0).store(panel + (k * width) + square_columns);
    for (Index column = 0; column < count; ++column) {
      for (Index k = column < square_columns ? square_rows : 0; k < rows; ++k) {
        panel[(k * width) + column] = source[(column * depth) + k];
      }
    }
  }
};

/// Lays a right factor out as the tile reads it, in a buffer that it reuses.
template <class T>
class PanelPacker {
 public:
  /// The taps' matrices one below the other, to be multiplied by `left_rows` rows. The result lasts until the
  /// next call.
  Panels<T> pack(const TapMatrices<T>& right, Index left_rows) {
    constexpr Index width = panel_width<T>;
    // Copying pays only when the panels are read often.
    const bool readable_in_place = !right.factor.transposed && right.columns % Simd<T>::lanes == 0;
    if (readable_in_place && left_rows <= 2 * block_rows) {
      return {.data = right.factor.data, .columns = right.columns, .row_stride = right.columns};
    }
    const Index panel_stride = right.taps * right.depth * width;
    if (const Index size = ceil_div(right.columns, width) * panel_stride; size > capacity_) {
      buffer_ = allocate<T>(size);
      capacity_ = size;
    }
    T* panel = buffer_.get();
    for (Index column = 0; column < right.columns; column += width) {
      for (Index tap = 0; tap < right.taps; ++tap, panel += right.depth * width)
        right.copy_panel(tap, 0, right.depth, column, panel);
    }
    return {
        .data = buffer_.get(), .columns = right.columns, .row_stride = width, .panel_stride = panel_stride};
  }

 private:
  std::shared_ptr<T> buffer_;
  Index capacity_ = -1;
};

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

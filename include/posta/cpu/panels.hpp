#pragma once

#include <algorithm>
#include <limits>
#include <memory>

#include "posta/core/storage.hpp"
#include "posta/cpu/tile.hpp"
#include "posta/kernels/gemm.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// Lays a right factor out as the tile reads it, in a buffer that it reuses.
template <class T>
class PanelPacker {
  using V = Simd<T>;
  static constexpr Index width = panel_width<T>;

 public:
  /// `terms` consecutive matrices of `depth` by `columns`, one below the other, to be multiplied by
  /// `left_rows` rows. The result lasts until the next call.
  Panels<T> pack(Factor<T> right, Index terms, Index depth, Index columns,
                 Index left_rows = std::numeric_limits<Index>::max()) {
    // Copying pays only when the panels are read often.
    if (!right.transposed && columns % V::lanes == 0 && left_rows <= 2 * block_rows) {
      return {.data = right.data, .columns = columns, .row_stride = columns, .panel_stride = width};
    }
    const Index panel_stride = terms * depth * width;
    if (const Index size = ceil_div(columns, width) * panel_stride; size > capacity_) {
      buffer_ = allocate<T>(size);
      capacity_ = size;
    }
    for (Index column = 0; column < columns; column += width) {
      const Index count = std::min(width, columns - column);
      T* panel = buffer_.get() + (column / width * panel_stride);
      if (count < width) std::fill_n(panel, panel_stride, T(0));
      for (Index term = 0; term < terms; ++term, panel += depth * width) {
        const T* matrix = right.data + (term * depth * columns);
        if (right.transposed) {
          copy_transposed(matrix + (column * depth), depth, count, panel);
        } else {
          copy_columns(matrix + column, depth, columns, count, panel);
        }
      }
    }
    return {.data = buffer_.get(), .columns = columns, .row_stride = width, .panel_stride = panel_stride};
  }

 private:
  static void copy_columns(const T* source, Index depth, Index stride, Index count, T* panel) {
    for (Index k = 0; k < depth; ++k, source += stride, panel += width) {
      Index column = 0;
      for (; column + V::lanes <= count; column += V::lanes) V::load(source + column).store(panel + column);
      for (; column < count; ++column) panel[column] = source[column];
    }
  }

  static void copy_transposed(const T* source, Index depth, Index count, T* panel) {
    const Index square_columns = count - (count % V::lanes);
    const Index square_depth = depth - (depth % V::lanes);
    for (Index column = 0; column < square_columns; column += V::lanes) {
      for (Index k = 0; k < square_depth; k += V::lanes) {
        V::transpose(source + (column * depth) + k, depth, panel + (k * width) + column, width);
      }
    }
    for (Index column = 0; column < count; ++column) {
      for (Index k = column < square_columns ? square_depth : 0; k < depth; ++k) {
        panel[(k * width) + column] = source[(column * depth) + k];
      }
    }
  }

  std::shared_ptr<T> buffer_;
  Index capacity_ = -1;
};

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

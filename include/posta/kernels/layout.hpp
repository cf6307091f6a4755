#pragma once

#include <array>
#include <cstddef>

#include "posta/core/config.hpp"
#include "posta/core/shape.hpp"

namespace posta::detail {

using Strides = std::array<Index, Shape::max_rank>;

/// The strides that read a contiguous tensor of `shape` as if broadcast to `rank` axes.
inline Strides broadcast_strides(const Shape& shape, int rank) {
  Strides strides{};
  Index stride = 1;
  for (const Index* extent = shape.end(); extent != shape.begin();) {
    --extent;
    strides[--rank] = *extent == 1 ? 0 : stride;
    stride *= *extent;
  }
  return strides;
}

inline Strides strides_of(const Shape& shape) { return broadcast_strides(shape, shape.rank()); }

/// Where each of `N` operands keeps the elements of one shape. Axes are listed innermost first, and merged
/// wherever every operand allows it, so that loops over the first are long.
template <std::size_t N>
struct Layout {
  Index size = 1;
  int rank = 0;
  Strides extents{1};
  std::array<std::array<Index, N>, Shape::max_rank> strides{};

  POSTA_HOST_DEVICE std::array<Index, N> offsets(Index position) const {
    std::array<Index, N> result{};
    for (int axis = 0; position != 0; ++axis) {
      const Index outer = position < extents[axis] ? 0 : position / extents[axis];
      for (std::size_t i = 0; i < N; ++i)
        result[i] += (position - (outer * extents[axis])) * strides[axis][i];
      position = outer;
    }
    return result;
  }
};

/// The layout of operands that each have all `size` elements in order, or a single one.
template <std::size_t N>
Layout<N> flat_layout(Index size, const std::array<Index, N>& sizes) {
  Layout<N> layout{.size = size, .rank = 1, .extents = {size}};
  for (std::size_t i = 0; i < N; ++i) layout.strides[0][i] = sizes[i] == size ? 1 : 0;
  return layout;
}

template <std::size_t N>
Layout<N> make_layout(const Shape& shape, const std::array<Strides, N>& operands) {
  Layout<N> layout;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    const Index extent = shape[axis];
    if (extent == 1) continue;
    layout.size *= extent;
    const int last = layout.rank - 1;
    bool merges = last >= 0;
    for (std::size_t i = 0; merges && i < N; ++i) {
      merges = operands[i][axis] == layout.strides[last][i] * layout.extents[last];
    }
    if (merges) {
      layout.extents[last] *= extent;
      continue;
    }
    for (std::size_t i = 0; i < N; ++i) layout.strides[layout.rank][i] = operands[i][axis];
    layout.extents[layout.rank++] = extent;
  }
  return layout;
}

}  // namespace posta::detail

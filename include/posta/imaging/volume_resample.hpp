#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "posta/imaging/volume.hpp"

namespace posta {
namespace detail {

inline double millimetres_per_unit(const Volume& volume) {
  constexpr int metres = 1;
  constexpr int micrometres = 3;
  // The higher bits give the unit of time.
  const int unit = volume.units % 8;
  if (unit == metres) return 1e3;
  return unit == micrometres ? 1e-3 : 1;
}

/// From the indices of `grid` to those of `source`.
inline Eigen::Matrix4d index_map(const Volume& source, const Volume& grid) {
  Eigen::Matrix4d map = grid.affine();
  map.topRows<3>() *= millimetres_per_unit(grid) / millimetres_per_unit(source);
  return source.affine().inverse() * map;
}

/// The two voxels around a position on one axis, and their weights.
struct Neighbours {
  std::array<Index, 2> offsets{};
  std::array<float, 2> weights{};

  Neighbours(double position, Index extent, Index stride) {
    // Grids that agree but for rounding give the source's own values.
    constexpr double tolerance = 1e-4;
    position = std::clamp(position, 0.0, static_cast<double>(extent - 1));
    const auto below = static_cast<Index>(position + tolerance);
    const double past = position - static_cast<double>(below);
    const bool between = past > tolerance;
    offsets = {below * stride, (between ? below + 1 : below) * stride};
    weights[1] = between ? static_cast<float>(past) : 0;
    weights[0] = 1 - weights[1];
  }

  float blend(const auto& value_at) const {
    const float first = value_at(offsets[0]);
    return weights[1] == 0 ? first : (weights[0] * first) + (weights[1] * value_at(offsets[1]));
  }
};

/// Writes each channel's value at (i, j, k). `extents` are those of i, j and k.
inline void interpolate(const float* voxels, const std::array<Index, 3>& extents, Index channels,
                        const std::array<double, 3>& at, float* values) {
  for (int axis = 0; axis < 3; ++axis) {
    const bool is_inside = at[axis] >= -0.5 && at[axis] <= static_cast<double>(extents[axis]) - 0.5;
    if (!is_inside) {
      std::fill_n(values, channels, 0.0F);
      return;
    }
  }
  const Neighbours along_i(at[0], extents[0], channels);
  const Neighbours along_j(at[1], extents[1], channels * extents[0]);
  const Neighbours along_k(at[2], extents[2], channels * extents[0] * extents[1]);
  for (Index c = 0; c < channels; ++c) {
    values[c] = along_k.blend([&](Index k) {
      return along_j.blend(
          [&](Index j) { return along_i.blend([&](Index i) { return voxels[k + j + i + c]; }); });
    });
  }
}

}  // namespace detail

/// `source` at the voxels of `grid`, by trilinear interpolation, and 0 where it has no voxel.
inline Volume resample(const Volume& source, const Volume& grid) {
  detail::require_geometry("resample", source);
  detail::require_geometry("resample", grid);
  const Eigen::Matrix4d map = detail::index_map(source, grid);
  const std::array extents{source.voxels.shape(2), source.voxels.shape(1), source.voxels.shape(0)};
  const Index channels = source.voxels.shape(3);
  const Shape shape = detail::with_extent(grid.voxels.shape(), 3, channels);

  Volume result = grid;
  result.spacing[3] = source.spacing[3];
  result.voxels = Tensor<float>::empty(shape);
  const float* voxels = source.voxels.values().data();
  float* values = result.voxels.data();
  for (Index k = 0; k < shape[0]; ++k) {
    for (Index j = 0; j < shape[1]; ++j) {
      for (Index i = 0, width = shape[2]; i < width; ++i, values += channels) {
        const auto along = [&](int row) {
          return (map(row, 0) * i) + (map(row, 1) * j) + (map(row, 2) * k) + map(row, 3);
        };
        detail::interpolate(voxels, extents, channels, {along(0), along(1), along(2)}, values);
      }
    }
  }
  return result;
}

}  // namespace posta

#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "posta/core/eigen.hpp"
#include "posta/tensor/tensor.hpp"

// After posta/core/eigen.hpp, which keeps Eigen's warnings from users.
#include <Eigen/LU>

namespace posta {

/// Voxels and their place in a scanner, as NIfTI describes it: x runs to the subject's right, y to the front
/// and z up.
struct Volume {
  /// [k, j, i, channels]: i runs fastest in a file, and its fourth axis gives the channels.
  Tensor<float> voxels{};
  /// Along i, j, k and the channels (`pixdim`).
  std::array<double, 4> spacing{1, 1, 1, 1};
  /// NIfTI's `xyzt_units`; 2 is millimetres.
  int units = 2;

  /// Each transform counts only if its code is above 0.
  int sform_code = 0;
  std::array<std::array<double, 4>, 3> sform{};
  int qform_code = 0;
  /// The qform's rotation (b, c and d), its shift, and -1 if it reverses k.
  std::array<double, 3> quaternion{};
  std::array<double, 3> offset{};
  double qfac = 1;

  /// From (i, j, k, 1) to (x, y, z, 1): the sform, else the qform, else the spacing around the centre with i
  /// running to the left.
  Eigen::Matrix4d affine() const {
    Eigen::Matrix4d matrix = Eigen::Matrix4d::Identity();
    for (int row = 0; row < 3; ++row) {
      if (sform_code > 0) {
        for (int column = 0; column < 4; ++column) matrix(row, column) = sform[row][column];
      } else if (qform_code > 0) {
        for (int column = 0; column < 3; ++column)
          matrix(row, column) = rotation()[row][column] * spacing[column];
        matrix(row, 2) *= qfac;
        matrix(row, 3) = offset[row];
      } else {
        const Index last = voxels.rank() == 4 ? voxels.shape(2 - row) - 1 : 0;
        matrix(row, row) = row == 0 ? -spacing[row] : spacing[row];
        matrix(row, 3) = -matrix(row, row) * static_cast<double>(last) / 2;
      }
    }
    return matrix;
  }

 private:
  std::array<std::array<double, 3>, 3> rotation() const {
    const auto [b, c, d] = quaternion;
    const double squares = (b * b) + (c * c) + (d * d);
    // A half turn has a = 0, but storing b, c and d as floats can leave this much of its square.
    constexpr double rounding_error = 3.6e-7;
    const double a = 1 - squares < rounding_error ? 0 : std::sqrt(1 - squares);
    const double s = 2 / ((a * a) + squares);
    return {{{1 - s * (c * c + d * d), s * (b * c - a * d), s * (b * d + a * c)},
             {s * (b * c + a * d), 1 - s * (b * b + d * d), s * (c * d - a * b)},
             {s * (b * d - a * c), s * (c * d + a * b), 1 - s * (b * b + c * c)}}};
  }
};

namespace detail {

inline void require_voxels(const char* operation, const Volume& volume) {
  if (volume.voxels.rank() == 4 && volume.voxels.size() > 0) return;
  fail<ShapeError>(operation, ": voxels must be [k, j, i, channels], not ", volume.voxels.shape());
}

/// Whether the affine is finite and not singular.
inline bool has_valid_affine(const Volume& volume) {
  const Eigen::Matrix4d affine = volume.affine();
  return affine.allFinite() && std::isnormal(affine.determinant());
}

inline void require_geometry(const char* operation, const Volume& volume) {
  require_voxels(operation, volume);
  if (!has_valid_affine(volume))
    fail<DataError>(operation, ": the volume's affine is singular or not finite");
}

/// How to walk through stored voxels so as to meet them in the order of `axial_slices`.
class AxialOrder {
 public:
  /// `stored` is the shape of the voxels.
  AxialOrder(const Eigen::Matrix4d& affine, const Shape& stored) : shape_(stored) {
    const std::array<int, 3> axes = nearest_axes(affine);
    const std::array<Index, 3> strides{1, stored[2], stored[2] * stored[1]};
    for (int world = 0; world < 3; ++world) {
      const int axis = axes[world];
      const Index extent = stored[2 - axis];
      // Rows run from front to back, against y.
      const bool reversed = (affine(world, axis) < 0) != (world == 1);
      shape_[2 - world] = extent;
      steps_[2 - world] = reversed ? -strides[axis] : strides[axis];
      if (reversed) first_ += (extent - 1) * strides[axis];
    }
  }

  /// [slices, height, width, channels].
  const Shape& shape() const { return shape_; }

  /// Calls `use(position among the slices, position among the voxels)` for each value.
  void for_each(Index channels, const auto& use) const {
    Index position = 0;
    for (Index slice = 0; slice < shape_[0]; ++slice) {
      for (Index y = 0; y < shape_[1]; ++y) {
        const Index row = first_ + (slice * steps_[0]) + (y * steps_[1]);
        for (Index x = 0, width = shape_[2]; x < width; ++x) {
          for (Index c = 0; c < channels; ++c) use(position++, ((row + (x * steps_[2])) * channels) + c);
        }
      }
    }
  }

 private:
  /// Which of i, j and k runs most nearly along each of x, y and z.
  static std::array<int, 3> nearest_axes(const Eigen::Matrix4d& affine) {
    std::array axes{0, 1, 2};
    std::array best = axes;
    double best_alignment = 0;
    do {
      // The spacing need not be divided out: it scales every permutation's product alike.
      const double alignment = std::abs(affine(0, axes[0]) * affine(1, axes[1]) * affine(2, axes[2]));
      if (alignment > best_alignment) {
        best = axes;
        best_alignment = alignment;
      }
    } while (std::next_permutation(axes.begin(), axes.end()));
    return best;
  }

  Shape shape_;
  std::array<Index, 3> steps_{};
  Index first_ = 0;
};

}  // namespace detail

/// [slices, height, width, channels] from the bottom of the head up, with the front at the top and the
/// subject's left on the left. Axes are only exchanged and reversed, so an oblique scan stays oblique.
inline Tensor<float> axial_slices(const Volume& volume) {
  detail::require_geometry("axial_slices", volume);
  const detail::AxialOrder order(volume.affine(), volume.voxels.shape());
  auto slices = Tensor<float>::empty(order.shape());
  order.for_each(slices.shape(3), [to = slices.values(), from = volume.voxels.values()](
                                      Index pixel, Index voxel) { to[pixel] = from[voxel]; });
  return slices;
}

/// The inverse of `axial_slices`: a volume on the grid of `like`, with the channels of `slices`.
inline Volume from_axial_slices(const Tensor<float>& slices, const Volume& like) {
  detail::require_geometry("from_axial_slices", like);
  const detail::AxialOrder order(like.affine(), like.voxels.shape());
  const Shape sides = detail::axes_of(order.shape(), 0, 3);
  if (slices.rank() != 4 || detail::axes_of(slices.shape(), 0, 3) != sides) {
    detail::fail<ShapeError>("from_axial_slices: the volume's slices are ", sides, " by channels, not ",
                             slices.shape());
  }
  Volume volume = like;
  volume.voxels = Tensor<float>::empty(detail::with_extent(like.voxels.shape(), 3, slices.shape(3)));
  order.for_each(slices.shape(3), [to = volume.voxels.values(), from = slices.values()](
                                      Index pixel, Index voxel) { to[voxel] = from[pixel]; });
  return volume;
}

}  // namespace posta

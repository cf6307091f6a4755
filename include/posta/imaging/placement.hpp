#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "posta/imaging/stack.hpp"

// Whether two files' pixels lie at the same places, as far as their headers say.
namespace posta::detail {

inline bool has_place(const Volume& volume) { return volume.sform_code > 0 || volume.qform_code > 0; }

/// The box of one volume, seen in the voxels of another.
class BoxWithin {
 public:
  BoxWithin(const NiftiHeader& box, const NiftiHeader& other)
      : map_(index_map(other.volume, box.volume)), own_(box.shape), other_(other.shape) {}

  /// How many voxels its corners miss the other's by, at most.
  double misfit() const {
    double worst = 0;
    for (unsigned corner = 0; corner < 8; ++corner) {
      const auto at = place_of({1.0 * (corner & 1U), 1.0 * ((corner >> 1U) & 1U), 1.0 * (corner >> 2U)});
      for (int axis = 0; axis < 3; ++axis)
        worst = std::max(
            worst, std::min(std::abs(at[axis]), std::abs(at[axis] - static_cast<double>(other_[2 - axis]))));
    }
    return worst;
  }

  double share_covered() const {
    constexpr std::array shares{0.1, 0.3, 0.5, 0.7, 0.9};
    int covered = 0;
    for (std::size_t point = 0; point < 125; ++point) {
      const auto at = place_of({shares[point % 5], shares[point / 5 % 5], shares[point / 25]});
      bool is_inside = true;
      for (int axis = 0; axis < 3; ++axis)
        is_inside = is_inside && at[axis] >= 0 && at[axis] <= static_cast<double>(other_[2 - axis]);
      covered += is_inside ? 1 : 0;
    }
    return covered / 125.0;
  }

 private:
  /// From shares of its own sides to voxels from the other's outer corner.
  std::array<double, 3> place_of(const std::array<double, 3>& shares) const {
    std::array<double, 3> at{};
    for (int row = 0; row < 3; ++row) {
      at[row] = map_(row, 3) + 0.5;
      for (int axis = 0; axis < 3; ++axis)
        at[row] += map_(row, axis) * ((shares[axis] * static_cast<double>(own_[2 - axis])) - 0.5);
    }
    return at;
  }

  Eigen::Matrix4d map_;
  Shape own_;
  Shape other_;
};

inline NiftiHeader nifti_header(const Path& path) {
  GzipReader reader(path);
  return read_nifti_header(reader, path);
}

/// For a file whose sides are `scale` times the input's. Warns unless the two agree, or say nothing.
inline bool needs_resampling(const Path& file, const Path& input, Index scale) {
  const auto pair_by_index = [&](const char* cause) {
    warn(file.string(), ": ", cause, ' ', input.string(), "; their pixels are paired by index all the same");
    return false;
  };
  if (is_tiff_file(file) && is_tiff_file(input) && scale == 1) {
    const std::vector<double> place = picture_header(file).place;
    const std::vector<double> other = picture_header(input).place;
    const auto agree = [](double a, double b) { return std::abs(a - b) <= 1e-9 * std::abs(a); };
    return place.size() == other.size() && !std::ranges::equal(place, other, agree) &&
           pair_by_index("its origin or pixel size on the map is not that of");
  }
  if (!is_volume_file(file) || !is_volume_file(input)) return false;
  const NiftiHeader own = nifti_header(file);
  const NiftiHeader grid = nifti_header(input);
  if (has_place(own.volume) != has_place(grid.volume))
    return pair_by_index("an orientation is given for only one of it and");
  if (!has_place(own.volume)) return false;
  const BoxWithin box(grid, own);
  // An enlarged volume often keeps the first voxel's centre, or the whole affine.
  if (scale > 1)
    return box.misfit() > static_cast<double>(scale) && own.volume.affine() != grid.volume.affine() &&
           pair_by_index("its affine gives it another field of view than");
  if (box.misfit() < 0.05) return false;
  // So large a shift is more often an affine that was lost in saving.
  if (box.share_covered() < 0.4) return pair_by_index("its affine puts it mostly outside");
  tell(text("note: some volumes in ", file.parent_path().string(),
            " are not on their inputs' grids, and are resampled by their affines"));
  return true;
}

}  // namespace posta::detail

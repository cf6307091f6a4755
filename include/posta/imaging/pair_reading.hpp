#pragma once

#include <algorithm>
#include <cmath>

#include "posta/imaging/paired_files.hpp"

// The pixels of a pair of files, on one grid.
namespace posta::detail {

/// Each is [slices, height, width, channels]. The masks may be undefined.
struct PairStacks {
  Tensor<float> inputs{};
  Tensor<float> targets{};
  Tensor<float> masks{};
};

/// As axial slices, with NaN where the source has no voxel.
inline Tensor<float> resampled_slices(Volume source, const Volume& grid) {
  Tensor<float> slices = axial_slices(resample(source, grid));
  source.voxels = Tensor<float>::ones(with_extent(source.voxels.shape(), 3, 1));
  const Tensor<float> covered = axial_slices(resample(source, grid));
  for (Index i = 0, channels = slices.shape(3); i < slices.size(); ++i) {
    if (covered.data()[i / channels] == 0) slices.data()[i] = std::numeric_limits<float>::quiet_NaN();
  }
  return slices;
}

/// Each NaN becomes the mean of its channel.
inline void fill_holes(const Tensor<float>& images) {
  const std::span<float> values = images.values();
  for (Index channel = 0, channels = images.shape(-1); channel < channels; ++channel) {
    double sum = 0;
    double count = 0;
    for (Index i = channel; i < std::ssize(values); i += channels) {
      sum += std::isnan(values[i]) ? 0 : values[i];
      count += std::isnan(values[i]) ? 0 : 1;
    }
    for (Index i = channel; i < std::ssize(values); i += channels) {
      if (std::isnan(values[i])) values[i] = static_cast<float>(sum / std::max(count, 1.0));
    }
  }
}

/// Masks each pixel that lacks its input or its target.
inline void mask_holes(PairStacks& stacks) {
  const Shape target = stacks.targets.shape();
  const Shape input = stacks.inputs.shape();
  if (!stacks.masks.defined()) stacks.masks = Tensor<float>::ones(with_extent(target, 3, 1));
  const auto is_hole = [](const Tensor<float>& stack, Index pixel) {
    return std::ranges::any_of(stack.values().subspan(pixel * stack.shape(3), stack.shape(3)),
                               [](float value) { return std::isnan(value); });
  };
  const Index scale = target[1] / input[1];
  for (Index pixel = 0; pixel < target.size() / target[3]; ++pixel) {
    const Index under = (pixel / target[2] / scale * input[2]) + (pixel % target[2] / scale);
    if (!is_hole(stacks.targets, pixel) && !is_hole(stacks.inputs, under)) continue;
    for (const Tensor<float>* stack : {&stacks.masks, &stacks.targets})
      std::fill_n(stack->data() + (pixel * stack->shape(3)), stack->shape(3), 0.0F);
  }
  fill_holes(stacks.inputs);
}

inline void warn_of_unmarked_holes(const Path& path, const Tensor<float>& stack) {
  if (is_tiff_file(path) && std::ranges::any_of(stack.values(), [](float value) {
        return value == -9999 || value == -32768 || value < -1e38F;
      }))
    warn(path.parent_path().string(),
         ": some TIFF files hold a value such as -9999, but do not mark it as no data; set their "
         "GDAL_NODATA, or give masks");
}

/// For a pair that `PairChecker` has checked.
inline PairStacks read_pair(const PairedFiles& pair) {
  const Volume grid = pair.moves_target || pair.moves_mask ? read_nifti(pair.input) : Volume();
  PairStacks stacks{.inputs = read_stack(pair.input),
                    .targets = pair.moves_target ? resampled_slices(read_nifti(pair.target), grid)
                                                 : read_stack(pair.target)};
  if (pair.moves_mask) {
    const Volume mask = read_nifti(pair.mask);
    for (float& value : mask.voxels.values()) value = value != 0 ? 1 : 0;
    stacks.masks = axial_slices(resample(mask, grid));
    for (float& value : stacks.masks.values()) value = std::round(value);
  } else if (!pair.mask.empty()) {
    stacks.masks = read_mask_stack(pair.mask);
  }
  if (stacks.inputs.shape() != pair.shape) fail_in(pair.input, "it has changed since its header was read");
  const Shape sides = axes_of(stacks.targets.shape(), 0, 3);
  const Index scale = sides[1] / pair.shape[1];
  if (sides != Shape{pair.shape[0], scale * pair.shape[1], scale * pair.shape[2]} ||
      (stacks.masks.defined() && axes_of(stacks.masks.shape(), 0, 3) != sides))
    fail_in(pair.target, "it or its mask has changed since its header was read");
  if (pair.mask.empty()) {
    warn_of_unmarked_holes(pair.input, stacks.inputs);
    warn_of_unmarked_holes(pair.target, stacks.targets);
  }
  if (pair.has_holes) mask_holes(stacks);
  return stacks;
}

}  // namespace posta::detail

#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <posta/imaging/paired_images.hpp>
#include <string>
#include <utility>
#include <vector>

#include "folder.hpp"
#include "head.hpp"

// From a pair of files to the slices that are worth keeping.

namespace task::scanning {

struct Slice {
  std::string name;
  Tensor<float> input;
  Tensor<float> target;
  Tensor<float> mask{};
  double pixel_size = 0;
};

/// The mean side of an axial slice's pixels, in the volume's unit.
inline double pixel_size_of(const posta::Volume& volume) {
  const Eigen::Matrix3d axes = volume.affine().topLeftCorner<3, 3>();
  const Eigen::Array3d lengths = axes.colwise().norm();
  Eigen::Index upward = 0;
  (axes.row(2).transpose().array().abs() / lengths).maxCoeff(&upward);
  return std::sqrt(lengths.prod() / lengths[upward]);
}

/// Rounds values on [0, 1] in place, so that a store keeps them in two bytes.
inline void round_to_16_bits(const Tensor<float>& image) {
  for (float& value : image.values()) value = std::rint(value * 65535) / 65535;
}

inline Index tissue_pixels(const Tensor<float>& slice) {
  return std::ranges::count_if(slice.values(), [](float value) { return value > tissue_level; });
}

inline bool is_empty(const Tensor<float>& slice) { return tissue_pixels(slice) * 50 < slice.size(); }

inline posta::Volume read_normalized(const Path& path) {
  posta::Volume volume = posta::read_nifti(path);
  if (volume.voxels.shape(3) != 1) fail_in(path, "it holds ", volume.voxels.shape(3), " volumes, not one");
  volume.voxels = normalized(volume.voxels);
  return volume;
}

/// Leaves out slices that are empty, and those of which the T2 misses more than a twentieth.
inline std::vector<Slice> slices_of_volumes(const PairedFiles& pair) {
  const posta::Volume t1 = read_normalized(pair.input);
  const posta::Volume t2 = read_normalized(pair.target);
  // Raised by 1, so that 0 after resampling means outside the T2 and not dark.
  for (float& value : t2.voxels.values()) value += 1;
  const Tensor<float> inputs = posta::axial_slices(t1);
  const Tensor<float> targets = posta::axial_slices(posta::resample(t2, t1));

  std::vector<Slice> slices;
  Index filled = 0;
  for (Index i = 0; i < inputs.shape(0); ++i) {
    Slice slice{pair.slice_name(i),
                posta::detail::slice_of(inputs, i),
                posta::detail::slice_of(targets, i),
                {},
                pixel_size_of(t1)};
    if (is_empty(slice.input)) continue;
    ++filled;
    Index missed = 0;
    const float* input = slice.input.data();
    for (float& target : slice.target.values()) {
      if (*input++ > tissue_level && target == 0) ++missed;
      target = std::clamp(target - 1, 0.0F, 1.0F);
    }
    if (missed * 20 <= tissue_pixels(slice.input)) slices.push_back(std::move(slice));
  }
  // A T2 seldom reaches as far down the neck as its T1.
  if (!slices.empty() && 2 * std::ssize(slices) < filled)
    warn(pair.target.string(), ": it covers only ", slices.size(), " of its T1's ", filled,
         " slices; the rest are left out");
  return slices;
}

inline std::vector<Slice> slices_as_stored(const PairedFiles& pair) {
  const auto [inputs, targets, masks] = read_pair(pair);
  std::vector<Slice> slices(inputs.shape(0));
  for (Index i = 0; i < std::ssize(slices); ++i) {
    slices[i] = {pair.slice_name(i), posta::detail::slice_of(inputs, i), posta::detail::slice_of(targets, i),
                 posta::detail::slice_of(masks, i)};
  }
  return slices;
}

inline std::vector<Slice> read_slices(const PairedFiles& pair, Layout layout) {
  std::vector<Slice> slices = layout == Layout::volumes ? slices_of_volumes(pair) : slices_as_stored(pair);
  if (layout != Layout::slices) return slices;
  for (Slice& slice : slices) {
    if (slice.input.shape(0) != slice.target.shape(0))
      fail_in(pair.target, "its shape is ", slice.target.shape(), " but its T1's is ", slice.input.shape());
    slice.input = normalized(slice.input);
    // A T2 that fills [0, 1] is scored as it is; one in a scanner's units, or of 12 bits in 16, is not.
    const float brightest = std::ranges::max(slice.target.values());
    if (brightest > 1 || brightest < 0.07F) slice.target = normalized(slice.target);
  }
  std::erase_if(slices, [](const Slice& slice) { return is_empty(slice.input); });
  return slices;
}

/// `count` of the slices, each from the middle of an equal run.
inline std::vector<Slice> evenly_spaced(const std::vector<Slice>& slices, Index count) {
  if (count >= std::ssize(slices)) return slices;
  std::vector<Slice> kept(count);
  for (Index i = 0; i < count; ++i) kept[i] = slices[((2 * i) + 1) * slices.size() / (2 * count)];
  return kept;
}

/// Slices in a store that the three splits share.
class StoredSlices : public posta::ImageDataset {
 public:
  explicit StoredSlices(std::shared_ptr<posta::detail::ImageStore> store) : store_(std::move(store)) {}

  void add(const Slice& slice) {
    rows_.push_back(
        {slice.name, posta::detail::StoredPair::add(*store_, slice.input, slice.target, slice.mask)});
  }

  Index size() const override { return std::ssize(rows_); }
  bool is_thread_safe() const override { return true; }
  std::string name(Index row) const override { return at(row).name; }
  posta::Shape extent(Index row) const override {
    return {store_->shape(at(row).images.input)[0], store_->shape(at(row).images.input)[1]};
  }
  posta::Sample crop(Index row, const posta::Window& window) const override {
    return at(row).images.crop(*store_, window);
  }

 private:
  struct Row {
    std::string name;
    posta::detail::StoredPair images;
  };

  const Row& at(Index row) const {
    if (row < 0 || row >= size())
      posta::detail::fail<posta::ShapeError>("scans: no row ", row, " among ", size());
    return rows_[row];
  }

  std::shared_ptr<posta::detail::ImageStore> store_;
  std::vector<Row> rows_;
};

}  // namespace task::scanning

#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "posta/imaging/image.hpp"
#include "posta/imaging/nifti.hpp"
#include "posta/io/folder.hpp"
#include "posta/io/npy.hpp"

// Files of any image format as stacks of slices, and folders of them matched by name.

namespace posta::detail {

inline const Extensions picture_extensions{".png", ".jpg", ".jpeg"};
inline const Extensions flat_extensions{".png", ".jpg", ".jpeg", ".npy"};

inline bool is_volume_file(const Path& path) { return has_extension(path, nifti_extensions); }

inline Shape npy_image_shape(const Shape& array, const Path& path) {
  if ((array.rank() != 2 && array.rank() != 3) || array.size() == 0)
    fail_in(path, "an image is [height, width] or [height, width, channels], not ", array);
  return array.rank() == 2 ? array + Shape{1} : array;
}

/// The shape that `read_stack` would give, from the header alone.
inline Shape stack_shape(const Path& path) {
  GzipReader reader(path);
  if (is_volume_file(path)) {
    const NiftiHeader header = read_nifti_header(reader, path);
    return AxialOrder(header.volume.affine(), header.shape).shape();
  }
  if (has_extension(path, {".npy"}))
    return Shape{1} + npy_image_shape(read_npy_header(reader, path).shape, path);
  return Shape{1} + upright_shape(read_picture_header(reader, path));
}

/// [slices, height, width, channels]: a volume's axial slices, or one image.
inline Tensor<float> read_stack(const Path& path) {
  if (is_volume_file(path)) return axial_slices(read_nifti(path));
  const Tensor<float> image = has_extension(path, {".npy"}) ? read_npy<float>(path) : read_image(path);
  return view(image, Shape{1} + npy_image_shape(image.shape(), path));
}

inline Tensor<float> slice_of(const Tensor<float>& stack, Index slice) {
  if (!stack.defined()) return {};
  const Shape shape = axes_of(stack.shape(), 1);
  return view(stack, shape, slice * shape.size());
}

/// A mask in PNG or JPEG becomes one channel, which is 0 where the picture is black or transparent: its
/// colours are not the target's channels.
inline Tensor<float> read_mask_stack(const Path& path) {
  Tensor<float> stored = read_stack(path);
  const Index channels = stored.shape(3);
  if (channels == 1 || !has_extension(path, picture_extensions)) return stored;
  const bool has_alpha = channels % 2 == 0;
  auto mask = Tensor<float>::empty(with_extent(stored.shape(), 3, 1));
  const float* pixel = stored.data();
  for (float& value : mask.values()) {
    const bool is_transparent = has_alpha && pixel[channels - 1] == 0;
    value = is_transparent ? 0 : *std::max_element(pixel, pixel + (has_alpha ? channels - 1 : channels));
    pixel += channels;
  }
  return mask;
}

struct PairedFiles {
  std::string name;
  Path input;
  Path target;
  /// Empty if there is none.
  Path mask{};
  /// The input's shape as a stack. `PairChecker::check` sets it.
  Shape shape{};

  std::string slice_name(Index slice) const { return is_volume_file(input) ? text(name, ':', slice) : name; }
};

/// Checks that the shapes of a pair's files agree with each other, and with those of the first pair.
class PairChecker {
 public:
  void check(PairedFiles& pair) {
    pair.shape = stack_shape(pair.input);
    const Shape& input = pair.shape;
    const Shape target = stack_shape(pair.target);
    const Index scale = target[1] / input[1];
    if (target[0] != input[0])
      fail_in(pair.target, "it has ", target[0], " slices but ", pair.input.string(), " has ", input[0]);
    if (target[1] != scale * input[1] || target[2] != scale * input[2]) {
      fail_in(pair.target, "its size, ", axes_of(target, 1, 3), ", is not that of ", pair.input.string(),
              ", ", axes_of(input, 1, 3), ", or a whole multiple of it");
    }
    check_channels(pair, input, target);
    scale_.require(pair.target, scale, "multiple of its input's size");
    if (pair.mask.empty()) return;

    Shape mask = stack_shape(pair.mask);
    if (has_extension(pair.mask, picture_extensions)) mask[3] = 1;
    if (mask != target && mask != with_extent(target, 3, 1)) {
      fail_in(pair.mask, "a mask has its target's shape, ", target, ", or one channel of it, not ", mask,
              " (slices, height, width, channels)");
    }
    mask_channels_.require(pair.mask, mask[3], "number of channels");
  }

  void check_channels(const PairedFiles& pair, const Shape& input, const Shape& target) {
    input_channels_.require(pair.input, input[3], "number of channels");
    target_channels_.require(pair.target, target[3], "number of channels");
  }

 private:
  /// A number that all files share.
  struct Common {
    Path first{};
    Index value = 0;

    void require(const Path& path, Index found, const char* what) {
      if (first.empty()) *this = {path, found};
      if (found != value)
        fail_in(path, "its ", what, " is ", found, " but that of ", first.string(), " is ", value);
    }
  };

  Common input_channels_;
  Common target_channels_;
  Common mask_channels_;
  Common scale_;
};

inline std::map<std::string, Path> images_by_name(const Path& folder) {
  Extensions extensions = flat_extensions;
  extensions.insert(extensions.end(), nifti_extensions.begin(), nifti_extensions.end());
  std::map<std::string, Path> files;
  for (const Path& path : data_files(folder, extensions)) {
    const auto [entry, is_new] = files.emplace(bare_name(path), path);
    if (!is_new) fail_in(path, "it has the same name as ", entry->second.string(), "; keep one of them");
  }
  return files;
}

/// The files of input/, target/ and any mask/, sorted by name and not yet checked.
inline std::vector<PairedFiles> find_pairs(const Path& folder) {
  const auto required = [&](const char* name) {
    Path found = subfolder(folder, name);
    if (found.empty()) fail_in(folder, "it has no folder ", name, "/; pairs lie in input/ and target/");
    return found;
  };
  const Path input_folder = required("input");
  const auto inputs = images_by_name(input_folder);
  if (inputs.empty()) fail_in(input_folder, "it holds no PNG, JPEG, NIfTI or .npy file");
  std::vector<PairedFiles> pairs;
  pairs.reserve(inputs.size());
  for (const auto& [name, path] : inputs) pairs.push_back({.name = name, .input = path, .target = {}});

  const auto match = [&](const Path& other_folder, Path PairedFiles::* part) {
    auto files = images_by_name(other_folder);
    for (PairedFiles& pair : pairs) {
      const auto found = files.extract(pair.name);
      if (!found) fail_in(pair.input, "no file in ", other_folder.string(), " has its name");
      pair.*part = found.mapped();
    }
    if (!files.empty()) fail_in(files.begin()->second, "no file in ", input_folder.string(), " has its name");
  };
  match(required("target"), &PairedFiles::target);
  if (const Path masks = subfolder(folder, "mask"); !masks.empty()) match(masks, &PairedFiles::mask);
  return pairs;
}

}  // namespace posta::detail

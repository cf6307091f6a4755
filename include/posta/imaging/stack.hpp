#pragma once

#include <algorithm>

#include "posta/imaging/image.hpp"
#include "posta/imaging/nifti.hpp"
#include "posta/io/folder.hpp"
#include "posta/io/npy.hpp"

// Files of any image format as stacks of slices.

namespace posta::detail {

inline bool is_tiff_file(const Path& path) { return has_extension(path, {".tif", ".tiff"}); }

/// Of a format that this program can read.
inline bool is_picture_file(const Path& path) {
  return has_extension(path, {".png", ".jpg", ".jpeg"}) ||
         (is_tiff_file(path) && tiff_reader.header != nullptr);
}

inline bool is_flat_file(const Path& path) { return is_picture_file(path) || has_extension(path, {".npy"}); }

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
  const PictureHeader header = read_picture_header(reader, path);
  return Shape{header.slices} + upright_shape(header);
}

/// [slices, height, width, channels]: a volume's axial slices, a TIFF file's pages, or one image.
inline Tensor<float> read_stack(const Path& path) {
  if (is_volume_file(path)) return axial_slices(read_nifti(path));
  if (!has_extension(path, {".npy"})) return read_pictures(path);
  const Tensor<float> image = read_npy<float>(path);
  return view(image, Shape{1} + npy_image_shape(image.shape(), path));
}

inline Tensor<float> slice_of(const Tensor<float>& stack, Index slice) {
  if (!stack.defined()) return {};
  const Shape shape = axes_of(stack.shape(), 1);
  return view(stack, shape, slice * shape.size());
}

/// A mask that is a picture becomes one channel, which is 0 where the picture is black or transparent: its
/// colours are not the target's channels.
inline Tensor<float> read_mask_stack(const Path& path) {
  Tensor<float> stored = read_stack(path);
  const Index channels = stored.shape(3);
  if (channels == 1 || !is_picture_file(path)) return stored;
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

}  // namespace posta::detail

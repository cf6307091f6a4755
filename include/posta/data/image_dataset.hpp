#pragma once

#include <string>

#include "posta/data/dataset.hpp"

namespace posta {

/// A rectangle of pixels.
struct Window {
  Index top = 0;
  Index left = 0;
  Index height = 0;
  Index width = 0;
};

namespace detail {

/// A copy of a window that lies within an image [height, width, channels].
template <class T>
Tensor<T> crop(const Tensor<T>& image, const Window& window) {
  const Strides strides = strides_of(image.shape());
  return read_strided(image, {window.height, window.width, image.shape(2)}, strides,
                      (window.top * strides[0]) + (window.left * strides[1]));
}

template <class T>
void paste(const Tensor<T>& part, const Tensor<T>& image, const Window& window) {
  write_part(view_rows(image, window.top, window.top + window.height), 1, window.left, part);
}

}  // namespace detail

/// Pairs of images [height, width, channels] of any sizes. A target's sides, and its mask's, are its input's
/// or a whole multiple of them. As a `Dataset` it gives whole pairs, to validate on; `Patches` of it train.
class ImageDataset : public Dataset {
 public:
  /// For messages and results.
  virtual std::string name(Index row) const = 0;
  /// The input's [height, width].
  virtual Shape extent(Index row) const = 0;
  /// A window that lies within the input, and the same region of the target and mask. The values are copies.
  virtual Sample crop(Index row, const Window& window) const = 0;
  /// What `Patches` calls. Override it for a kind of data that can vary a crop.
  virtual Sample random_crop(Index row, const Window& window, Random& /*random*/) const {
    return crop(row, window);
  }
  /// Rows with the same number, such as a volume's slices, are too alike for `split` to part them.
  virtual Index group(Index row) const { return row; }

  Sample sample(Index row, Random& /*random*/) const override {
    const Shape sides = extent(row);
    return crop(row, {.height = sides[0], .width = sides[1]});
  }
  Index batch_limit() const override { return 1; }
};

}  // namespace posta

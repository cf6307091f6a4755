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

  Sample sample(Index row, Random& /*random*/) const override {
    const Shape sides = extent(row);
    return crop(row, {.height = sides[0], .width = sides[1]});
  }
  Index batch_limit() const override { return 1; }
};

}  // namespace posta

#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "posta/data/image_dataset.hpp"

namespace posta {

struct PatchOptions {
  /// The side of a patch, in the input's pixels.
  Index size = 32;
  /// How many make an epoch.
  Index count = 1024;
  /// Each of these is done to half of the patches: to input, target and mask alike.
  bool flip_horizontally = false;
  bool flip_vertically = false;
  bool transpose = false;
  /// How far a patch may hang over its image's edge, where it holds zeros.
  Index overhang = 0;
  /// Any further change to a patch. Several threads may call it at once.
  std::function<void(Sample& patch, Random& random)> augment{};
};

/// Random square patches of images, which must outlive it. Larger images give more of them.
class Patches : public Dataset {
 public:
  Patches(const ImageDataset& images, PatchOptions options) : images_(&images), options_(std::move(options)) {
    detail::require_within("Patches", "size", static_cast<double>(options_.size), 1, 1e5);
    detail::require_within("Patches", "count", static_cast<double>(options_.count), 1, 1e9);
    detail::require_within("Patches", "overhang", static_cast<double>(options_.overhang), 0,
                           static_cast<double>(options_.size));
    Index area = 0;
    for (Index row = 0; row < images.size(); ++row) {
      const Shape sides = images.extent(row);
      const bool fits = std::min(sides[0], sides[1]) + (2 * options_.overhang) >= options_.size;
      if (!fits) skipped_.push_back(images.name(row));
      area += fits ? sides.size() : 0;
      area_through_.push_back(area);
    }
    if (area == 0)
      detail::fail<DataError>("Patches: none of the ", images.size(), " images is as large as a patch of ",
                              options_.size, " input pixels a side");
  }
  Patches(const ImageDataset&&, PatchOptions) = delete;

  /// The names of the images that are smaller than a patch.
  const std::vector<std::string>& skipped() const { return skipped_; }

  Index size() const override { return options_.count; }
  bool is_thread_safe() const override { return images_->is_thread_safe(); }

  Sample sample(Index /*row*/, Random& random) const override {
    const Index row =
        std::ranges::upper_bound(area_through_, random.index(area_through_.back())) - area_through_.begin();
    const Shape sides = images_->extent(row);
    const Index size = options_.size;
    const auto start = [&](Index side) {
      return random.index(side + (2 * options_.overhang) - size + 1) - options_.overhang;
    };
    const Index top = start(sides[0]);
    const Index left = start(sides[1]);
    Window inside{.top = std::max<Index>(top, 0), .left = std::max<Index>(left, 0)};
    inside.height = std::min(top + size, sides[0]) - inside.top;
    inside.width = std::min(left + size, sides[1]) - inside.left;

    Sample patch = images_->random_crop(row, inside, random);
    const auto sometimes = [&](bool allowed) { return random.index(2) == 1 && allowed; };
    const Turn turn{sometimes(options_.flip_horizontally), sometimes(options_.flip_vertically),
                    sometimes(options_.transpose)};
    for (Tensor<double>* part : {&patch.input, &patch.target, &patch.mask}) {
      if (part->defined())
        *part = placed(*part, {inside.top - top, inside.left - left, inside.height, inside.width}, turn);
    }
    if (options_.augment) options_.augment(patch, random);
    return patch;
  }

 private:
  struct Turn {
    bool flip_horizontally;
    bool flip_vertically;
    bool transpose;
  };

  /// A whole patch that holds `part` at a window given in the input's pixels, and is then turned.
  Tensor<double> placed(const Tensor<double>& part, const Window& at, Turn turn) const {
    const Index scale = part.rank() == 3 ? part.shape(0) / at.height : 0;
    if (scale < 1 || part.shape() != Shape{at.height * scale, at.width * scale, part.shape(2)}) {
      detail::fail<ShapeError>("Patches: a crop of ", Shape{at.height, at.width}, " has shape ",
                               part.shape());
    }
    const Index side = options_.size * scale;
    const Index channels = part.shape(2);
    auto patch = Tensor<double>::zeros({side, side, channels});
    const auto position = [&](Index i, bool flip) { return flip ? side - 1 - i : i; };
    const double* from = part.data();
    for (Index row = 0; row < at.height * scale; ++row) {
      const Index y = position((at.top * scale) + row, turn.flip_vertically);
      for (Index column = 0; column < at.width * scale; ++column) {
        const Index x = position((at.left * scale) + column, turn.flip_horizontally);
        double* to = patch.data() + ((turn.transpose ? (x * side) + y : (y * side) + x) * channels);
        for (Index channel = 0; channel < channels; ++channel) to[channel] = *from++;
      }
    }
    return patch;
  }

  const ImageDataset* images_;
  PatchOptions options_;
  std::vector<Index> area_through_;
  std::vector<std::string> skipped_;
};

}  // namespace posta

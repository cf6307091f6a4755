#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "posta/imaging/image_store.hpp"
#include "posta/ops/mixing.hpp"

namespace posta {
namespace detail {

/// The position within `extent` pixels that `at` stands for, if the image is mirrored at its borders.
inline Index mirrored_position(Index at, Index extent) {
  const Index period = 2 * extent;
  const Index in_period = ((at % period) + period) % period;
  return std::min(in_period, period - 1 - in_period);
}

/// Bicubic resizing as MATLAB and the super-resolution benchmarks do it: a = -0.5, the kernel widened when
/// it shrinks, and the border mirrored.
inline Mixing benchmark_bicubic(Index from, Index to) {
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double width = std::max(step, 1.0);
  Mixing mixing{.sources = from, .results = to};
  for (Index result = 0; result < to; ++result) {
    const double centre = ((static_cast<double>(result) + 0.5) * step) - 0.5;
    const std::size_t first = mixing.terms.size();
    double total = 0;
    for (auto at = static_cast<Index>(std::ceil(centre - (2 * width)));
         static_cast<double>(at) < centre + (2 * width); ++at) {
      const double weight = cubic_weight((centre - static_cast<double>(at)) / width, -0.5);
      mixing.terms.push_back({result, mirrored_position(at, from), weight});
      total += weight;
    }
    for (std::size_t term = first; term < mixing.terms.size(); ++term) mixing.terms[term].weight /= total;
  }
  return mixing;
}

}  // namespace detail

/// An image [height, width, channels] on [0, 1] at another size, by the rule that made the super-resolution
/// benchmarks' inputs: MATLAB's bicubic, vertical pass first, rounded to 8 bits after each pass.
inline Tensor<double> resize_bicubic(const Values& image, Index height, Index width) {
  if (image.tensor().rank() != 3 || image.tensor().size() == 0 || height < 1 || width < 1) {
    detail::fail<ShapeError>("resize_bicubic: cannot resize ", image.tensor().shape(), " to ",
                             Shape{height, width});
  }
  Tensor<double> levels = image.tensor().clone();
  // Through 16 bits, so that 8-bit levels are whole numbers and ties round as the benchmarks' do.
  for (double& value : levels.values()) value = std::floor((value * 65535) + 0.5) / 257;
  for (const int axis : {0, 1}) {
    levels = detail::mix("resize_bicubic", levels, axis,
                         detail::benchmark_bicubic(levels.shape(axis), axis == 0 ? height : width));
    for (double& value : levels.values()) value = std::clamp(std::floor(value + 0.5), 0.0, 255.0);
  }
  for (double& value : levels.values()) value /= 255;
  return levels;
}

/// For super-resolution: each target is an image, cropped to a multiple of `scale`, and its input is made
/// from it by `resize_bicubic`.
class DownscaledImages : public ImageDataset {
 public:
  explicit DownscaledImages(Index scale) : scale_(scale) {
    detail::require_within("DownscaledImages", "the scale", static_cast<double>(scale), 1, 1025);
  }

  /// Keeps a compact copy of an image [height, width, channels] on [0, 1].
  void add(const std::string& name, const Tensor<float>& image) {
    if (image.rank() != 3 || std::min(image.shape(0), image.shape(1)) < scale_) {
      detail::fail<ShapeError>(name, ": an image of shape ", image.shape(), " cannot be downscaled by ",
                               scale_);
    }
    store_->add(image);
    names_.push_back(name);
  }

  Index size() const override { return std::ssize(names_); }
  bool is_thread_safe() const override { return true; }
  std::string name(Index row) const override {
    if (row < 0 || row >= size())
      detail::fail<ShapeError>("DownscaledImages: no row ", row, " among ", size());
    return names_[row];
  }
  Shape extent(Index row) const override {
    return {store_->shape(row)[0] / scale_, store_->shape(row)[1] / scale_};
  }
  Sample crop(Index row, const Window& window) const override { return shifted_crop(row, window, 0, 0); }

  /// Shifts the target by a fraction of an input pixel, which gives an input never seen before.
  Sample random_crop(Index row, const Window& window, Random& random) const override {
    const Shape image = store_->shape(row);
    const auto shift = [&](Index side, Index end) {
      const Index spare_pixels = side - (end * scale_);
      return random.index(std::clamp<Index>(spare_pixels + 1, 1, scale_));
    };
    const Index down = shift(image[0], window.top + window.height);
    const Index right = shift(image[1], window.left + window.width);
    return shifted_crop(row, window, down, right);
  }

 private:
  Sample shifted_crop(Index row, const Window& window, Index down, Index right) const {
    detail::require_window("crop", window, extent(row));
    const auto pixels = [&](const Window& part) {
      return store_->crop(row, {(part.top * scale_) + down, (part.left * scale_) + right,
                                part.height * scale_, part.width * scale_});
    };
    // How many input pixels the bicubic kernel reaches beyond the window.
    constexpr Index reach = 2;
    const Shape image = store_->shape(row);
    Window wider{.top = std::max<Index>(window.top - reach, 0),
                 .left = std::max<Index>(window.left - reach, 0)};
    wider.height = std::min(window.top + window.height + reach, (image[0] - down) / scale_) - wider.top;
    wider.width = std::min(window.left + window.width + reach, (image[1] - right) / scale_) - wider.left;
    const Tensor<double> small = resize_bicubic(pixels(wider), wider.height, wider.width);
    return {.input = detail::crop(
                small, {window.top - wider.top, window.left - wider.left, window.height, window.width}),
            .target = pixels(window)};
  }

  Index scale_;
  std::unique_ptr<detail::ImageStore> store_ = std::make_unique<detail::ImageStore>();
  std::vector<std::string> names_;
};

}  // namespace posta

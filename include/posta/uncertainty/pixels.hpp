#pragma once

#include <algorithm>
#include <span>

#include "posta/tensor/tensor.hpp"

// Series and images, as novelty sees them: a small patch about each pixel.
namespace posta::detail {

/// One patch says little, so a pixel's distance is the mean of those up to this far away.
inline constexpr Index window_reach = 8;
/// No pixel's novelty depends on one further away.
inline constexpr Index novelty_reach = window_reach + 1;

/// A batch as planes of pixels. A series is a plane of one line.
struct Planes {
  explicit Planes(const Shape& batch)
      : height(batch.rank() > 3 ? batch[-3] : 1),
        width(batch[-2]),
        channels(batch[-1]),
        lines_in_patch(batch.rank() > 3 ? 3 : 1),
        pixels(row_count(batch)) {}

  Index patch_size() const { return lines_in_patch * 3 * channels; }

  /// Writes a pixel and its neighbours, with the border repeated. Pixels count through the whole batch.
  void read_patch(const float* batch, Index pixel, float* patch) const {
    const Index x = pixel % width;
    const Index y = (pixel / width) % height;
    for (Index down = -lines_in_patch / 2; down <= lines_in_patch / 2; ++down) {
      const Index line = pixel - x + ((std::clamp<Index>(y + down, 0, height - 1) - y) * width);
      for (Index across = -1; across <= 1; ++across) {
        const float* from = batch + ((line + std::clamp<Index>(x + across, 0, width - 1)) * channels);
        for (Index channel = 0; channel < channels; ++channel) *patch++ = from[channel];
      }
    }
  }

  /// Replaces each pixel's value by its window's mean.
  void smooth(std::span<double> values) const {
    Scratch<double> sums;
    const auto along = [&](double* first, Index length, Index stride) {
      sums.assign(length + 1, 0);
      for (Index i = 0; i < length; ++i) sums[i + 1] = sums[i] + first[i * stride];
      for (Index i = 0; i < length; ++i) {
        const Index begin = std::max<Index>(i - window_reach, 0);
        const Index end = std::min(i + window_reach + 1, length);
        first[i * stride] = (sums[end] - sums[begin]) / static_cast<double>(end - begin);
      }
    };
    for (Index line = 0; line < pixels; line += width) along(&values[line], width, 1);
    for (Index plane = 0; plane < pixels && height > 1; plane += height * width) {
      for (Index x = 0; x < width; ++x) along(&values[plane + x], height, width);
    }
  }

  /// Whether `larger` has as many planes, with sides that are multiples of these.
  bool lie_under(const Planes& larger) const {
    return pixels > 0 && larger.pixels > 0 && larger.height % height == 0 && larger.width % width == 0 &&
           larger.pixels / (larger.height * larger.width) == pixels / (height * width);
  }

  /// The pixel that lies under one of `larger`'s.
  Index pixel_under(const Planes& larger, Index pixel) const {
    const Index line = pixel / larger.width;
    return (line / (larger.height / height) * width) + (pixel % larger.width / (larger.width / width));
  }

  Index height;
  Index width;
  Index channels;
  Index lines_in_patch;
  Index pixels;
};

}  // namespace posta::detail

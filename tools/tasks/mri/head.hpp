#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <numeric>
#include <posta/tensor/tensor.hpp>
#include <span>
#include <vector>

// What is made from one scan alone, in training and in prediction: its scale and its head.

namespace task {
namespace scanning {

using posta::Index;
using posta::Tensor;

/// On the normalized scale: above a scanner's noise, and below all tissue but bone and fluid.
inline constexpr float tissue_level = 0.1F;

/// Of the finite values above 0, the one that `share` of them do not exceed; 1 if there are none.
inline float positive_quantile(std::span<const float> values, double share) {
  // Positive floats sort as their bits do, so counting by the upper bits leaves few to be sorted.
  const auto bin_of = [](float value) { return std::bit_cast<std::uint32_t>(value) >> 19U; };
  const auto counts_in = [](float value) { return value > 0 && std::isfinite(value); };
  std::vector<Index> counts(1 << 12);
  for (const float value : values) {
    if (counts_in(value)) ++counts[bin_of(value)];
  }
  const Index total = std::reduce(counts.begin(), counts.end());
  if (total == 0) return 1;

  Index rank = std::llround(share * static_cast<double>(total - 1));
  std::uint32_t bin = 0;
  while (rank >= counts[bin]) rank -= counts[bin++];
  std::vector<float> near;
  std::ranges::copy_if(values, std::back_inserter(near),
                       [&](float value) { return bin_of(value) == bin && counts_in(value); });
  std::nth_element(near.begin(), near.begin() + rank, near.end());
  return near[rank];
}

/// A set of pixels.
class Region {
 public:
  /// Where the first channel shows tissue, with `margin` empty pixels on each side.
  Region(const Tensor<float>& slice, Index margin)
      : margin_(margin),
        height_(slice.shape(0) + (2 * margin)),
        width_(slice.shape(1) + (2 * margin)),
        inside_(height_ * width_) {
    for_each_unpadded([&, values = slice.values(), channels = slice.shape(2)](Index pixel, Index at) {
      inside_[at] = static_cast<char>(values[pixel * channels] > tissue_level);
    });
  }

  /// Bridges gaps of up to twice the radius, which must be less than the margin.
  void close(Index radius) {
    for (const char spreading : {1, 0}) {
      for (Index step = 0; step < radius; ++step) spread(spreading, step % 2 == 1);
    }
  }

  void fill_holes() {
    const std::vector<std::vector<Index>> gaps = parts(0);
    // The first holds the margin.
    for (std::size_t i = 1; i < gaps.size(); ++i) paint(gaps[i], 1);
  }

  void drop_parts_below(double share_of_largest) {
    const std::vector<std::vector<Index>> all = parts(1);
    double largest = 0;
    for (const auto& part : all) largest = std::max(largest, static_cast<double>(part.size()));
    for (const auto& part : all) {
      if (static_cast<double>(part.size()) < share_of_largest * largest) paint(part, 0);
    }
  }

  Tensor<float> mask() const {
    auto mask = Tensor<float>::empty({height_ - (2 * margin_), width_ - (2 * margin_), 1});
    for_each_unpadded([&, values = mask.values()](Index pixel, Index at) { values[pixel] = inside_[at]; });
    return mask;
  }

 private:
  template <class Use>
  void for_each_unpadded(const Use& use) const {
    Index pixel = 0;
    for (Index y = margin_; y < height_ - margin_; ++y) {
      for (Index x = margin_; x < width_ - margin_; ++x) use(pixel++, (y * width_) + x);
    }
  }

  /// By one pixel. Taking the diagonals every other time makes a growing shape nearly round.
  void spread(char value, bool diagonally) {
    const std::vector<char> before = inside_;
    const Index size = std::ssize(inside_);
    const auto from = [&, source = before.data(), pixels = inside_.data()](Index offset) {
      for (Index at = std::max<Index>(-offset, 0); at < std::min(size, size - offset); ++at)
        pixels[at] = source[at + offset] == value ? value : pixels[at];
    };
    for (const Index offset : {Index{1}, Index{-1}, width_, -width_}) from(offset);
    if (!diagonally) return;
    for (const Index offset : {width_ + 1, width_ - 1, 1 - width_, -1 - width_}) from(offset);
  }

  /// The connected parts that have `value`. A step off one side lands in the other's margin, to no effect.
  std::vector<std::vector<Index>> parts(char value) const {
    std::vector<std::vector<Index>> found;
    std::vector<char> left = inside_;
    const auto take = [&](Index at) {
      if (at < 0 || at >= std::ssize(left) || left[at] != value) return;
      left[at] = static_cast<char>(1 - value);
      found.back().push_back(at);
    };
    for (Index start = 0; start < std::ssize(left); ++start) {
      if (left[start] != value) continue;
      found.emplace_back();
      take(start);
      // The part grows as it is walked.
      for (std::size_t walked = 0; walked < found.back().size();) {
        const Index at = found.back()[walked++];
        for (const Index offset : {Index{1}, Index{-1}, width_, -width_}) take(at + offset);
      }
    }
    return found;
  }

  void paint(const std::vector<Index>& part, char value) {
    for (const Index at : part) inside_[at] = value;
  }

  Index margin_;
  Index height_;
  Index width_;
  std::vector<char> inside_;
};

}  // namespace scanning

/// A scan over the 99.5th percentile of its positive values, clipped to [0, 1]. NaN becomes 0.
inline posta::Tensor<float> normalized(const posta::Tensor<float>& scan) {
  const float white = scanning::positive_quantile(scan.values(), 0.995);
  auto result = posta::Tensor<float>::empty(scan.shape());
  std::ranges::transform(scan.values(), result.data(),
                         [white](float value) { return value > 0 ? std::min(value / white, 1.0F) : 0; });
  return result;
}

/// [height, width, 1]: 1 in the head of a normalized slice, with all that it encloses, and 0 around it.
inline posta::Tensor<float> head_mask(const posta::Tensor<float>& slice) {
  if (slice.rank() != 3 || slice.size() == 0)
    posta::detail::fail<posta::ShapeError>("head_mask: a slice is [height, width, 1], not ", slice.shape());
  const posta::Index radius = posta::detail::ceil_div(std::max(slice.shape(0), slice.shape(1)), 40);
  scanning::Region head(slice, radius + 1);
  // Closing would join specks of noise to each other and to the head.
  head.drop_parts_below(0.002);
  head.close(radius);
  head.fill_holes();
  head.drop_parts_below(0.05);
  return head.mask();
}

}  // namespace task

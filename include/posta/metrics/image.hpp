#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "posta/uncertainty/points.hpp"

// Both metrics take one image, [height, width] or [height, width, channels], and the `range` between the
// lowest and highest value that the data can have. The range is never guessed: a wrong one inflates both
// metrics.
namespace posta {
namespace detail {

inline void require_image_pair(const char* operation, const Tensor<double>& image,
                               const Tensor<double>& truth, double range) {
  require_same_shape(operation, "the image", image.shape(), "the truth", truth.shape());
  if (image.rank() != 2 && image.rank() != 3)
    fail<ShapeError>(operation, ": ", image.shape(), " is not one image");
  if (range <= 0 || !std::isfinite(range)) fail(operation, ": the range must be positive, not ", range);
}

inline double checked_mean(const char* operation, double total, double count) {
  if (count == 0) fail<DataError>(operation, ": there are no pixels to score");
  if (!std::isfinite(total)) fail<DataError>(operation, ": a pixel is not finite");
  return total / count;
}

/// Weighted means of two images' values and their products.
struct LocalMoments {
  static constexpr Index window = 11;
  std::array<double, 5> means{};

  static LocalMoments of(double a, double b) { return {{a, b, a * a, b * b, a * b}}; }

  /// The mean of `moments_at(0)` to `moments_at(10)`, under a Gaussian of deviation 1.5.
  static LocalMoments blurred(const auto& moments_at) {
    static const auto weights = [] {
      std::array<double, window> bell{};
      for (int i = 0; i < window; ++i) bell[i] = std::exp(-(i - 5) * (i - 5) / 4.5);
      const double total = std::accumulate(bell.begin(), bell.end(), 0.0);
      for (double& weight : bell) weight /= total;
      return bell;
    }();
    LocalMoments sum;
    for (Index i = 0; i < window; ++i) {
      const LocalMoments term = moments_at(i);
      for (std::size_t k = 0; k < sum.means.size(); ++k) sum.means[k] += weights[i] * term.means[k];
    }
    return sum;
  }

  double similarity(double range) const {
    const auto [a, b, aa, bb, ab] = means;
    const double c1 = 1e-4 * range * range;
    const double c2 = 9e-4 * range * range;
    return ((2 * a * b) + c1) * ((2 * (ab - (a * b))) + c2) /
           (((a * a) + (b * b) + c1) * (aa - (a * a) + bb - (b * b) + c2));
  }
};

}  // namespace detail

/// The peak signal-to-noise ratio in decibels, over the pixels where `mask` is not 0.
inline double psnr(const Values& image, const Values& truth, double range, const Values& mask = {}) {
  detail::require_image_pair("psnr", image.tensor(), truth.tensor(), range);
  const detail::MaskReader kept("psnr", mask.tensor(), truth.tensor().shape());
  const std::span<const double> a = image.tensor().values();
  const std::span<const double> b = truth.tensor().values();
  double squares = 0;
  double count = 0;
  for (Index i = 0; i < std::ssize(a); ++i) {
    if (!kept.keeps(i)) continue;
    squares += (a[i] - b[i]) * (a[i] - b[i]);
    count += 1;
  }
  return 10 * std::log10(range * range / detail::checked_mean("psnr", squares, count));
}

/// The structural similarity of Wang et al. (2004), averaged over channels and over the 11×11 windows that
/// fit in the image and whose centres `mask` keeps.
inline double ssim(const Values& image, const Values& truth, double range, const Values& mask = {}) {
  using detail::LocalMoments;
  constexpr Index window = LocalMoments::window;
  detail::require_image_pair("ssim", image.tensor(), truth.tensor(), range);
  const Shape& shape = truth.tensor().shape();
  if (std::min(shape[0], shape[1]) < window)
    detail::fail<ShapeError>("ssim: ", shape, " is smaller than the window of 11×11");
  const detail::MaskReader kept("ssim", mask.tensor(), shape);
  const Index channels = shape.rank() == 3 ? shape[2] : 1;
  const Index line = shape[1] * channels;
  const double* a = image.tensor().data();
  const double* b = truth.tensor().data();

  std::vector<LocalMoments> columns(line);
  double total = 0;
  double count = 0;
  for (Index top = 0; top + window <= shape[0]; ++top) {
    for (Index i = 0; i < line; ++i) {
      columns[i] = LocalMoments::blurred(
          [&](Index y) { return LocalMoments::of(a[((top + y) * line) + i], b[((top + y) * line) + i]); });
    }
    for (Index i = 0; i + ((window - 1) * channels) < line; ++i) {
      const Index centre = (top * line) + i + (window / 2 * (line + channels));
      if (!kept.keeps(centre)) continue;
      total += LocalMoments::blurred([&](Index x) { return columns[i + (x * channels)]; }).similarity(range);
      count += 1;
    }
  }
  return detail::checked_mean("ssim", total, count);
}

}  // namespace posta

#pragma once

#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <vector>

#include "posta/train/validation.hpp"

// Some methods leave a level of noise open, for the validation data to choose when training ends.
namespace posta::detail {

using NllOfLevel = std::function<double(double level)>;

/// The level with the lowest NLL, to within 3%, by a golden-section search over its logarithm.
inline double likeliest_level(const NllOfLevel& nll_of, double lowest, double highest) {
  constexpr double share = 2 - std::numbers::phi;
  // The best point stays between two ends, which may be in either order.
  double near = std::log(lowest);
  double far = std::log(highest);
  double best = std::lerp(near, far, share);
  double least = nll_of(std::exp(best));
  while (std::abs(far - near) > 0.08) {
    const double tried = std::lerp(best, far, share);
    if (const double nll = nll_of(std::exp(tried)); nll < least) {
      near = std::exchange(best, tried);
      least = nll;
    } else {
      far = std::exchange(near, tried);
    }
  }
  return std::exp(best);
}

/// Noise in the targets adds its square to each variance, so predictions at two levels give those at all.
/// `visit(level, use)` predicts. Of more than a million targets, a random million are kept.
inline NllOfLevel nll_with_added_noise(
    const std::function<void(double, const std::function<void(double, double)>&)>& visit) {
  struct Point {
    double squared_error = 0;
    double variance = 0;
    double variance_of_level_1 = 0;
  };
  std::vector<Point> points;
  const auto sample_at = [&](double level, const auto& keep) {
    // The same draws at each level pick the same targets.
    Random random;
    constexpr Index most = 1'000'000;
    Index seen = 0;
    visit(level, [&](double residual, double sigma) {
      const Index place = ++seen <= most ? seen - 1 : random.index(seen);
      if (place >= most) return;
      if (place == std::ssize(points)) points.emplace_back();
      keep(points[place], residual, sigma);
    });
  };
  sample_at(
      0, [](Point& point, double residual, double sigma) { point = {residual * residual, sigma * sigma}; });
  sample_at(
      1, [](Point& point, double /*residual*/, double sigma) { point.variance_of_level_1 = sigma * sigma; });
  return [points = std::move(points)](double level) {
    double twice_nll = 0;
    for (const Point& point : points) {
      const double variance = std::lerp(point.variance, point.variance_of_level_1, level * level);
      twice_nll += std::log(variance) + (point.squared_error / variance);
    }
    return twice_nll / 2;
  };
}

template <class T>
void choose_noise_level(const Fitted<T>& model, const Dataset& data, const FitOptions& options) {
  const std::vector<Tensor<T>> levels = model.learner->open_noise_levels();
  if (levels.empty()) return;
  const auto set = [&](double level) {
    for (const Tensor<T>& own : levels) own.fill(static_cast<T>(level));
  };
  NllOfLevel nll_of = [&](double level) {
    set(level);
    Epoch epoch;
    return validate(model, data, options, Effort::full, epoch) ? epoch.unscaled_validation_nll()
                                                               : std::numeric_limits<double>::infinity();
  };
  if (!model.learner->noise_is_in_inputs()) {
    nll_of = nll_with_added_noise([&](double level, const std::function<void(double, double)>& use) {
      set(level);
      for_each_residual(model, data, options, Effort::full, use);
    });
  }
  set(likeliest_level(nll_of, 1e-4, options.standardize_inputs && options.standardize_targets ? 3 : 1e6));
}

}  // namespace posta::detail

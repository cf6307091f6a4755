#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "posta/core/shape.hpp"
#include "posta/kernels/scalar_math.hpp"

namespace posta::detail {

/// The z within which a standard normal lies with probability `level`.
inline double central_half_width(double level) {
  if (level >= 1) return std::numeric_limits<double>::infinity();
  // The tail is convex, so Newton's method climbs from 0 without overshooting.
  double z = 0;
  for (int iteration = 0; iteration < 100; ++iteration) {
    const double change = (math::normal_cdf(-z) - ((1 - level) / 2)) / math::normal_density(z);
    z += change;
    if (change < 1e-15) break;
  }
  return z;
}

inline double normal_quantile(double level) {
  return std::copysign(central_half_width(std::abs((2 * level) - 1)), level - 0.5);
}

/// Quantiles are given at 0.005, 0.01, ... 0.995.
inline constexpr Index quantile_count = 199;

constexpr double quantile_level(Index k) { return static_cast<double>(k + 1) / (quantile_count + 1); }

/// A standard normal's quantiles at those levels.
inline const std::array<double, quantile_count>& normal_quantiles() {
  static const auto all = [] {
    std::array<double, quantile_count> z{};
    for (Index k = 0; k < quantile_count; ++k) z[k] = normal_quantile(quantile_level(k));
    return z;
  }();
  return all;
}

/// The distribution that sorted quantiles stand for. Between them a value is linear in the normal score z of
/// its level, and beyond them its slope is `sigma`, so a Gaussian's quantiles give back that Gaussian.
struct QuantileCurve {
  std::span<const double> values;
  double sigma;

  struct Place {
    double z;
    /// The value's derivative in z. The density there is the normal density of z over this.
    double slope;
  };

  double at(double z) const {
    const auto& scores = normal_quantiles();
    const Index above = std::ranges::upper_bound(scores, z) - scores.begin();
    const Index known = std::max<Index>(above - 1, 0);
    return values[known] + (slope_below(above) * (z - scores[known]));
  }

  Place find(double value) const {
    const Index above = std::ranges::upper_bound(values, value) - values.begin();
    const Index known = std::max<Index>(above - 1, 0);
    const double slope = slope_below(above);
    return {normal_quantiles()[known] + ((value - values[known]) / slope), slope};
  }

 private:
  double slope_below(Index k) const {
    if (k == 0 || k == quantile_count) return sigma;
    return (values[k] - values[k - 1]) / (normal_quantiles()[k] - normal_quantiles()[k - 1]);
  }
};

}  // namespace posta::detail

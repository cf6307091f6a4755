#pragma once

#include <cmath>

#include "posta/kernels/scalar_math.hpp"
#include "posta/tensor/tensor.hpp"

namespace posta {
namespace detail {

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

inline void require_level(const char* operation, double level) {
  if (level > 0 && level < 1) return;
  fail(operation, ": the level must lie between 0 and 1, as 0.95 does, not ", level);
}

}  // namespace detail

struct Interval {
  Tensor<double> lower;
  Tensor<double> upper;
};

/// A Gaussian for each element of the targets, in the data's units.
struct Prediction {
  Tensor<double> mean{};
  Tensor<double> sigma{};

  /// The central interval that holds a target with probability `level`.
  Interval interval(double level = 0.95) const {
    detail::require_level("interval", level);
    detail::require_same_shape("interval", "mean", mean.shape(), "sigma", sigma.shape());
    const double z = detail::central_half_width(level);
    Interval bounds{.lower = mean.clone(), .upper = mean.clone()};
    for (Index i = 0; i < mean.size(); ++i) {
      bounds.lower.data()[i] -= z * sigma.data()[i];
      bounds.upper.data()[i] += z * sigma.data()[i];
    }
    return bounds;
  }
};

}  // namespace posta

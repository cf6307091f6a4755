#pragma once

#include <algorithm>
#include <cmath>

#include "posta/tensor/ranks.hpp"
#include "posta/uncertainty/points.hpp"
#include "posta/uncertainty/prediction.hpp"

namespace posta {
namespace detail {

/// Finds the factor on sigma that maximises the likelihood of the points it is given.
class SigmaScaling {
 public:
  void add(double residual, double sigma) {
    squared_z_ += (residual / sigma) * (residual / sigma);
    count_ += 1;
  }

  /// Adds the other ranks' points.
  void pool(Ranks& ranks) {
    squared_z_ = sum_over(ranks, squared_z_);
    count_ = sum_over(ranks, count_);
  }

  double mean_squared_z() const { return squared_z_ / count_; }

  double factor() const {
    if (count_ == 0) fail<DataError>("sigma_scale: there are no points");
    // Exact predictions would otherwise give a sigma of 0.
    return std::max(std::sqrt(mean_squared_z()), 1e-6);
  }

 private:
  double squared_z_ = 0;
  double count_ = 0;
};

}  // namespace detail

/// The factor on sigma under which held-out targets are most likely: the root mean square of error over
/// sigma.
inline double sigma_scale(const Values& mean, const Values& sigma, const Values& target,
                          const Values& mask = {}) {
  detail::SigmaScaling scaling;
  detail::for_each_point("sigma_scale", mean, sigma, target, mask,
                         [&](double residual, double spread) { scaling.add(residual, spread); });
  return scaling.factor();
}

}  // namespace posta

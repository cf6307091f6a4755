#pragma once

#include <cmath>
#include <limits>
#include <vector>

#include "posta/core/settings.hpp"

namespace posta::detail {

/// A held-out target's squared error, and the two parts of the variance that was predicted for it.
struct HeldOutError {
  double squared_error;
  double aleatoric;
  double epistemic;
};

/// Corrects one target's aleatoric variance to `factor` times it, plus `floor`.
struct VarianceFit {
  double factor = 1;
  double floor = 0;

  double operator()(double aleatoric) const { return (factor * aleatoric) + floor; }

  /// The Gaussian NLL, without its constant term.
  double mean_nll(const std::vector<HeldOutError>& points) const {
    double twice = 0;
    for (const HeldOutError& point : points) {
      const double variance = (*this)(point.aleatoric) + point.epistemic;
      twice += std::log(variance) + (point.squared_error / variance);
    }
    return twice / static_cast<double>(2 * points.size());
  }
};

template <>
struct Fields<VarianceFit> {
  static void each(auto& self, const auto& visit) {
    visit("factor", self.factor);
    visit("floor", self.floor);
  }
};

/// Fits by maximum likelihood. Each round multiplies the factor and the floor by the root of the ratio of
/// their gradient's negative part to its positive part, which lowers the NLL and keeps both numbers positive.
inline VarianceFit fit_variance(const std::vector<HeldOutError>& points, int most_rounds = 200) {
  double errors = 0;
  double variances = 0;
  for (const HeldOutError& point : points) {
    errors += point.squared_error;
    variances += point.aleatoric;
  }
  // Exact predictions would otherwise give a variance of 0.
  const double least =
      (1e-12 * variances / static_cast<double>(points.size())) + std::numeric_limits<double>::min();
  VarianceFit fit{errors / (2 * variances + least),
                  (errors / static_cast<double>(2 * points.size())) + least};
  for (int round = 0; round < most_rounds; ++round) {
    VarianceFit negative{0, 0};
    VarianceFit positive{0, 0};
    for (const HeldOutError& point : points) {
      const double precision = 1 / (fit(point.aleatoric) + point.epistemic);
      const double weighted_error = point.squared_error * precision * precision;
      negative.factor += weighted_error * point.aleatoric;
      negative.floor += weighted_error;
      positive.factor += precision * point.aleatoric;
      positive.floor += precision;
    }
    const VarianceFit step{positive.factor > 0 ? std::sqrt(negative.factor / positive.factor) : 1,
                           std::sqrt(negative.floor / positive.floor)};
    fit = {fit.factor * step.factor, std::max(fit.floor * step.floor, least)};
    if (std::abs(step.factor - 1) + std::abs(step.floor - 1) < 1e-5) break;
  }
  return fit;
}

/// The share of one member's variance that is left to the ensemble, given how far all the members' means
/// spread at the same rows. The ensemble's squared error is a member's minus that spread, and a prediction
/// adds the spread to its variance, so it is subtracted twice. Where noise dominates, the share is near 1.
inline double share_left_to_ensemble(const VarianceFit& fit, const std::vector<HeldOutError>& of_member,
                                     const std::vector<HeldOutError>& of_ensemble, double target_variance) {
  const auto count = static_cast<double>(of_member.size());
  double spread = 0;
  double unexplained = 0;
  for (std::size_t i = 0; i < of_member.size(); ++i) {
    spread += (of_ensemble[i].epistemic - of_member[i].epistemic) /
              (fit(of_member[i].aleatoric) + of_member[i].epistemic) / count;
    unexplained += of_member[i].squared_error / target_variance / count;
  }
  // Most members have seen these rows. If they differ much and yet explain nearly all of the target, as of a
  // simulator, they spread twice as far at new ones.
  const double exactness = 1 / (1 + std::pow(unexplained / 0.03, 2));
  const double at_new_rows = spread + (exactness * std::max(spread - 0.08, 0.0));
  return std::clamp(1 - (2 * at_new_rows), std::lerp(0.5, 0.35, exactness), 1.0);
}

/// A factor that widens the variance. The same rows choose the checkpoint and judge it, so if they are few,
/// the variance fitted to them is rough and too small.
inline double allowance_for_few_rows(std::size_t rows) { return 1 + (20 / static_cast<double>(rows)); }

}  // namespace posta::detail

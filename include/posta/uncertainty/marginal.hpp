#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "posta/core/random.hpp"
#include "posta/uncertainty/quantiles.hpp"

namespace posta::detail {

/// Where a target lies in its predicted distribution.
struct Standing {
  /// The normal scores of the levels at which it is the quantile. They differ only at a point mass.
  double lowest;
  double highest;
  /// Of the density, or at a point mass of the probability.
  double log_likelihood;

  /// The score of the narrowest central interval that holds it.
  double nearest() const { return std::clamp(0.0, lowest, highest); }

  /// A score that is standard normal if the prediction is right, even at a point mass.
  double drawn(Random& random) const {
    if (lowest == highest) return lowest;
    return normal_quantile(random.uniform(math::normal_cdf(lowest), math::normal_cdf(highest)));
  }
};

/// The distribution of one element of a prediction: point masses at two bounds, and otherwise a curve that is
/// clipped to them.
struct Marginal {
  /// The normal score of a target beyond a bound.
  static constexpr double farthest = 8;

  QuantileCurve curve;
  double lower = -infinity;
  double upper = infinity;
  double lower_mass = 0;
  double upper_mass = 0;

  /// The quantile at the level where a standard normal's is `z`.
  double at(double z) const {
    // A conformal interval must be able to reach any target, even one beyond a bound.
    if (z <= -farthest) return std::min(curve.at(z), lower_mass > 0 ? lower : upper);
    if (z >= farthest) return std::max(curve.at(z), upper_mass > 0 ? upper : lower);
    if (has_masses()) {
      const double below = math::normal_cdf(z) - lower_mass;
      const double above = math::normal_cdf(-z) - upper_mass;
      if (below <= 0 && lower_mass > 0) return lower;
      if (above <= 0 && upper_mass > 0) return upper;
      z = score_between(below / rest(), above / rest());
    }
    return std::clamp(curve.at(z), lower, upper);
  }

  std::array<double, quantile_count> at_each_level() const {
    std::array<double, quantile_count> all = has_masses() ? normal_quantiles() : curve.at_each_level();
    for (double& value : all) value = has_masses() ? at(value) : std::clamp(value, lower, upper);
    return all;
  }

  bool is_its_knots_stretched() const {
    return curve.gaussian == 0 && curve.stretch == 0 && lower == -infinity && upper == infinity;
  }

  double probability_above(double value) const {
    if (value < lower) return 1;
    return value >= upper ? 0 : upper_mass + (rest() * math::normal_cdf(-curve.find(value).z));
  }

  Standing standing_of(double value) const {
    const auto [z, slope] = curve.find(value, value == upper);
    const double log_density = std::log(rest() / slope) - ((std::log(2 * std::numbers::pi) + (z * z)) / 2);
    // A target beyond a bound keeps the density that it had before clipping, so that one such target does
    // not decide a mean likelihood.
    if (value < lower) return {std::min(z, -farthest), std::min(z, -farthest), log_density};
    if (value > upper) return {std::max(z, farthest), std::max(z, farthest), log_density};
    if (!has_masses() && value > lower && value < upper) return {z, z, log_density};

    const double below = lower_mass + (rest() * math::normal_cdf(z));
    const double above = upper_mass + (rest() * math::normal_cdf(-z));
    const double score = score_between(below, above);
    if (value == lower) return {std::min(score, -farthest), score, std::log(std::max(below, 1e-300))};
    if (value == upper) return {score, std::max(score, farthest), std::log(std::max(above, 1e-300))};
    return {score, score, log_density};
  }

  /// What the bounds add to the curve's moments about `centre`. Its `probability` is what they clip.
  Moments clipping(double centre) const {
    Moments change;
    const auto clip = [&](double bound, double from, double to) {
      // Beyond six sigmas the change is below a billionth.
      if (to < -6 || from > 6) return;
      const Moments tail = curve.moments(from, to, centre);
      change.add_point(bound - centre, tail.probability);
      change.add({0, tail.sum, tail.squares}, -1);
    };
    if (lower > -infinity) clip(lower, -infinity, curve.find(lower).z);
    if (upper < infinity) clip(upper, curve.find(upper).z, infinity);
    return change;
  }

  /// About `centre`, given those of the clipped curve alone.
  Moments moments(const Moments& of_curve, double centre) const {
    Moments all;
    all.add(of_curve, rest());
    if (lower_mass > 0) all.add_point(lower - centre, lower_mass);
    if (upper_mass > 0) all.add_point(upper - centre, upper_mass);
    return all;
  }

 private:
  bool has_masses() const { return lower_mass > 0 || upper_mass > 0; }
  double rest() const { return 1 - lower_mass - upper_mass; }

  /// From the smaller of the two shares, which has the more digits.
  static double score_between(double below, double above) {
    return below < above ? normal_quantile(below) : -normal_quantile(above);
  }
};

}  // namespace posta::detail

#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "posta/uncertainty/bounds.hpp"
#include "posta/uncertainty/variance_fit.hpp"

namespace posta::detail {

/// How far a prediction reaches beyond the training data, as `Separation` measures it.
struct Reach {
  double distance = 0;
  double excess = 0;
  double overshoot = 0;

  /// A short distance counts for only a share of itself, and a long one in full.
  double length(double share = 1) const {
    const double counted = distance * std::lerp(1, share, 0.01 / (0.01 + (distance * distance)));
    return excess == 0 ? counted : std::hypot(counted, excess);
  }
};

/// One element's distribution. Its placing's lengths are still in the data's units.
struct Calibrated {
  double mean;
  double sigma;
  Placing placing;

  /// With the placing in sigmas from the mean, as a `Prediction` keeps it.
  Placing relative() const {
    const auto& [growth, location, scale, lower, upper, lower_mass, upper_mass, shift, stretch] = placing;
    return {growth,
            (location - mean) / sigma,
            scale / sigma,
            (lower - mean) / sigma,
            (upper - mean) / sigma,
            lower_mass,
            upper_mass};
  }
};

/// What turns a method's mean and sigma into a distribution, for one output.
struct OutputCalibration {
  /// Corrects the method's aleatoric variance. `scale` then multiplies all of sigma.
  VarianceFit variance{};
  double scale = 1;
  /// The sigma that is added for each unit of `Reach::length`.
  double growth = 0;
  /// The share of it that holds at short distances within the inputs' ranges.
  double growth_within = 1;
  /// Unless it is 0, sigma grows faster where it is above this, and slower where it is below.
  double usual_sigma = 0;
  ErrorShape shape{};
  Pile lower_pile{};
  Pile upper_pile{};
  /// How much of sigma the doubt between a pile and the rest accounts for.
  double narrowing = 0;

  bool has_masses() const { return !lower_pile.log_odds.empty() || !upper_pile.log_odds.empty(); }

  double corrected_sigma(double sigma, double epistemic) const {
    if (variance.factor == 1 && variance.floor == 0) return sigma;
    return std::sqrt(variance(std::max((sigma * sigma) - (epistemic * epistemic), 0.0)) +
                     (epistemic * epistemic));
  }

  /// For a corrected sigma.
  double added_sigma(double sigma, const Reach& reach) const {
    const double added = growth * reach.length(growth_within);
    if (usual_sigma == 0 || reach.distance + reach.excess == 0) return added;
    // Past the end of an input's range, the noise is a guess too.
    return std::hypot(added * std::sqrt(std::clamp(sigma / usual_sigma, 0.25, 4.0)),
                      sigma * std::tanh(reach.overshoot));
  }

  /// A mean at a bound would leave nothing for the other targets.
  double clear_of_bounds(double mean, double sigma) const {
    const double margin = std::min(sigma, shape.upper - shape.lower) / 50;
    return std::clamp(mean, shape.lower + margin, shape.upper - margin);
  }

  /// The mean, moved within the bounds, and the masses at them. The rest lies where it keeps that mean.
  Calibrated apart_from_piles(double mean, double sigma) const {
    mean = has_masses() ? clear_of_bounds(mean, sigma) : std::clamp(mean, shape.lower, shape.upper);
    Placing rest{.location = mean, .scale = scale * sigma, .lower = shape.lower, .upper = shape.upper};
    if (!has_masses()) return {mean, rest.scale, rest};
    rest.lower_mass = lower_pile.mass(mean - shape.lower, sigma);
    rest.upper_mass = upper_pile.mass(shape.upper - mean, sigma);
    const double excess = std::max((rest.lower_mass + rest.upper_mass) / 0.995, 1.0);
    rest.lower_mass /= excess;
    rest.upper_mass /= excess;
    const double mass = rest.lower_mass + rest.upper_mass;
    if (rest.lower_mass > 0) rest.location += rest.lower_mass * (mean - shape.lower) / (1 - mass);
    if (rest.upper_mass > 0) rest.location -= rest.upper_mass * (shape.upper - mean) / (1 - mass);
    rest.location = std::clamp(rest.location, shape.lower, shape.upper);
    rest.scale /= std::sqrt((1 - mass) * (1 + (narrowing * mass)));
    return {mean, rest.scale, rest};
  }

  /// For a corrected sigma.
  Calibrated operator()(double mean, double sigma, const Reach& reach) const {
    const double added = added_sigma(sigma, reach);
    Calibrated result = shape.is_bounded()
                            ? within_bounds(mean, sigma)
                            : Calibrated{mean, scale * sigma, {.location = mean, .scale = scale * sigma}};
    // What the held-out rows taught fades as the growth takes over.
    const double trust = added == 0 ? 1 : 1 / (1 + std::pow(added / result.sigma, 2));
    // Temperatures that were never below 0 may well be so in another season, or as a trend runs on.
    const double slack = trust > 0.5 && reach.overshoot == 0 ? 3 * scale * sigma : 0;
    const bool passes_lower = mean < shape.lower - slack && !lower_pile.exists;
    const bool passes_upper = mean > shape.upper + slack && !upper_pile.exists;
    if (passes_lower || passes_upper) {
      result = {mean, scale * sigma, {.location = mean, .scale = scale * sigma}};
      if (!passes_lower) result.placing.lower = shape.lower;
      if (!passes_upper) result.placing.upper = shape.upper;
    }
    if (added == 0) return result;
    Placing& placing = result.placing;
    result.sigma = std::hypot(result.sigma, added);
    placing.scale = std::hypot(placing.scale, added);
    placing.growth = added / placing.scale;
    placing.lower_mass *= trust;
    placing.upper_mass *= trust;
    placing.location = std::lerp(result.mean, placing.location, trust);
    return result;
  }

 private:
  Calibrated within_bounds(double mean, double sigma) const {
    Calibrated result = apart_from_piles(mean, sigma);
    Placing& rest = result.placing;
    const double centre = rest.location;
    const auto marginal = [&] {
      return Marginal{shape.curve(rest.location, rest.scale), rest.lower, rest.upper, rest.lower_mass,
                      rest.upper_mass};
    };
    // Clipping would move the mean, so the curve moves the other way, by Newton's method. Moving it far
    // would cut the other tail short.
    Moments clipped = marginal().clipping(result.mean);
    for (int round = 0; round < 4 && clipped.probability > 1e-9; ++round) {
      const double miss = rest.location + clipped.sum - centre;
      rest.location = std::clamp(rest.location - (miss / std::max(1 - clipped.probability, 0.1)),
                                 centre - (rest.scale / 4), centre + (rest.scale / 4));
      clipped = marginal().clipping(result.mean);
    }
    if (clipped.probability == 0 && !has_masses()) return result;
    const double offset = rest.location - result.mean;
    const Moments all = marginal().moments(
        {1, offset + clipped.sum, (offset * offset) + (rest.scale * rest.scale) + clipped.squares},
        result.mean);
    return {result.mean + all.sum, std::max(all.deviation(), 1e-3 * sigma), rest};
  }
};

template <>
struct Fields<OutputCalibration> {
  static void each(auto& self, const auto& visit) {
    visit("variance", self.variance);
    visit("scale", self.scale);
    visit("growth", self.growth);
    visit("growth_within", self.growth_within, IfAbsent{1.0});
    visit("usual_sigma", self.usual_sigma);
    visit("shape", self.shape);
    visit("lower_pile", self.lower_pile);
    visit("upper_pile", self.upper_pile);
    visit("narrowing", self.narrowing);
  }
};

}  // namespace posta::detail

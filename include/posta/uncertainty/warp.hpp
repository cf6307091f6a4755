#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <vector>

#include "posta/uncertainty/prediction.hpp"

// A target that spans decades is learnt and calibrated on a logarithmic scale, and brought back from it here.
namespace posta::detail {

/// u = asinh(target / knee): a logarithm that passes through 0.
struct Warp {
  /// 0 leaves the target as it is.
  double knee = 0;
  /// Of the training targets.
  double lowest = 0;
  double highest = 0;

  double operator()(double target) const { return knee == 0 ? target : std::asinh(target / knee); }

  /// Its square is finite, unless u is not.
  double target_at(double u) const {
    return knee == 0 || std::isinf(u) ? u : std::clamp(knee * std::sinh(u), -1e150, 1e150);
  }

  /// Targets may pile up at a bound, so rounding must not move it.
  double bound_at(double u) const {
    for (const double end : {lowest, highest}) {
      if (std::abs(u - (*this)(end)) < 1e-12 && knee != 0) return end;
    }
    return target_at(u);
  }
};

template <>
struct Fields<Warp> {
  static void each(auto& self, const auto& visit) {
    visit("knee", self.knee);
    visit("lowest", self.lowest);
    visit("highest", self.highest);
  }
};

/// The target's moments about `centre`, with its size cut off at `limit`.
inline Moments target_moments(const Marginal& of_u, const Warp& warp, double centre, double limit) {
  Moments sums;
  for (int step = -32; step <= 32; ++step) {
    const double z = step / 8.0;
    sums.add_point(std::clamp(warp.target_at(of_u.at(z)), -limit, limit) - centre, math::normal_density(z));
  }
  return {1, sums.sum / sums.probability, sums.squares / sums.probability};
}

/// An exponential lets the far tail decide the moments, and least is known of that. So they leave out what is
/// far beyond every training target, and the mean also leaves out the growth of sigma.
inline std::pair<double, double> target_mean_and_sigma(const Marginal& of_u, const Marginal& without_growth,
                                                       const Warp& warp) {
  const auto size_at = [&](double z) { return std::abs(warp.target_at(of_u.at(z))); };
  const double limit = std::max({2 * warp.highest, -2 * warp.lowest, 4 * size_at(0)});
  const double mean = target_moments(without_growth, warp, 0, limit).sum;
  const double variance =
      target_moments(of_u, warp, mean, std::max({limit, size_at(-2.5), size_at(2.5)})).squares;
  return {mean, std::max(std::sqrt(variance), 1e-9 * std::max(std::abs(mean), warp.knee))};
}

inline Scratch<std::shared_ptr<const ErrorShape>> shapes_with_target_bounds(const Prediction& of_u,
                                                                            const std::vector<Warp>& warps) {
  const Marginals marginals("predict", of_u);
  std::map<std::pair<const ErrorShape*, std::size_t>, std::shared_ptr<const ErrorShape>> made;
  Scratch<std::shared_ptr<const ErrorShape>> shapes;
  for (std::size_t i = 0; i < std::max(of_u.error_shapes.size(), warps.size()); ++i) {
    const ErrorShape& old = marginals.shape(static_cast<Index>(i));
    auto& shape = made[{&old, i % warps.size()}];
    if (shape == nullptr) {
      ErrorShape moved = old;
      for (double* bound : {&moved.lower, &moved.upper}) *bound = warps[i % warps.size()].bound_at(*bound);
      shape = std::make_shared<const ErrorShape>(std::move(moved));
    }
    shapes.push_back(shape);
  }
  return shapes;
}

/// From a prediction of u to one of the targets. There is a warp for each output, or none.
POSTA_COMPILED_ONCE Prediction unwarped(const Prediction& of_u, const std::vector<Warp>& warps) {
  if (warps.empty()) return of_u;
  Prediction result = of_u;
  for (Tensor<double>* part : {&result.mean, &result.sigma, &result.epistemic_sigma, &result.quantiles}) {
    if (part->defined()) *part = part->clone();
  }
  result.parameters = Tensor<double>::empty(of_u.mean.shape() + Shape{Placing::count_with_warp});
  result.error_shapes = shapes_with_target_bounds(of_u, warps);

  const Marginals marginals("predict", of_u);
  const auto unwarp = [&](Index i, const Warp& warp) {
    const double centre = of_u.mean.data()[i];
    const double spread = of_u.sigma.data()[i];
    const Placing old = marginals.placing(i);
    Placing own = old;
    own.scale *= std::sqrt(1 - (old.growth * old.growth));
    own.growth = 0;
    const Marginal marginal = marginals[i];
    const auto [mean, sigma] = target_mean_and_sigma(
        marginal, of_u.quantiles.defined() ? marginal : own.marginal(marginals.shape(i), centre, spread),
        warp);
    result.mean.data()[i] = mean;
    result.sigma.data()[i] = sigma;
    if (result.epistemic_sigma.defined()) result.epistemic_sigma.data()[i] *= sigma / spread;
    if (result.quantiles.defined()) {
      for (double& value : result.quantiles.values().subspan(i * quantile_count, quantile_count))
        value = warp.target_at(value);
    }
    return Placing{.growth = old.growth,
                   .location = centre + (spread * old.location),
                   .scale = spread * old.scale,
                   .lower = (warp.bound_at(marginal.lower) - mean) / sigma,
                   .upper = (warp.bound_at(marginal.upper) - mean) / sigma,
                   .lower_mass = old.lower_mass,
                   .upper_mass = old.upper_mass,
                   .shift = -mean / sigma,
                   .stretch = warp.knee / sigma};
  };
  for (Index i = 0; i < of_u.mean.size(); ++i) {
    const Warp& warp = warps[i % warps.size()];
    (warp.knee == 0 ? marginals.placing(i) : unwarp(i, warp))
        .write(result.parameters.data() + (i * Placing::count_with_warp), Placing::count_with_warp);
  }
  return result;
}

}  // namespace posta::detail

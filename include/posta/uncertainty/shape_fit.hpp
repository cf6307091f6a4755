#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "posta/uncertainty/error_shape.hpp"

// Finds the shape of held-out errors, in as much detail as their number supports.
namespace posta::detail {

/// Errors in order, with weights as nearly equal as give them a mean of 0 (empirical likelihood). So a shape
/// keeps the network's mean, and a few large errors do not shift all the small ones, as subtracting would.
class CentredErrors {
 public:
  /// They must have both signs.
  explicit CentredErrors(const std::vector<double>& sorted) : errors_(sorted) {
    double low = -1 / sorted.back();
    double high = -1 / sorted.front();
    for (int halving = 0; halving < 50; ++halving) {
      tilt_ = (low + high) / 2;
      double mean = 0;
      for (const double error : sorted) mean += error * weight_of(error);
      (mean > 0 ? low : high) = tilt_;
    }
    for (const double error : sorted) {
      middles_.push_back(total_ + (weight_of(error) / 2));
      total_ += weight_of(error);
    }
  }

  double quantile(double level) const {
    const double weight = level * total_;
    const Index above = std::upper_bound(middles_.begin() + 1, middles_.end() - 1, weight) - middles_.begin();
    const double share = (weight - middles_[above - 1]) / (middles_[above] - middles_[above - 1]);
    return std::lerp(errors_[above - 1], errors_[above], std::clamp(share, 0.0, 1.0));
  }

  /// The slope of the tail beyond a knot that gives it the errors' mean excess there. `side` is -1 or 1.
  double tail_slope(double score, double value, double side) const {
    double excess = 0;
    for (const double error : errors_) excess += weight_of(error) * std::max(side * (error - value), 0.0);
    const double z = side * score;
    return excess / total_ / (math::normal_density(z) - (z * math::normal_cdf(-z)));
  }

 private:
  double weight_of(double error) const { return 1 / (1 + (tilt_ * error)); }

  const std::vector<double>& errors_;
  double tilt_ = 0;
  /// The weight below each error, with half of its own.
  std::vector<double> middles_;
  double total_ = 0;
};

/// Removes any bias beyond what chance gives their mean, and widens the errors to make up for it. A shape
/// cannot show a bias, and the next data's may well be another.
inline std::vector<double> without_bias(std::vector<double> errors) {
  Moments all;
  const auto count = static_cast<double>(errors.size());
  for (const double error : errors) all.add_point(error, 1 / count);
  const double chance = 3 * all.deviation() / std::sqrt(count);
  const double kept = std::clamp(all.sum, -chance, chance);
  const double widening = std::sqrt(all.squares) / std::max(std::hypot(all.deviation(), kept), 1e-100);
  for (double& error : errors) error = (error - all.sum + kept) * widening;
  return errors;
}

inline ErrorShape centred(ErrorShape shape) {
  const double mean = shape.curve().moments(-infinity, infinity, 0).sum;
  for (double& value : shape.values) value -= mean;
  return shape;
}

/// With `count` knots, evenly spaced in the normal score up to ±`reach`, and one more in each tail.
inline ErrorShape shape_through(const CentredErrors& errors, Index count, double reach) {
  // Equal errors would otherwise have an infinite density.
  constexpr double least_slope = 0.01;
  ErrorShape shape{.scores = std::vector<double>(count + 2), .values = std::vector<double>(count + 2)};
  std::vector<double>& scores = shape.scores;
  std::vector<double>& values = shape.values;
  const double step = count > 1 ? 2 * reach / static_cast<double>(count - 1) : 0;
  for (Index k = 1; k <= count; ++k) {
    scores[k] = step * static_cast<double>((2 * k) - count - 1) / 2;
    values[k] = errors.quantile(math::normal_cdf(scores[k]));
    if (k > 1) values[k] = std::max(values[k], values[k - 1] + (least_slope * step));
  }
  const auto add_tail = [&](Index end, Index side) {
    const auto sign = static_cast<double>(side);
    scores[end + side] = scores[end] + sign;
    values[end + side] =
        values[end] + (sign * std::max(errors.tail_slope(scores[end], values[end], sign), least_slope));
  };
  add_tail(1, -1);
  add_tail(count, 1);
  return centred(std::move(shape));
}

/// Tukey's symmetric z exp(h z² / 2), with the errors' mean size.
inline ErrorShape heavy_tailed_shape(const std::vector<double>& errors, double h) {
  double size = 0;
  for (const double error : errors) size += std::abs(error) / static_cast<double>(errors.size());
  const double scale = size * (1 - h) / (2 * math::normal_density(0.0));
  ErrorShape shape{.scores = {-3, -2, -1.3, -0.6, 0.6, 1.3, 2, 3}, .values = {}};
  shape.values.reserve(shape.scores.size());
  for (const double z : shape.scores) shape.values.push_back(scale * z * std::exp(h * z * z / 2));
  return shape;
}

/// For errors in sigmas, which tell as much as `independent` errors that have nothing to do with each other.
/// The shape has a mean of 0, and not yet a variance of 1. A Gaussian wins unless another is clearly
/// likelier.
inline ErrorShape fit_shape(std::vector<double> errors, double independent) {
  // So many errors lie beyond the outer knots, and as many are needed for each knot.
  constexpr double fewest = 8;
  // Twice Akaike's, since a wrong shape costs more than a Gaussian that is nearly right.
  constexpr double penalty_for_knot = 2;
  ErrorShape best;
  std::sort(errors.begin(), errors.end());
  const std::vector<double> unbiased = without_bias(errors);
  if (independent < 2 * fewest || unbiased.front() >= 0 || unbiased.back() <= 0) return best;

  double highest = -infinity;
  const auto consider = [&](const ErrorShape& shape, double penalty) {
    const Marginal marginal{shape.curve()};
    double sum = 0;
    for (const double error : errors) sum += marginal.standing_of(error).log_likelihood;
    const double merit = (independent * sum / static_cast<double>(errors.size())) - penalty;
    if (merit > highest) std::tie(best, highest) = std::pair(shape, merit);
  };
  consider(ErrorShape(), 0);
  // Most real errors have heavy tails, which a few hundred are too few to show knot by knot.
  if (independent < 1000) {
    for (const double h : {0.06, 0.12, 0.2}) consider(heavy_tailed_shape(unbiased, h), 0.5);
  }
  const CentredErrors weighted(unbiased);
  const double reach = std::min(-normal_quantile(fewest / independent), 3.5);
  for (const Index count : {1, 3, 5, 9, 17, 33}) {
    if (fewest * static_cast<double>(count + 1) > independent) break;
    // Few knots serve best near the middle, where the errors are.
    consider(shape_through(weighted, count, std::min(reach, static_cast<double>(count) / 2)),
             penalty_for_knot * static_cast<double>(count));
  }
  return best;
}

/// Multiplies the distance from the median by `factor` between the quartiles, and not at all beyond the 95%
/// interval.
inline ErrorShape with_narrower_middle(const ErrorShape& shape, double factor) {
  ErrorShape changed = shape;
  for (const double z : {-3.0, -2.0, -0.6, 0.6, 2.0, 3.0}) {
    if (std::ranges::none_of(shape.scores, [&](double score) { return std::abs(score - z) < 0.1; }))
      changed.scores.push_back(z);
  }
  std::ranges::sort(changed.scores);
  const QuantileCurve curve = shape.curve();
  changed.values.resize(changed.scores.size());
  std::ranges::transform(changed.scores, changed.values.begin(), [&](double z) {
    return std::lerp(curve.at(0), curve.at(z),
                     std::lerp(factor, 1, std::clamp((std::abs(z) - 0.6) / 1.4, 0.0, 1.0)));
  });
  return centred(std::move(changed));
}

/// Gives a shape a variance of 1, and returns the deviation that it had.
inline double normalise(ErrorShape& shape) {
  if (shape.is_gaussian()) return 1;
  const double deviation = shape.curve().moments(-infinity, infinity, 0).deviation();
  for (double& value : shape.values) value /= deviation;
  // By Stein's lemma, the covariance with the normal score is the mean slope.
  shape.correlation = 0;
  for (std::size_t k = 0, last = shape.scores.size() - 2; k <= last; ++k) {
    const double below = k == 0 ? 0 : math::normal_cdf(shape.scores[k]);
    const double above = k == last ? 0 : math::normal_cdf(-shape.scores[k + 1]);
    shape.correlation += shape.slope_after(k) * (1 - below - above);
  }
  return deviation;
}

/// Of each value with the next, about 0. It is 0 unless it is more than chance would give.
inline double serial_correlation(const std::vector<double>& values) {
  double squares = 0;
  double products = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    squares += values[i] * values[i];
    if (i > 0) products += values[i] * values[i - 1];
  }
  return products * std::sqrt(static_cast<double>(values.size())) > 3 * squares ? products / squares : 0;
}

/// The share of errors that tell something new, where those that depend on each other come in a row.
inline double independent_share(const std::vector<double>& errors) {
  const double correlation = serial_correlation(errors);
  return (1 - correlation) / (1 + correlation);
}

}  // namespace posta::detail

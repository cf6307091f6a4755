#pragma once

#include <cmath>
#include <iomanip>
#include <numbers>
#include <optional>
#include <ostream>

#include "posta/metrics/calibration.hpp"
#include "posta/metrics/scoring_rules.hpp"
#include "posta/uncertainty/calibration.hpp"

namespace posta {

/// Accuracy and calibration, in the data's units. docs/metrics.md defines each.
struct Metrics {
  double mae = 0;
  double mse = 0;
  double rmse = 0;
  double corr = 0;
  double uce = 0;
  /// Present if `MetricOptions::recalibration` was given.
  std::optional<double> recalibrated_uce{};
  double log_likelihood = 0;
  double ece = 0;
  double rmsce = 0;
  double miscalibration_area = 0;
  double ence = 0;
  double sharpness = 0;
  double crps = 0;
  double check_score = 0;
  double interval_score = 0;
  /// The share of targets inside the central interval of `level`.
  double coverage = 0;
  double level = 0.95;
  Index count = 0;
};

struct MetricOptions {
  double level = 0.95;
  Index uce_bins = 15;
  /// The factor on sigma for `recalibrated_uce`: `sigma_scale` of validation data, never of the test data.
  std::optional<double> recalibration{};
};

/// Gathers metrics batch by batch, with the result of one pass. It keeps 16 bytes a point, up to 350 MB.
class MetricAccumulator {
 public:
  explicit MetricAccumulator(const MetricOptions& options = {}) : options_(options) {
    detail::require_level("metrics", options.level);
    detail::require_within("metrics", "uce_bins", static_cast<double>(options.uce_bins), 1, 1e6);
    detail::require_within("metrics", "recalibration", options.recalibration.value_or(1), 0);
    half_width_ = detail::central_half_width(options.level);
  }

  /// Adds the elements where `mask` is not 0. If one is unusable, throws and adds none.
  void add(const Values& mean, const Values& sigma, const Values& target, const Values& mask = {}) {
    add_gaussians(mean, sigma, target, mask);
  }

  /// The same, but where the prediction has quantiles, they decide the likelihood and every metric of
  /// intervals.
  void add(const Prediction& prediction, const Values& target, const Values& mask = {}) {
    if (prediction.quantiles.defined()) return add_quantiles(prediction, target, mask);
    add_gaussians(prediction.mean, prediction.sigma, target, mask);
  }

  /// The share of targets inside the central intervals of the 100 levels k / 99.
  std::vector<double> coverage_curve() const {
    require_points();
    return intervals_.shares();
  }

  Metrics result() const { return summary(); }

 private:
  POSTA_COMPILED_ONCE void add_gaussians(const Values& mean, const Values& sigma, const Values& target,
                                         const Values& mask) {
    detail::require_usable_points("metrics", mean, sigma, target, mask);
    detail::for_each_point("metrics", mean, sigma, target, mask,
                           [&](double residual, double spread) { add_gaussian(residual, spread); });
  }

  POSTA_COMPILED_ONCE void add_quantiles(const Prediction& prediction, const Values& target,
                                         const Values& mask) {
    const Tensor<double>& quantiles = prediction.quantiles;
    detail::require_usable_points("metrics", prediction.mean, prediction.sigma, target, mask);
    detail::require_quantile_shape("metrics", quantiles, prediction.mean.shape());
    const detail::MaskReader kept("metrics", mask.tensor(), prediction.mean.shape());
    for (Index i = 0; i < prediction.mean.size(); ++i) {
      if (!kept.keeps(i)) continue;
      const auto values = detail::curve_of(quantiles, i, 1).values;
      const bool all_finite = std::isfinite(std::reduce(values.begin(), values.end()));
      if (!all_finite || !std::ranges::is_sorted(values))
        detail::fail<DataError>("metrics: the quantiles of element ", i, " are not finite and in order");
    }
    for (Index i = 0; i < prediction.mean.size(); ++i) {
      if (!kept.keeps(i)) continue;
      const double value = target.tensor().data()[i];
      const auto curve = detail::curve_of(quantiles, i, prediction.sigma.data()[i]);
      add_point(prediction.mean.data()[i] - value, curve.sigma, curve.find(value));
      scores_.add(detail::scores_of_quantiles(curve.values, value));
    }
  }

  POSTA_COMPILED_ONCE Metrics summary() const {
    require_points();
    const auto count = static_cast<double>(sums_.count);
    Metrics metrics{.mae = sums_.mae / count,
                    .mse = sums_.mse / count,
                    .rmse = std::sqrt(sums_.mse / count),
                    .corr = variances_.correlation(),
                    .uce = variances_.uce(options_.uce_bins, 1),
                    .log_likelihood = sums_.log_likelihood / count,
                    .ece = intervals_.mean_absolute_error(),
                    .rmsce = intervals_.root_mean_squared_error(),
                    .miscalibration_area = intervals_.area(),
                    .ence = variances_.ence(),
                    .sharpness = std::sqrt(sums_.sharpness / count),
                    .crps = scores_.crps / count,
                    .check_score = scores_.check / count,
                    .interval_score = scores_.interval / count,
                    .coverage = sums_.coverage / count,
                    .level = options_.level,
                    .count = sums_.count};
    if (options_.recalibration)
      metrics.recalibrated_uce = variances_.uce(options_.uce_bins, *options_.recalibration);
    return metrics;
  }

  void require_points() const {
    if (sums_.count == 0) detail::fail<DataError>("metrics: there are no points to score");
  }

  void add_gaussian(double residual, double sigma) {
    add_point(residual, sigma, {residual / sigma, sigma});
    scores_.add(detail::scores_of_normal(residual / sigma), sigma);
  }

  void add_point(double residual, double sigma, detail::QuantileCurve::Place place) {
    const double z = place.z;
    sums_.mae += std::abs(residual);
    sums_.mse += residual * residual;
    sums_.log_likelihood -= std::log(place.slope) + ((std::log(2 * std::numbers::pi) + (z * z)) / 2);
    sums_.sharpness += sigma * sigma;
    sums_.coverage += std::abs(z) <= half_width_ ? 1 : 0;
    ++sums_.count;
    intervals_.add(z);
    variances_.add(residual, sigma);
  }

  MetricOptions options_;
  double half_width_;
  Metrics sums_;
  detail::ProperScores scores_;
  detail::IntervalCounts intervals_;
  detail::VarianceAgainstError variances_;
};

inline Metrics evaluate(const Values& mean, const Values& sigma, const Values& target,
                        const MetricOptions& options = {}) {
  MetricAccumulator accumulator(options);
  accumulator.add(mean, sigma, target);
  return accumulator.result();
}

inline Metrics evaluate(const Prediction& prediction, const Values& target,
                        const MetricOptions& options = {}) {
  MetricAccumulator accumulator(options);
  accumulator.add(prediction, target);
  return accumulator.result();
}

/// A table, one metric a line.
inline std::ostream& operator<<(std::ostream& stream, const Metrics& metrics) {
  const auto row = [&](const std::string& name, double value) {
    stream << detail::text("  ", std::left, std::setw(18), name, std::right, std::setw(11), std::showpoint,
                           std::setprecision(4), value, '\n');
  };
  stream << "Accuracy\n";
  row("MAE", metrics.mae);
  row("MSE", metrics.mse);
  row("RMSE", metrics.rmse);
  stream << "Uncertainty\n";
  row(detail::text(100 * metrics.level, "% coverage"), metrics.coverage);
  row("log-likelihood", metrics.log_likelihood);
  row("CRPS", metrics.crps);
  row("check score", metrics.check_score);
  row("interval score", metrics.interval_score);
  row("ECE", metrics.ece);
  row("RMSCE", metrics.rmsce);
  row("miscalibrated area", metrics.miscalibration_area);
  row("ENCE", metrics.ence);
  row("UCE", metrics.uce);
  if (metrics.recalibrated_uce) row("recalibrated UCE", *metrics.recalibrated_uce);
  row("sharpness", metrics.sharpness);
  row("correlation", metrics.corr);
  return stream;
}

}  // namespace posta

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
    add_points({mean.tensor(), sigma.tensor()}, target, mask);
  }

  /// The same, with the prediction's own distribution in place of a Gaussian.
  void add(const Prediction& prediction, const Values& target, const Values& mask = {}) {
    add_points(prediction, target, mask);
  }

  /// The share of targets inside the central intervals of the 100 levels k / 99. A target at a point mass
  /// counts at a random one of the levels that the mass spans.
  std::vector<double> coverage_curve() const {
    require_points();
    return intervals_.shares();
  }

  Metrics result() const { return summary(); }

 private:
  POSTA_COMPILED_ONCE void add_points(const Prediction& prediction, const Values& target,
                                      const Values& mask) {
    const detail::Marginals marginals("metrics", prediction);
    // Most of an image's pixels only move and stretch one of a few shapes.
    std::vector<detail::ScoreTable> tables;
    if (!prediction.quantiles.defined() &&
        1000 * std::ssize(prediction.error_shapes) < prediction.mean.size()) {
      for (const auto& shape : prediction.error_shapes) tables.emplace_back(shape->curve().at_each_level());
    }
    marginals.for_each_target(target, mask, [&](const detail::Marginal& marginal, Index i, double value) {
      const double residual = prediction.mean.data()[i] - value;
      const double sigma = prediction.sigma.data()[i];
      add_point(residual, sigma, marginal.standing_of(value));
      if (marginals.are_gaussian()) {
        scores_.add(detail::scores_of_normal(residual / sigma), sigma);
      } else if (!tables.empty() && marginal.is_its_knots_stretched()) {
        scores_.add(tables[i % tables.size()].at(-residual / sigma), sigma);
      } else {
        scores_.add(detail::scores_of_quantiles(marginal.at_each_level(), value));
      }
    });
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

  void add_point(double residual, double sigma, const detail::Standing& standing) {
    sums_.mae += std::abs(residual);
    sums_.mse += residual * residual;
    sums_.log_likelihood += standing.log_likelihood;
    sums_.sharpness += sigma * sigma;
    sums_.coverage += std::abs(standing.nearest()) <= half_width_ ? 1 : 0;
    ++sums_.count;
    intervals_.add(standing.drawn(draws_));
    variances_.add(residual, sigma);
  }

  MetricOptions options_;
  double half_width_;
  Metrics sums_;
  Random draws_;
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

#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "posta/metrics/metrics.hpp"
#include "posta/report/plot.hpp"
#include "posta/tabular/column_effects.hpp"
#include "posta/train/history.hpp"

// The usual pictures of a run and of its predictions.
namespace posta {
namespace detail {

struct PlottedPoint {
  double mean;
  double sigma;
  double target;
  double lower;
  double upper;
  double novelty;
};

/// All the points, or `most` at random.
POSTA_COMPILED_ONCE std::vector<PlottedPoint> plotted_points(const Prediction& prediction,
                                                             const Values& target, double level, Index most) {
  require_usable_points("plot", prediction.mean, prediction.sigma, target);
  const auto [lower, upper] = prediction.interval(level);
  const bool has_novelty = prediction.novelty.defined() && prediction.novelty.shape() == lower.shape();
  std::vector<PlottedPoint> points;
  Random random;
  for (Index i = 0, size = lower.size(); i < size; ++i) {
    // Selection sampling: a point's chance is the number still wanted over the number left.
    const Index still_wanted = most - std::ssize(points);
    if (random.index(size - i) >= still_wanted) continue;
    points.push_back({prediction.mean.data()[i], prediction.sigma.data()[i], target.tensor().data()[i],
                      lower.data()[i], upper.data()[i], has_novelty ? prediction.novelty.data()[i] : 0});
  }
  return points;
}

template <class Row, class Field>
std::vector<double> column_of(const std::vector<Row>& rows, Field Row::* field) {
  std::vector<double> values;
  values.reserve(rows.size());
  for (const Row& row : rows) values.push_back(static_cast<double>(row.*field));
  return values;
}

}  // namespace detail

/// Validation error, NLL and ECE by step, and the temperatures if there were any.
inline std::vector<Plot> learning_curves(const History& history) {
  if (history.epochs.empty()) return {};
  const auto of = [&](auto field) { return detail::column_of(history.epochs, field); };
  const std::vector<double> steps = of(&Epoch::step);
  std::vector plots{
      Plot("Validation error", {"Step"}, {"MAE", true}).line(steps, of(&Epoch::validation_mae)),
      Plot("Validation NLL, with sigma scaled", {"Step"}, {"NLL"}).line(steps, of(&Epoch::validation_nll)),
      Plot("Validation calibration, with sigma unscaled", {"Step"}, {"ECE"})
          .line(steps, of(&Epoch::validation_ece))};
  if (history.epochs.front().t2 > 0 || history.epochs.front().t3 > 0) {
    Plot& temperatures = plots.emplace_back(Plot("Temperatures", {"Step"}, {"Weight in the loss", true}));
    if (of(&Epoch::t2) == of(&Epoch::t3)) {
      temperatures.line(steps, of(&Epoch::t2), "T2 = T3");
    } else {
      temperatures.line(steps, of(&Epoch::t2), "T2").line(steps, of(&Epoch::t3), "T3");
    }
  }
  return plots;
}

/// How often central intervals hold their targets, against how often they claim to.
inline Plot calibration_plot(const Prediction& prediction, const Values& target) {
  MetricAccumulator metrics;
  metrics.add(prediction, target);
  const std::vector<double> held = metrics.coverage_curve();
  std::vector<double> levels(held.size());
  for (std::size_t k = 0; k < levels.size(); ++k)
    levels[k] = static_cast<double>(k) / static_cast<double>(levels.size() - 1);
  return Plot("Calibration", {"Level of the interval"}, {"Share of targets inside"})
      .diagonal()
      .line(levels, held);
}

/// How often the central intervals of `level` hold their targets, in up to 10 groups of equal count by
/// novelty.
inline Plot novelty_plot(const Prediction& prediction, const Values& target, double level = 0.95) {
  if (!prediction.novelty.defined()) detail::fail("novelty_plot: the prediction has no novelty");
  detail::require_same_shape("novelty_plot", "novelty", prediction.novelty.shape(), "mean",
                             prediction.mean.shape());
  auto points = detail::plotted_points(prediction, target, level, 1'000'000);
  std::ranges::sort(points, {}, &detail::PlottedPoint::novelty);
  const Index groups = std::clamp<Index>(std::ssize(points) / 30, 1, 10);
  std::vector<double> novelties(groups);
  std::vector<double> shares(groups);
  for (Index group = 0; group < groups; ++group) {
    const Index begin = group * std::ssize(points) / groups;
    const auto some = std::span(points).subspan(begin, ((group + 1) * std::ssize(points) / groups) - begin);
    for (const auto& point : some) {
      novelties[group] += point.novelty / static_cast<double>(some.size());
      shares[group] += point.lower <= point.target && point.target <= point.upper
                           ? 1 / static_cast<double>(some.size())
                           : 0;
    }
  }
  return Plot("Coverage against novelty", {"Novelty, in groups of equal count"}, {"Share of targets inside"})
      .line(std::array{0.0, 1.0}, std::array{level, level}, detail::text(100 * level, "%, as claimed"))
      .points(novelties, shares, "Found");
}

/// The error against sigma, both as root mean squares, in up to 20 groups of equal count by sigma.
inline Plot error_plot(const Prediction& prediction, const Values& target) {
  auto points = detail::plotted_points(prediction, target, 0.95, 1'000'000);
  std::ranges::sort(points, {}, &detail::PlottedPoint::sigma);
  const Index groups = std::clamp<Index>(std::ssize(points) / 10, 1, 20);
  std::vector<double> sigmas(groups);
  std::vector<double> errors(groups);
  std::vector<double> counts(groups);
  for (Index i = 0; const auto& point : points) {
    const Index group = i++ * groups / std::ssize(points);
    sigmas[group] += point.sigma * point.sigma;
    errors[group] += std::pow(point.mean - point.target, 2);
    counts[group] += 1;
  }
  for (Index group = 0; group < groups; ++group) {
    sigmas[group] = std::sqrt(sigmas[group] / counts[group]);
    errors[group] = std::sqrt(errors[group] / counts[group]);
  }
  return Plot("Error against sigma", {"Sigma, in groups of equal count", true}, {"RMSE", true})
      .diagonal()
      .points(sigmas, errors);
}

/// Up to 100 intervals and their targets, in order of sigma. Each is shown about its mean, so that it is
/// visible however narrow.
inline Plot interval_plot(const Prediction& prediction, const Values& target, double level = 0.95) {
  using Point = detail::PlottedPoint;
  auto points = detail::plotted_points(prediction, target, level, 100);
  std::ranges::sort(points, {}, &Point::sigma);
  for (Point& point : points) {
    for (double* value : {&point.target, &point.lower, &point.upper}) *value -= point.mean;
  }
  std::vector<double> ranks(points.size());
  std::iota(ranks.begin(), ranks.end(), 1);
  const auto of = [&](auto field) { return detail::column_of(points, field); };
  return Plot("Predictions with intervals", {"In order of sigma"}, {"Value less the predicted mean"})
      .intervals(ranks, of(&Point::lower), of(&Point::upper), detail::text(100 * level, "% interval"))
      .points(ranks, of(&Point::target), "Target");
}

/// Up to 500 means and intervals against their targets.
inline Plot parity_plot(const Prediction& prediction, const Values& target, double level = 0.95) {
  using Point = detail::PlottedPoint;
  const auto points = detail::plotted_points(prediction, target, level, 500);
  const auto of = [&](auto field) { return detail::column_of(points, field); };
  return Plot("Predicted against true", {"Target"}, {"Prediction"})
      .diagonal()
      .intervals(of(&Point::target), of(&Point::lower), of(&Point::upper),
                 detail::text(100 * level, "% interval"))
      .points(of(&Point::target), of(&Point::mean), "Mean");
}

inline Plot effect_plot(const ColumnEffect& effect) {
  PlotAxis x{.label = effect.labels.empty() ? effect.column : ""};
  for (std::size_t i = 0; i < effect.labels.size(); ++i)
    x.ticks.emplace_back(effect.values.at(i), effect.labels[i]);
  Plot plot(effect.title(), std::move(x), {effect.target});
  if (effect.is_categorical)
    return plot.intervals(effect.values, effect.lower, effect.upper, "Interval")
        .points(effect.values, effect.mean, "Mean");
  return plot.band(effect.values, effect.lower, effect.upper, "Interval")
      .line(effect.values, effect.mean, "Mean");
}

}  // namespace posta

#pragma once

#include <functional>
#include <posta/posta.hpp>
#include <string>
#include <vector>

#include "scores.hpp"

// A run's report.html.
namespace task {

/// Adds a task's own picture.
using Illustration = std::function<void(posta::Report&)>;

/// Of the saved predictions that any mask keeps, at most 200,000 at random.
inline std::pair<posta::Prediction, posta::Tensor<double>> points_to_plot(const posta::SafeTensors& saved) {
  using posta::Index;
  const auto mask = saved.get<float>(saved.contains("mask") ? "mask" : "sigma");
  Index left = mask.size() - std::ranges::count(mask.values(), 0.0F);
  std::vector<Index> chosen;
  posta::Random random;
  for (Index i = 0; left > 0; ++i) {
    if (mask.data()[i] != 0 && random.index(left--) < 200'000 - std::ssize(chosen)) chosen.push_back(i);
  }
  const auto pick = [&](const std::string& name, const posta::Shape& shape) {
    return index_select(reshape(saved.get<double>(name), shape), 0,
                        posta::Tensor<Index>({std::ssize(chosen)}, chosen));
  };
  posta::Prediction prediction{pick("mean", {-1}), pick("sigma", {-1})};
  if (saved.contains("quantiles")) prediction.quantiles = pick("quantiles", {mask.size(), -1});
  return {prediction, pick("target", {-1})};
}

inline posta::Report page(const std::string& title, const std::string& summary, const posta::History& history,
                          Figures figures, const posta::SafeTensors& predictions,
                          const Illustration& illustrate) {
  for (auto& [name, value] : figures) std::ranges::replace(name, '_', ' ');
  posta::Report report(title);
  report.paragraph(summary).heading("On the test set").figures(figures);
  illustrate(report);
  // An image too large to save leaves nothing to plot.
  if (predictions.contains("sigma") && predictions.get<float>("sigma").size() > 0) {
    const auto [prediction, target] = points_to_plot(predictions);
    if (target.size() > 0)
      report.plot(interval_plot(prediction, target))
          .plot(calibration_plot(prediction, target))
          .plot(error_plot(prediction, target));
  }
  if (!history.epochs.empty()) report.heading("Training");
  for (const posta::Plot& plot : learning_curves(history)) report.plot(plot);
  return report;
}

}  // namespace task

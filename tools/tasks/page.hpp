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

inline posta::Report page(const std::string& title, const std::string& summary, const posta::History& history,
                          Figures figures, const PointSample& sample, const Illustration& illustrate) {
  for (auto& [name, value] : figures) std::ranges::replace(name, '_', ' ');
  posta::Report report(title);
  report.paragraph(summary).heading("On the test set").figures(figures);
  illustrate(report);
  const auto [prediction, target] = sample.points();
  report.plot(interval_plot(prediction, target))
      .plot(calibration_plot(prediction, target))
      .plot(error_plot(prediction, target));
  if (prediction.novelty.defined()) report.plot(novelty_plot(prediction, target));
  if (!history.epochs.empty()) report.heading("Training");
  for (const posta::Plot& plot : learning_curves(history)) report.plot(plot);
  return report;
}

}  // namespace task

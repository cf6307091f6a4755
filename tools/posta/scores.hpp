#pragma once

#include <iomanip>
#include <posta/posta.hpp>
#include <string>
#include <vector>

#include "input.hpp"

// How good one target's predictions are, as text and as a part of a report.
namespace command {

struct Scored {
  std::string name;
  posta::Prediction prediction;
  posta::Tensor<double> truth;
  /// What the model is compared with, if not the truth's own mean.
  posta::Prediction constant{};
};

/// One column of [rows, targets], where its truth is not NaN.
inline Scored target_of(const Scored& all, Index target) {
  std::vector<Index> known;
  for (Index i = target; i < all.truth.size(); i += all.truth.shape(1)) {
    if (!std::isnan(all.truth.data()[i])) known.push_back(i);
  }
  const auto pick = [&](const posta::Prediction& whole) { return posta::detail::elements_of(whole, known); };
  return {all.name, pick(all.prediction), pick({all.truth}).mean, pick(all.constant)};
}

/// By default the targets' own mean and deviation, for every row.
inline posta::Prediction constant_for(const Scored& target) {
  if (target.constant.mean.defined()) return target.constant;
  const posta::Tensor<double>& truth = target.truth;
  const double centre = mean(truth).item();
  const double deviation = std::sqrt(mean(square(truth - centre)).item());
  return {posta::Tensor<double>::full(truth.shape(), centre),
          posta::Tensor<double>::full(truth.shape(), std::max(deviation, 1e-100))};
}

struct Figure {
  std::string key;
  std::string title;
  double value;
};

/// The first four are the main ones.
inline std::vector<Figure> figures_of(const posta::Prediction& prediction, const posta::Tensor<double>& truth,
                                      double level) {
  const posta::Metrics metrics = posta::evaluate(prediction, truth, {.level = level});
  return {{"rmse", "RMSE", metrics.rmse},
          {"mae", "MAE", metrics.mae},
          {"nll", "NLL", -metrics.log_likelihood},
          {"coverage", text(100 * level, "% coverage"), metrics.coverage},
          {"sharpness", "sharpness", metrics.sharpness},
          {"crps", "CRPS", metrics.crps},
          {"check_score", "check score", metrics.check_score},
          {"interval_score", "interval score", metrics.interval_score},
          {"ece", "ECE", metrics.ece},
          {"rmsce", "RMSCE", metrics.rmsce},
          {"miscalibration_area", "miscalibration area", metrics.miscalibration_area},
          {"uce", "UCE", metrics.uce},
          {"ence", "ENCE", metrics.ence},
          {"ause", "AUSE", ause(prediction, truth)},
          {"corr", "sigma's correlation", metrics.corr}};
}

/// The first `count` figures, beside a constant predictor's.
inline std::string comparison(const Scored& target, double level, std::size_t count) {
  const auto line = [](const std::string& title, const auto& own, const auto& constant) {
    return text("  ", std::left, std::setw(20), title, std::right, std::setprecision(6), std::setw(14), own,
                std::setw(14), constant, '\n');
  };
  const auto own = figures_of(target.prediction, target.truth, level);
  const auto constant = figures_of(constant_for(target), target.truth, level);
  std::string lines = line("", "model", "constant");
  for (std::size_t i = 0; i < std::min(count, own.size()); ++i)
    lines += line(own[i].title, own[i].value, constant[i].value);
  return lines;
}

inline std::string in_plain_words(const Scored& target, double level) {
  const posta::Metrics own = posta::evaluate(target.prediction, target.truth, {.level = level});
  return text("It is off by ", own.mae, " on average, and one guess for all rows by ",
              posta::evaluate(constant_for(target), target.truth).mae, ". Its ", 100 * level,
              "% intervals held ", std::round(1000 * own.coverage) / 10, "% of the rows.");
}

inline void illustrate(posta::Report& report, const Scored& target, double level) {
  std::vector<std::pair<std::string, double>> listed;
  for (const Figure& figure : figures_of(target.prediction, target.truth, level))
    listed.emplace_back(figure.title, figure.value);
  const posta::Metrics constant = posta::evaluate(constant_for(target), target.truth);
  listed.emplace_back("a constant predictor's RMSE", constant.rmse);
  listed.emplace_back("a constant predictor's NLL", -constant.log_likelihood);
  report.heading(target.name)
      .paragraph(in_plain_words(target, level))
      .figures(listed)
      .plot(parity_plot(target.prediction, target.truth, level))
      .plot(interval_plot(target.prediction, target.truth, level))
      .plot(calibration_plot(target.prediction, target.truth))
      .plot(error_plot(target.prediction, target.truth));
  if (target.prediction.novelty.defined()) report.plot(novelty_plot(target.prediction, target.truth, level));
}

inline cli::Reader read_level(std::optional<double>& level) {
  return [&level](const std::string& value) {
    level = posta::detail::parse_number<double>(value);
    const bool is_share = level && *level > 0 && *level < 1;
    if (!is_share) throw cli::UsageError("a share between 0 and 1, such as 0.9");
  };
}

}  // namespace command

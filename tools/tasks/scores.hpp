#pragma once

#include <cmath>
#include <numbers>
#include <optional>
#include <posta/posta.hpp>
#include <string>
#include <utility>
#include <vector>

// A test set's metrics and predictions, gathered part by part in bounded memory.
namespace task {

using Figures = std::vector<std::pair<std::string, double>>;

/// The metrics with sigma as the model gives it, and as it was before scaling.
class Tally {
 public:
  Tally(double sigma_scale, double recalibration)
      : sigma_scale_(sigma_scale), scaled_({.recalibration = recalibration}) {}

  void add(const posta::Prediction& prediction, const posta::Tensor<double>& target,
           const posta::Tensor<double>& mask = {}) {
    scaled_.add(prediction, target, mask);
    posta::Prediction raw{prediction.mean, prediction.sigma / sigma_scale_};
    if (prediction.quantiles.defined()) {
      const auto centre = reshape(prediction.mean, prediction.mean.shape() + posta::Shape{1});
      raw.quantiles = centre + ((prediction.quantiles - centre) / sigma_scale_);
    }
    raw_.add(raw, target, mask);
  }

  /// Prints the table, and returns the same under the keys of metrics.json.
  Figures print(std::ostream& stream) const {
    const posta::Metrics metrics = scaled_.result();
    const posta::Metrics raw = raw_.result();
    const double constant_sigma = -(1 + std::log(2 * std::numbers::pi * metrics.mse)) / 2;
    stream << metrics
           << posta::detail::text(std::setprecision(4), "\nOf ", metrics.count,
                                  " values. The best constant sigma has a log-likelihood of ", constant_sigma,
                                  ".\n");
    if (sigma_scale_ != 1) {
      stream << posta::detail::text(std::setprecision(3), "Sigma was scaled by ", sigma_scale_,
                                    " on validation data; before that, coverage was ", raw.coverage, ".\n");
    }
    return {{"mae", metrics.mae},
            {"mse", metrics.mse},
            {"rmse", metrics.rmse},
            {"corr", metrics.corr},
            {"uce", metrics.uce},
            {"recalibrated_uce", metrics.recalibrated_uce.value_or(metrics.uce)},
            {"log_likelihood", metrics.log_likelihood},
            {"constant_sigma_log_likelihood", constant_sigma},
            {"ece", metrics.ece},
            {"sharpness", metrics.sharpness},
            {"crps", metrics.crps},
            {"check_score", metrics.check_score},
            {"interval_score", metrics.interval_score},
            {"rmsce", metrics.rmsce},
            {"miscalibration_area", metrics.miscalibration_area},
            {"ence", metrics.ence},
            {"coverage95", metrics.coverage},
            {"coverage95_raw", raw.coverage},
            {"uce_raw", raw.uce}};
  }

 private:
  double sigma_scale_;
  posta::MetricAccumulator scaled_;
  posta::MetricAccumulator raw_;
};

/// The factor that validation data asks for on top of the model's own. A loaded model has no history.
template <class T>
double recalibration_of(const posta::Model<T>& model) {
  const posta::History& history = model.history();
  return history.epochs.empty() ? 1 : history.result.sigma_scale / model.sigma_scale();
}

}  // namespace task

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

/// Up to 200,000 of the elements that masks keep, at random.
class PointSample {
 public:
  void add(const posta::Prediction& prediction, const posta::Tensor<double>& target,
           const posta::Tensor<double>& mask) {
    const posta::Tensor<double> kept = mask.defined() ? broadcast_to(mask, target.shape()) : mask;
    const auto is_kept = [&](posta::Index i) { return !kept.defined() || kept.data()[i] != 0; };
    for (posta::Index i = 0; i < target.size(); ++i) seen_ += is_kept(i) ? 1 : 0;
    for (; seen_ * chance_ > 200'000; chance_ /= 2) {
      for (auto& [some, targets] : parts_)
        std::tie(some, targets) = pick(some, targets, 0.5, [](posta::Index /*i*/) { return true; });
    }
    parts_.push_back(pick(prediction, target, chance_, is_kept));
  }

  std::pair<posta::Prediction, posta::Tensor<double>> points() const {
    std::vector<posta::Prediction> predictions;
    std::vector<posta::Tensor<double>> targets;
    for (const auto& [prediction, target] : parts_) {
      predictions.push_back(prediction);
      targets.push_back(target);
    }
    return {posta::detail::joined(predictions), concat(targets, 0)};
  }

 private:
  using Part = std::pair<posta::Prediction, posta::Tensor<double>>;

  Part pick(const posta::Prediction& prediction, const posta::Tensor<double>& target, double chance,
            const auto& is_kept) {
    std::vector<posta::Index> chosen;
    for (posta::Index i = 0; i < target.size(); ++i) {
      if (is_kept(i) && random_.uniform() < chance) chosen.push_back(i);
    }
    return {posta::detail::elements_of(prediction, chosen),
            posta::detail::elements_of({target}, chosen).mean};
  }

  std::vector<Part> parts_;
  double seen_ = 0;
  double chance_ = 1;
  posta::Random random_;
};

/// The metrics of the model's distribution, and of a Gaussian with sigma divided by its scale.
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
    sample_.add(prediction, target, mask);
  }

  const PointSample& sample() const { return sample_; }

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
                                    " on validation data; without that, a Gaussian's coverage is ",
                                    raw.coverage, ".\n");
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
  PointSample sample_;
};

/// The factor that validation data asks for on top of the model's own. A loaded model has no history.
template <class T>
double recalibration_of(const posta::Model<T>& model) {
  const posta::History& history = model.history();
  return history.epochs.empty() ? 1 : history.result.sigma_scale / model.sigma_scale();
}

}  // namespace task

#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "posta/uncertainty/novelty.hpp"
#include "posta/uncertainty/output_calibration.hpp"
#include "posta/uncertainty/prediction.hpp"

namespace posta::detail {

/// All that a model learnt from its held-out rows, besides one factor on sigma.
struct Calibration {
  /// One for each channel of the targets.
  std::vector<OutputCalibration> outputs{};
  Novelty novelty{};

  /// How many numbers of a `Placing` each element needs.
  Index parameter_count() const {
    Index count = 0;
    for (const OutputCalibration& output : outputs) {
      if (output.shape.is_bounded()) return Placing::count;
      if (!output.shape.is_gaussian()) count = 1;
    }
    return count;
  }
};

/// Passes a quantile method's own quantiles through the output's shape, and spreads them to the new sigma.
/// Returns their deviation.
inline double calibrate_quantiles(std::span<double> quantiles, const OutputCalibration& output, double mean,
                                  double raw_sigma, double own_sigma, double added) {
  const Scratch<double> raw(quantiles.begin(), quantiles.end());
  const QuantileCurve before{normal_quantiles(), raw, raw_sigma, raw_sigma};
  const double sigma = std::hypot(own_sigma, added);
  if (output.shape.is_gaussian() && added == 0) {
    for (double& value : quantiles) value = std::lerp(mean, value, own_sigma / raw_sigma);
    return sigma;
  }
  const auto scores = output.shape.curve().at_each_level();
  for (Index k = 0; k < quantile_count; ++k) {
    const double own = (before.at(scores[k]) - mean) * own_sigma / raw_sigma;
    quantiles[k] = mean + ((own + (added * normal_quantiles()[k])) * sigma / (own_sigma + added));
  }
  return QuantileCurve{normal_quantiles(), quantiles, sigma, sigma}
      .moments(-infinity, infinity, mean)
      .deviation();
}

/// In place, with so many `parameters` for each element.
inline void calibrate_element(const Prediction& prediction, Index i, const OutputCalibration& output,
                              const Reach& reach, Index parameters) {
  double& mean = prediction.mean.data()[i];
  double& raw_sigma = prediction.sigma.data()[i];
  double* const epistemic =
      prediction.epistemic_sigma.defined() ? prediction.epistemic_sigma.data() + i : nullptr;
  const double sigma = output.corrected_sigma(raw_sigma, epistemic != nullptr ? *epistemic : 0);
  const double added = output.added_sigma(sigma, reach);
  Calibrated result = output(mean, sigma, reach);
  if (prediction.quantiles.defined()) {
    result.mean = std::clamp(mean, result.placing.lower, result.placing.upper);
    result.sigma =
        calibrate_quantiles(prediction.quantiles.values().subspan(i * quantile_count, quantile_count), output,
                            mean, raw_sigma, output.scale * sigma, added);
  }
  if (epistemic != nullptr) {
    const double own = output.scale * *epistemic;
    *epistemic = std::min(added == 0 ? own : std::hypot(own, added), result.sigma);
  }
  mean = result.mean;
  raw_sigma = result.sigma;
  if (parameters == 1) prediction.parameters.data()[i] = result.placing.growth;
  if (parameters > 1) result.relative().write(prediction.parameters.data() + (i * parameters));
}

/// All that `calibrate_element` does without bounds or novelty, many times as fast.
inline void scale_sigmas(const std::vector<OutputCalibration>& outputs, const Prediction& prediction) {
  if (prediction.parameters.defined()) prediction.parameters.fill(0);
  const std::span<double> sigmas = prediction.sigma.values();
  for (std::size_t channel = 0; channel < outputs.size(); ++channel) {
    const OutputCalibration& output = outputs[channel];
    for (std::size_t i = channel; i < sigmas.size(); i += outputs.size())
      sigmas[i] = output.scale * output.corrected_sigma(sigmas[i], 0);
  }
}

/// Calibrates a method's prediction, whose tensors it overwrites. Each of `separations`, if there are any,
/// serves an equal run of elements. Predictions that are to be joined must have as many parameters.
inline Prediction calibrated(const std::shared_ptr<const Calibration>& calibration, Prediction prediction,
                             std::span<const Separation> separations, Index fewest_parameters = 0) {
  const auto& [outputs, novelty] = *calibration;
  const Shape& shape = prediction.mean.shape();
  const Index parameters = std::max(calibration->parameter_count(), fewest_parameters);
  if (parameters > 0) {
    prediction.parameters = Tensor<double>::empty(shape + Shape{parameters});
    for (const OutputCalibration& output : outputs)
      prediction.error_shapes.emplace_back(calibration, &output.shape);
  }
  if (novelty.is_on()) {
    prediction.novelty = Tensor<double>::empty(shape);
    if (!prediction.epistemic_sigma.defined()) prediction.epistemic_sigma = Tensor<double>::zeros(shape);
  }

  if (parameters < 2 && !prediction.epistemic_sigma.defined() && !prediction.quantiles.defined()) {
    scale_sigmas(outputs, prediction);
    return prediction;
  }

  const Index channels = std::ssize(outputs);
  const Index places = separations.empty() ? shape.size() / channels : std::ssize(separations);
  parallel_for(places, 16'384, [&](Index begin, Index end) {
    const Index run = shape.size() / places;
    for (Index place = begin; place < end; ++place) {
      const Reach reach = novelty.is_on() ? separations[place].reach(novelty.onset) : Reach();
      if (novelty.is_on())
        std::fill_n(prediction.novelty.data() + (place * run), run, novelty.share_nearer(separations[place]));
      for (Index i = place * run; i < (place + 1) * run;) {
        for (const OutputCalibration& output : outputs)
          calibrate_element(prediction, i++, output, reach, parameters);
      }
    }
  });
  return prediction;
}

}  // namespace posta::detail

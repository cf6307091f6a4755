#pragma once

#include <cmath>
#include <vector>

#include "posta/ops/reduce.hpp"
#include "posta/train/fitted.hpp"

namespace posta {

/// How one output of each sample changes with that sample's inputs. Both have the inputs' shape.
struct PredictionGradients {
  Tensor<double> mean;
  Tensor<double> sigma;
};

namespace detail {

/// Of the method's mean or sigma, times `factor`, in the data's units.
template <class T>
void differentiate(const Fitted<T>& model, const Tensor<double>& rows, Tensor<T> Gaussian<T>::* part,
                   Index output, double factor, const Tensor<double>& result) {
  const RecordingScope record_gradients(true);
  const Tensor<T> x = model.input.template standardize<T>(rows, {}, model.input_device()).set_requires_grad();
  const Tensor<T> y = model.learner->predict(x, Effort::full).*part;
  const Index outputs = axes_of(y.shape(), 1).size();
  if (const Index known = model.values ? model.values->shape.size() : outputs; output < 0 || output >= known)
    fail<ShapeError>("input_gradients: no output ", output, " among ", known);
  // Rows are independent when predicting, so one pass over their sum serves them all.
  const Tensor<T> total = sum(slice(reshape(y, {rows.shape(0), outputs}), 1, output, output + 1));
  const Values slopes(total.requires_grad() ? grad(total, {x}).front() : Tensor<T>::zeros(x.shape()));

  const Scaler& target = model.target.scaler;
  const double output_unit = factor * target.scale[output % target.channels()];
  for_each_kept(rows.shape(), {}, [&](Index i, Index channel) {
    result.data()[i] = slopes.tensor().data()[i] * output_unit / model.input.scaler.scale[channel];
  });
}

/// The slopes of a calibrated mean and sigma, by a central difference.
inline std::array<double, 2> slopes_of(FunctionRef<Calibrated(double change)> changed, double step) {
  const Calibrated above = changed(step);
  const Calibrated below = changed(-step);
  return {(above.mean - below.mean) / (2 * step), (above.sigma - below.sigma) / (2 * step)};
}

/// Takes the method's gradients through the calibration. The distance of a series, an image or a molecule
/// from the data is held fixed.
template <class T>
void chain_calibration(const Fitted<T>& model, const Tensor<double>& rows, Index output,
                       const PredictionGradients& gradients) {
  const Novelty& novelty = model.calibration->novelty;
  const OutputCalibration& calibrate = model.calibration->outputs[output % model.target.scaler.channels()];
  const Prediction raw = model.predict(rows, model.sigma_scale);
  const Scratch<Separation> separations = model.separations(novelty.summary, rows, raw.mean.shape());
  const bool moves = novelty.is_on() && novelty.summary.features == Features::inputs;
  const Tensor<float> features = moves ? model.features(Features::inputs, rows) : Tensor<float>();
  for (Index row = 0, count = rows.shape(0); row < count; ++row) {
    const Index element = (row * (raw.mean.size() / count)) + output;
    const double mean = raw.mean.data()[element];
    const double sigma = raw.sigma.data()[element];
    const Reach reach =
        novelty.is_on()
            ? separations[element * std::ssize(separations) / raw.mean.size()].reach(novelty.onset)
            : Reach();
    const double step = (1e-5 * sigma) + (1e-10 * std::abs(mean));
    const auto by_mean =
        slopes_of([&](double change) { return calibrate(mean + change, sigma, reach); }, step);
    const auto by_sigma = slopes_of([&](double change) { return calibrate(mean, sigma + change, reach); },
                                    std::min(step, sigma / 2));
    for (Index input = 0, inputs = rows.size() / count; input < inputs; ++input) {
      const Index i = (row * inputs) + input;
      std::array<double, 2> by_distance{};
      if (moves && reach.length() > 0) {
        const float value = features.data()[i];
        const double unit = model.input.scaler.scale[input];
        const auto moved = [&](double change) {
          features.data()[i] = static_cast<float>(value + (change / unit));
          const Separation separation = novelty.summary.measure(features.data() + (row * inputs));
          features.data()[i] = value;
          return calibrate(mean, sigma, separation.reach(novelty.onset));
        };
        by_distance =
            slopes_of(moved, 1e-3 * unit * (std::abs(value) + (1 / novelty.summary.weights(1, input))));
      }
      const double of_mean = gradients.mean.data()[i];
      const double of_sigma = gradients.sigma.data()[i];
      gradients.mean.data()[i] = (by_mean[0] * of_mean) + (by_sigma[0] * of_sigma) + by_distance[0];
      gradients.sigma.data()[i] = (by_mean[1] * of_mean) + (by_sigma[1] * of_sigma) + by_distance[1];
    }
  }
}

}  // namespace detail
}  // namespace posta

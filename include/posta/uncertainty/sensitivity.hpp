#pragma once

#include <cmath>
#include <vector>

#include "posta/core/function_ref.hpp"
#include "posta/uncertainty/novelty.hpp"

// What a network's mean does between its training rows. Differences need only predictions, so they serve
// every method.
namespace posta::detail {

/// From standardised inputs [rows, inputs] to standardised means [rows, ...].
using MeanFunction = FunctionRef<Tensor<float>(const Tensor<float>&)>;

/// Beyond this, a prediction for each input would take too long, and all inputs count alike.
inline constexpr Index most_probed_inputs = 512;
inline constexpr float probe_step = 0.02F;

/// The mean of g gᵀ over rows and outputs, for the gradient g in `units` of each input.
inline std::vector<double> sensitivity_metric(MeanFunction mean_of, const Tensor<float>& rows,
                                              const std::vector<double>& units) {
  const Index inputs = rows.shape(1);
  const Tensor<float> means = mean_of(rows);
  const Index outputs = means.size() / rows.shape(0);
  const Index count = std::min<Index>(means.size(), 1024);
  std::vector<double> slopes;
  for (Index input = 0; input < inputs; ++input) {
    const Tensor<float> moved = rows.clone();
    std::vector<float> steps;
    for (Index i = input; i < moved.size(); i += inputs) {
      // Towards another row, so as to stay among the values that the network has seen.
      const float other = rows.data()[(i + inputs) % rows.size()];
      steps.push_back(std::copysign(probe_step, other - moved.data()[i]));
      moved.data()[i] += steps.back() * static_cast<float>(units[input]);
    }
    const Tensor<float> changed = mean_of(moved);
    for (Index k = 0; k < count; ++k) {
      const Index i = count < means.size() ? static_cast<Index>(random_bits(0, k) % means.size()) : k;
      slopes.push_back((changed.data()[i] - means.data()[i]) / steps[i / outputs]);
    }
  }
  std::vector<double> metric(inputs * inputs);
  for (Index a = 0; a < inputs; ++a) {
    for (Index b = 0; b <= a; ++b) {
      double sum = 0;
      for (Index k = 0; k < count; ++k) sum += slopes[(a * count) + k] * slopes[(b * count) + k];
      metric[(a * inputs) + b] = metric[(b * inputs) + a] = sum;
    }
  }
  return metric;
}

/// For each channel, how far the mean at one row is from its tangent at another, as a root mean square. A
/// function that bends so much within the data may bend as much beyond it.
inline std::vector<double> tangent_errors(MeanFunction mean_of, const Tensor<float>& rows) {
  const Tensor<float> others = rows.clone();
  std::rotate(others.data(), others.data() + rows.shape(1), others.data() + others.size());
  const Tensor<float> nudged = rows.clone();
  for (Index i = 0; i < rows.size(); ++i)
    nudged.data()[i] += probe_step * (others.data()[i] - rows.data()[i]);
  const Tensor<float> here = mean_of(rows);
  const Tensor<float> near = mean_of(nudged);
  const Tensor<float> there = mean_of(others);
  const Index channels = here.shape(-1);
  std::vector<double> errors(channels);
  for (Index i = 0; i < here.size(); ++i) {
    const double start = here.data()[i];
    errors[i % channels] += std::pow(there.data()[i] - start - ((near.data()[i] - start) / probe_step), 2);
  }
  for (double& error : errors)
    error = std::sqrt(error * static_cast<double>(channels) / static_cast<double>(here.size()));
  return errors;
}

/// Sets a summary's metric for inputs of the given units. `sensitivity` may be empty.
inline void set_input_metric(DataSummary& summary, std::vector<double> sensitivity,
                             const std::vector<double>& units) {
  const Index inputs = std::ssize(units);
  // An input that the network ignores within the data may still matter beyond it.
  if (!sensitivity.empty()) add_ridge(sensitivity, inputs, 0.01);
  summary.projection = sensitivity.empty() ? plain_projection(inputs) : root_of(sensitivity, inputs);
  summary.weights = Tensor<float>::empty({2, inputs});
  const Index axes = summary.projection.shape(1);
  for (Index input = 0; input < inputs; ++input) {
    const auto unit = static_cast<float>(units[input]);
    for (Index axis = 0; axis < axes; ++axis) summary.projection.data()[(input * axes) + axis] /= unit;
    summary.weights.data()[input] =
        static_cast<float>(sensitivity.empty() ? 1 : std::sqrt(sensitivity[input * (inputs + 1)])) / unit;
    summary.weights.data()[inputs + input] = 1 / unit;
  }
}

}  // namespace posta::detail

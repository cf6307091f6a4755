#pragma once

#include <exception>
#include <vector>

#include "posta/train/data_sample.hpp"
#include "posta/train/fitted.hpp"
#include "posta/uncertainty/sensitivity.hpp"

// Summarises a trained model's training data.
namespace posta::detail {

inline constexpr Index most_summarised_rows = 8192;
/// More would make the intervals of most simulators needlessly wide, and less those of some too narrow.
inline constexpr double share_of_tangent_error = 0.5;

/// [rows, features] of the batches' rows, or of their pixels' patches, in random order.
template <class T>
Tensor<float> feature_rows(const Fitted<T>& model, Features kind, const std::vector<Batch>& batches) {
  std::vector<float> values;
  Index width = 1;
  for (const Batch& batch : batches) {
    const Tensor<float> features = model.features(kind, batch.inputs);
    if (kind != Features::patches) {
      if (features.rank() != 2 || features.shape(0) != batch.inputs.shape(0) ||
          (!values.empty() && features.shape(1) != width))
        fail<ShapeError>("novelty_features: ", features.shape(),
                         " is not [rows, features], with as many for each row");
      width = features.shape(1);
      values.insert(values.end(), features.data(), features.data() + features.size());
      continue;
    }
    const Planes planes(features.shape());
    width = planes.patch_size();
    for (const Index pixel :
         spread_over(planes.pixels, ceil_div(most_summarised_rows, std::ssize(batches)))) {
      values.resize(values.size() + width);
      planes.read_patch(features.data(), pixel, &values[values.size() - width]);
    }
  }
  auto rows = Tensor<float>::empty({std::ssize(values) / width, width});
  for (float* next = rows.data(); const Index row : Random().permutation(rows.shape(0)))
    next = std::copy_n(&values[row * width], width, next);
  return rows;
}

/// Whether `probe` ran. A user's network may refuse inputs that are not in the data, and must still train.
inline bool try_probe(FunctionRef<void()> probe) {
  try {
    probe();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

/// Each column's deviation, or 1 if it is constant.
inline std::vector<double> deviations_of(const Tensor<float>& rows) {
  ScalerFitter columns;
  columns.add(rows.to<double>());
  return columns.scaler().scale;
}

/// Gives the calibration a summary of the training `batches` and, where the network shows it, each output's
/// growth. `is_standardized` says whether the network's inputs already have units that suit them.
template <class T>
void summarise(Calibration& calibration, const Fitted<T>& model, const std::vector<Batch>& batches,
               bool is_standardized) {
  DataSummary summary{.features = Features::network};
  if (!model.features(Features::network, batches.front().inputs).defined())
    summary.features = model.input.shape.rank() > 1 ? Features::patches : Features::inputs;
  const Tensor<float> rows = feature_rows(model, summary.features, batches);
  if (summary.features == Features::inputs) {
    const std::vector<double> units = is_standardized ? std::vector(rows.shape(1), 1.0) : deviations_of(rows);
    const auto first = [&](Index count) { return view_rows(rows, 0, std::min(count, rows.shape(0))); };
    const auto mean_of = [&](const Tensor<float>& inputs) { return model.standardized_means(inputs); };
    std::vector<double> sensitivity;
    try_probe([&] {
      const std::vector<double> errors = tangent_errors(mean_of, first(512));
      for (std::size_t i = 0; i < errors.size(); ++i)
        calibration.outputs[i].growth = share_of_tangent_error * errors[i] * model.target.scaler.scale[i];
      if (rows.shape(1) <= most_probed_inputs)
        sensitivity = sensitivity_metric(mean_of, first(rows.shape(1) > 64 ? 64 : 256), units);
    });
    set_input_metric(summary, std::move(sensitivity), units);
  } else {
    summary.projection = whitening_projection(rows);
  }
  summary.set_unit(rows);
  calibration.novelty.summary = summary.of(rows);
}

}  // namespace posta::detail

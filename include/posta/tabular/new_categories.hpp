#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "posta/tabular/feature.hpp"
#include "posta/train/fitted.hpp"

// A new category sets none of its column's inputs, and so seems to lie amid the training rows. It is instead
// taken to be so far from them that sigma grows by as much as the known categories differ.
namespace posta::detail {

/// The distance at which sigma grows by as much as a known category's mean differs from a new one's, for the
/// target that needs most.
template <class T>
double distance_of_spread(const Fitted<T>& model, const std::vector<Feature>& features,
                          const Tensor<double>& sample, Index feature) {
  const Tensor<double> cells = sample.clone();
  std::vector<Index> rows(cells.shape(0));
  std::iota(rows.begin(), rows.end(), 0);
  const auto predict_with = [&](double category) {
    for (const Index row : rows) cells(row, feature) = category;
    return model.predict(expand_rows(features, cells, rows), model.sigma_scale);
  };
  const Prediction of_new = predict_with(no_value);
  const Index count = std::ssize(features[feature].categories);
  const std::vector<OutputCalibration>& outputs = model.calibration->outputs;
  std::vector<double> squares(outputs.size());
  for (Index category = 0; category < count; ++category) {
    const Tensor<double> known = predict_with(static_cast<double>(category)).mean;
    for (Index i = 0; i < known.size(); ++i) {
      const OutputCalibration& output = outputs[i % outputs.size()];
      const double epistemic = of_new.epistemic_sigma.defined() ? of_new.epistemic_sigma.data()[i] : 0;
      const double growth =
          output.added_sigma(output.corrected_sigma(of_new.sigma.data()[i], epistemic), {.excess = 1});
      if (growth > 0)
        squares[i % outputs.size()] += std::pow((known.data()[i] - of_new.mean.data()[i]) / growth, 2);
    }
  }
  return std::sqrt(std::ranges::max(squares) / static_cast<double>(count * cells.shape(0)));
}

/// Sets `distance_if_new`. Categories that are given by their effects need none, as their familiarity is an
/// input.
template <class T>
void place_new_categories(const Fitted<T>& model, std::vector<Feature>& features, const Tensor<double>& cells,
                          const std::vector<Index>& rows) {
  const Index count = std::clamp<Index>(4000 / width_of(features), 1, std::min<Index>(std::ssize(rows), 32));
  const auto sample = gather_from(cells, 0, Tensor<Index>({count}, std::span(rows).first(count)));
  for (Index i = 0; i < std::ssize(features); ++i) {
    if (features[i].kind != Feature::Kind::category || features[i].has_effects) continue;
    const double distance = std::max(distance_of_spread(model, features, sample, i), 1e-9);
    // Few categories show their spread only roughly. This widens it about as Student's t would.
    const auto known = static_cast<double>(features[i].categories.size());
    features[i].distance_if_new = distance * std::sqrt((known + 1) / (known - 1)) * known / (known - 1);
  }
}

/// For each of `rows`; 0 if all its categories are known.
inline std::vector<double> distances_of_new_categories(const std::vector<Feature>& features,
                                                       const Tensor<double>& cells,
                                                       std::span<const Index> rows) {
  std::vector<double> distances(rows.size());
  for (std::size_t i = 0; i < features.size(); ++i) {
    for (std::size_t k = 0; k < rows.size() && features[i].distance_if_new > 0; ++k) {
      if (std::isnan(cells.data()[(rows[k] * features.size()) + i]))
        distances[k] = std::hypot(distances[k], features[i].distance_if_new);
    }
  }
  return distances;
}

}  // namespace posta::detail

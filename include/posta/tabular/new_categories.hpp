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

/// For each target, the root mean square by which a known category's mean differs from a new one's.
template <class T>
std::vector<double> spread_of_categories(const Fitted<T>& model, const std::vector<Feature>& features,
                                         const Tensor<double>& sample, Index feature) {
  const Tensor<double> cells = sample.clone();
  std::vector<Index> rows(cells.shape(0));
  std::iota(rows.begin(), rows.end(), 0);
  const auto means_with = [&](double category) {
    for (const Index row : rows) cells(row, feature) = category;
    return model.predict(expand_rows(features, cells, rows), 1).mean;
  };
  const Tensor<double> of_new = means_with(no_value);
  const Index count = std::ssize(features[feature].categories);
  std::vector<double> spreads(of_new.shape(1));
  for (Index category = 0; category < count; ++category) {
    const Tensor<double> known = means_with(static_cast<double>(category));
    for (Index i = 0; i < known.size(); ++i)
      spreads[i % spreads.size()] += std::pow(known.data()[i] - of_new.data()[i], 2);
  }
  for (double& spread : spreads) spread = std::sqrt(spread / static_cast<double>(count * cells.shape(0)));
  return spreads;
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
    double distance = 1e-9;
    for (Index target = 0; const double spread : spread_of_categories(model, features, sample, i)) {
      const double growth = model.calibration->outputs[target++].growth;
      if (growth > 0) distance = std::max(distance, spread / growth);
    }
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

#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "posta/core/random.hpp"
#include "posta/tensor/tensor.hpp"
#include "posta/uncertainty/cholesky.hpp"

// Linear maps [features, axes] to the few axes in which distance from the training data is measured.
namespace posta::detail {

inline constexpr Index most_axes = 24;

using ProjectedPoint = std::array<float, most_axes>;

/// Further out, a distance's square would overflow.
inline float within_reach(float feature) { return std::clamp(feature, -1e12F, 1e12F); }

inline ProjectedPoint project(const Tensor<float>& projection, const float* features) {
  ProjectedPoint point{};
  const Index axes = projection.shape(1);
  const float* weight = projection.data();
  for (Index feature = 0, count = projection.shape(0); feature < count; ++feature) {
    const float value = within_reach(features[feature]);
    for (Index axis = 0; axis < axes; ++axis) point[axis] += value * *weight++;
  }
  return point;
}

/// [rows, axes] from [rows, features].
inline Tensor<float> project(const Tensor<float>& projection, const Tensor<float>& rows) {
  const Index axes = projection.shape(1);
  auto points = Tensor<float>::empty({rows.shape(0), axes});
  for (Index row = 0; row < rows.shape(0); ++row)
    std::copy_n(project(projection, rows.data() + (row * rows.shape(1))).begin(), axes,
                points.data() + (row * axes));
  return points;
}

/// The lower triangle of the covariance of points [rows, axes].
inline std::vector<double> covariance_of(const Tensor<float>& points) {
  const Index axes = points.shape(1);
  const auto count = static_cast<double>(points.shape(0));
  std::vector<double> means(axes);
  for (Index i = 0; i < points.size(); ++i) means[i % axes] += points.data()[i] / count;
  std::vector<double> covariance(axes * axes);
  for (const float* point = points.data(); point < points.data() + points.size(); point += axes) {
    for (Index a = 0; a < axes; ++a) {
      for (Index b = 0; b <= a; ++b)
        covariance[(a * axes) + b] += (point[a] - means[a]) * (point[b] - means[b]) / count;
    }
  }
  return covariance;
}

inline double trace_of(const std::vector<double>& matrix, Index size) {
  double trace = 0;
  for (Index k = 0; k < size; ++k) trace += matrix[k * (size + 1)];
  return trace;
}

/// Adds a share of the diagonal's mean to it, or makes a matrix of zeros the identity.
inline void add_ridge(std::vector<double>& matrix, Index size, double share) {
  const double trace = trace_of(matrix, size);
  for (Index k = 0; k < size; ++k)
    matrix[k * (size + 1)] += trace > 1e-20 ? share * trace / static_cast<double>(size) : 1;
}

/// Keeps all the features if they are few, and otherwise mixes them at random, which roughly keeps distances.
inline Tensor<float> plain_projection(Index features) {
  auto projection = Tensor<float>::zeros({features, std::min(features, most_axes)});
  Random random;
  if (features > most_axes) {
    for (float& weight : projection.values())
      weight = static_cast<float>(random.normal() / std::sqrt(most_axes));
  } else {
    for (Index k = 0; k < features; ++k) projection.data()[k * (features + 1)] = 1;
  }
  return projection;
}

/// For the Mahalanobis distance: a step counts for more in a direction in which the rows vary little, as
/// noise does among smooth images.
inline Tensor<float> whitening_projection(const Tensor<float>& rows, double ridge = 1e-3) {
  Tensor<float> projection = plain_projection(rows.shape(1));
  const Index axes = projection.shape(1);
  std::vector<double> covariance = covariance_of(project(projection, rows));
  add_ridge(covariance, axes, ridge);
  const Cholesky root(std::move(covariance), axes);
  for (float* weights = projection.data(); weights < projection.data() + projection.size(); weights += axes) {
    std::vector<double> row(weights, weights + axes);
    root.whiten(row);
    for (Index axis = 0; axis < axes; ++axis) weights[axis] = static_cast<float>(row[axis]);
  }
  return projection;
}

/// P such that P Pᵀ is near a symmetric metric, by a Cholesky factorisation that takes the largest pivots.
inline Tensor<float> root_of(const std::vector<double>& metric, Index features) {
  const Index axes = std::min(features, most_axes);
  auto root = Tensor<float>::zeros({features, axes});
  const auto left_of = [&](Index a, Index b) {
    double left = metric[(a * features) + b];
    for (Index k = 0; k < axes; ++k)
      left -= root.data()[(a * axes) + k] * static_cast<double>(root.data()[(b * axes) + k]);
    return left;
  };
  std::vector<double> column(features);
  for (Index axis = 0; axis < axes; ++axis) {
    for (Index k = 0; k < features; ++k) column[k] = left_of(k, k);
    const Index pivot = std::max_element(column.begin(), column.end()) - column.begin();
    const double length = std::sqrt(column[pivot]);
    for (Index k = 0; k < features; ++k) column[k] = left_of(k, pivot) / length;
    for (Index k = 0; k < features; ++k) root.data()[(k * axes) + axis] = static_cast<float>(column[k]);
  }
  return root;
}

}  // namespace posta::detail

#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "posta/uncertainty/points.hpp"
#include "posta/uncertainty/prediction.hpp"

namespace posta {
namespace detail {

struct RankedError {
  double rank;
  double squared_error;
};

/// The area under the RMSE of what is left as the highest ranks go, 2% at a time. Ties stay.
inline double sparsification_area(std::vector<RankedError> points) {
  constexpr int steps = 50;
  std::ranges::sort(points, {}, &RankedError::rank);
  double area = 0;
  double squares = 0;
  std::size_t kept = 0;
  for (int step = 1; step <= steps; ++step) {
    const double threshold = points[(points.size() - 1) * step / steps].rank;
    for (; kept < points.size() && points[kept].rank <= threshold; ++kept)
      squares += points[kept].squared_error;
    // By the trapezoid rule, with 0 where nothing is left.
    area += std::sqrt(squares / static_cast<double>(kept)) * (step == steps ? 0.5 : 1) / steps;
  }
  return area;
}

}  // namespace detail

/// The area under the sparsification error, in the data's units: how much worse sigma is at picking out the
/// large errors than the errors themselves are. For images, take it for each and average.
inline double ause(const Prediction& prediction, const Values& target, const Values& mask = {}) {
  std::vector<detail::RankedError> points;
  detail::for_each_point(
      "ause", prediction.mean, prediction.sigma, target, mask,
      [&](double residual, double sigma) { points.push_back({sigma, residual * residual}); });
  if (points.empty()) detail::fail<DataError>("ause: there are no points to score");
  const double by_sigma = detail::sparsification_area(points);
  for (auto& point : points) point.rank = point.squared_error;
  return by_sigma - detail::sparsification_area(std::move(points));
}

}  // namespace posta

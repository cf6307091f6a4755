#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "posta/uncertainty/prediction.hpp"

// The calibration metrics that are more than a sum over points.

namespace posta::detail {

/// Counts how often central intervals hold their targets, at the 100 levels k / 99.
class IntervalCounts {
 public:
  void add(double z) {
    const auto& widths = half_widths();
    ++first_held_at_[std::lower_bound(widths.begin(), widths.end(), std::abs(z)) - widths.begin()];
    ++count_;
  }

  /// The mean distance between a level and the share of points held at it.
  double mean_absolute_error() const {
    double error = 0;
    Index held = 0;
    for (int k = 0; k < levels; ++k) {
      held += first_held_at_[k];
      error += std::abs((static_cast<double>(held) / static_cast<double>(count_)) - level(k));
    }
    return error / levels;
  }

 private:
  static constexpr int levels = 100;
  static double level(int k) { return k / (levels - 1.0); }

  static const std::array<double, levels>& half_widths() {
    static const auto widths = [] {
      std::array<double, levels> all{};
      for (int k = 0; k < levels; ++k) all[k] = central_half_width(level(k));
      return all;
    }();
    return widths;
  }

  std::array<Index, levels> first_held_at_{};
  Index count_ = 0;
};

/// Each point's variance and squared error. UCE's bins depend on the range of all, so they must be kept.
class VarianceAgainstError {
 public:
  void add(double residual, double sigma) { points_.push_back({sigma * sigma, residual * residual}); }

  /// Over bins of equal width in variance, each closed on the right and the first on both sides, with sigma
  /// multiplied by `sigma_scale`.
  double uce(Index bins, double sigma_scale) const {
    const auto by_variance = [](const Point& a, const Point& b) { return a.variance < b.variance; };
    const auto [least, most] = std::minmax_element(points_.begin(), points_.end(), by_variance);
    const double range = most->variance - least->variance;
    std::vector<double> gaps(bins);
    for (const Point& point : points_) {
      const double position =
          range > 0 ? (point.variance - least->variance) / range * static_cast<double>(bins) : 0;
      const Index bin = std::clamp<Index>(static_cast<Index>(std::ceil(position)) - 1, 0, bins - 1);
      gaps[bin] += (sigma_scale * sigma_scale * point.variance) - point.squared_error;
    }
    double total = 0;
    for (const double gap : gaps) total += std::abs(gap);
    return total / static_cast<double>(points_.size());
  }

  /// Pearson's, and 0 where either side is constant.
  double correlation() const {
    // Running means keep a constant side's deviations exactly 0.
    Point mean{};
    Point spread{};
    double joint = 0;
    double count = 0;
    for (const Point& point : points_) {
      const Point step{point.variance - mean.variance, point.squared_error - mean.squared_error};
      count += 1;
      mean.variance += step.variance / count;
      mean.squared_error += step.squared_error / count;
      spread.variance += step.variance * (point.variance - mean.variance);
      spread.squared_error += step.squared_error * (point.squared_error - mean.squared_error);
      joint += step.variance * (point.squared_error - mean.squared_error);
    }
    const double scale = std::sqrt(spread.variance) * std::sqrt(spread.squared_error);
    return scale > 0 ? joint / scale : 0;
  }

 private:
  struct Point {
    double variance;
    double squared_error;
  };

  std::vector<Point> points_;
};

}  // namespace posta::detail

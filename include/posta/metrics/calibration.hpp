#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <deque>
#include <limits>
#include <vector>

#include "posta/core/function_ref.hpp"
#include "posta/tensor/ranks.hpp"
#include "posta/uncertainty/quantiles.hpp"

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

  /// Adds the other ranks' points.
  void pool(Ranks& ranks) {
    ranks.sum(first_held_at_);
    count_ = sum_over(ranks, count_);
  }

  /// The share of points held at each level.
  std::vector<double> shares() const {
    std::vector<double> found(levels);
    double held = 0;
    for (int k = 0; k < levels; ++k) {
      held += first_held_at_[k];
      found[k] = held / count_;
    }
    return found;
  }

  /// The mean distance between a level and its share.
  double mean_absolute_error() const {
    double error = 0;
    for (int k = 0; const double share : shares()) error += std::abs(share - level(k++));
    return error / levels;
  }

  double root_mean_squared_error() const {
    double squares = 0;
    for (int k = 0; const double share : shares()) squares += std::pow(share - level(k++), 2);
    return std::sqrt(squares / levels);
  }

  /// The area between the diagonal and the straight lines through the shares.
  double area() const {
    const std::vector<double> held = shares();
    double twice = 0;
    for (int k = 1; k < levels; ++k) {
      const double a = held[k - 1] - level(k - 1);
      const double b = held[k] - level(k);
      const bool crosses_diagonal = a * b < 0;
      twice += crosses_diagonal ? ((a * a) + (b * b)) / std::abs(a - b) : std::abs(a + b);
    }
    return twice / (2 * (levels - 1));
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

  std::array<double, levels> first_held_at_{};
  double count_ = 0;
};

/// Each point's variance and squared error. UCE's bins depend on the range of all, so the points are kept:
/// one by one at first, and beyond `most_points` pooled with those whose variance is within 0.025%.
class VarianceAgainstError {
 public:
  explicit VarianceAgainstError(Index most_points = 20'000'000) : most_points_(most_points) {}

  void add(double residual, double sigma) {
    const Point point{sigma * sigma, residual * residual};
    least_ = std::min(least_, point.variance);
    most_ = std::max(most_, point.variance);
    correlate(point);
    if (std::ssize(points_) < most_points_) return points_.push_back(point);
    pools_.resize(std::size_t{1} << 20U);
    const auto leading_bits =
        std::bit_cast<std::uint32_t>(static_cast<float>(std::min(point.variance, 1e38))) >> 11U;
    Pool& pool = pools_[leading_bits];
    pool = {pool.count + 1,
            {pool.sum.variance + point.variance, pool.sum.squared_error + point.squared_error}};
  }

  /// UCE over bins of equal width in variance, each closed on the right and the first on both sides, with
  /// sigma multiplied by `sigma_scale`.
  double uce(Index bins, double sigma_scale) const {
    std::vector<double> gaps(bins);
    for_each_pool([&](double count, const Point& sum) {
      const double position =
          most_ > least_ ? ((sum.variance / count) - least_) / (most_ - least_) * static_cast<double>(bins)
                         : 0;
      const Index bin = std::clamp<Index>(static_cast<Index>(std::ceil(position)) - 1, 0, bins - 1);
      gaps[bin] += (sigma_scale * sigma_scale * sum.variance) - sum.squared_error;
    });
    double total = 0;
    for (const double gap : gaps) total += std::abs(gap);
    return total / count_;
  }

  /// ENCE over 10 bins of equal width in sigma. Bins that hold a point count alike.
  double ence() const {
    std::array<Point, 10> bins{};
    const double width = (std::sqrt(most_) - std::sqrt(least_)) / bins.size();
    for_each_pool([&](double count, const Point& sum) {
      const double position = width > 0 ? (std::sqrt(sum.variance / count) - std::sqrt(least_)) / width : 0;
      Point& bin = bins[static_cast<std::size_t>(std::clamp(position, 0.0, bins.size() - 1.0))];
      bin = {bin.variance + sum.variance, bin.squared_error + sum.squared_error};
    });
    double total = 0;
    double filled = 0;
    for (const Point& bin : bins) {
      if (bin.variance == 0) continue;
      total += std::abs(1 - std::sqrt(bin.squared_error / bin.variance));
      filled += 1;
    }
    return total / filled;
  }

  /// Pearson's correlation of variance with squared error, and 0 where either side is constant.
  double correlation() const {
    const double scale = std::sqrt(spread_.variance) * std::sqrt(spread_.squared_error);
    return scale > 0 ? joint_ / scale : 0;
  }

 private:
  struct Point {
    double variance = 0;
    double squared_error = 0;
  };
  struct Pool {
    double count = 0;
    Point sum;
  };

  void for_each_pool(FunctionRef<void(double count, const Point& sum)> use) const {
    for (const Point& point : points_) use(1, point);
    for (const Pool& pool : pools_) {
      if (pool.count > 0) use(pool.count, pool.sum);
    }
  }

  // Running means keep a constant side's deviations exactly 0.
  void correlate(const Point& point) {
    const Point step{point.variance - mean_.variance, point.squared_error - mean_.squared_error};
    count_ += 1;
    mean_.variance += step.variance / count_;
    mean_.squared_error += step.squared_error / count_;
    spread_.variance += step.variance * (point.variance - mean_.variance);
    spread_.squared_error += step.squared_error * (point.squared_error - mean_.squared_error);
    joint_ += step.variance * (point.squared_error - mean_.squared_error);
  }

  Index most_points_;
  std::deque<Point> points_;
  std::vector<Pool> pools_;
  double least_ = std::numeric_limits<double>::infinity();
  double most_ = 0;
  double count_ = 0;
  Point mean_;
  Point spread_;
  double joint_ = 0;
};

}  // namespace posta::detail

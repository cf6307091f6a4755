#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "posta/uncertainty/quantiles.hpp"

// Proper scores of one prediction, lower being better.
namespace posta::detail {

struct ProperScores {
  double crps = 0;
  double check = 0;
  double interval = 0;

  void add(const ProperScores& other, double weight = 1) {
    crps += weight * other.crps;
    check += weight * other.check;
    interval += weight * other.interval;
  }
};

/// Each score is a weighted sum of the quantiles' pinball losses: the CRPS over all, the check score over the
/// levels 0.01 to 0.99, and the interval score over the ends of the central intervals of those levels.
inline ProperScores scores_of_quantiles(std::span<const double> quantiles, double target) {
  ProperScores sums;
  for (Index k = 0; k < quantile_count; ++k) {
    const double level = quantile_level(k);
    const double pinball = (target - quantiles[k]) * (level - (target < quantiles[k] ? 1 : 0));
    const bool is_whole_percent = k % 2 == 1;
    const bool is_median = k == quantile_count / 2;
    sums.add({.crps = 2.0 / (quantile_count + 1),
              .check = is_whole_percent ? 1.0 / 99 : 0,
              .interval = is_median ? 0 : 1 / (99 * std::min(level, 1 - level))},
             pinball);
  }
  return sums;
}

/// The scores of one distribution, for many targets. They are linear between its quantiles, so a table is
/// exact.
class ScoreTable {
 public:
  explicit ScoreTable(const std::array<double, quantile_count>& quantiles) {
    // With one knot more at each end, for the slopes beyond.
    knots_.front() = quantiles.front() - 1;
    std::copy(quantiles.begin(), quantiles.end(), knots_.begin() + 1);
    knots_.back() = quantiles.back() + 1;
    for (std::size_t i = 0; i < knots_.size(); ++i) scores_[i] = scores_of_quantiles(quantiles, knots_[i]);
  }

  ProperScores at(double target) const {
    const Index below = std::upper_bound(knots_.begin() + 1, knots_.end() - 1, target) - knots_.begin() - 1;
    const double share = (target - knots_[below]) / (knots_[below + 1] - knots_[below]);
    ProperScores scores;
    scores.add(scores_[below], 1 - share);
    scores.add(scores_[below + 1], share);
    return scores;
  }

 private:
  std::array<double, quantile_count + 2> knots_{};
  std::array<ProperScores, quantile_count + 2> scores_{};
};

/// The scores of a standard normal.
inline ProperScores scores_of_normal(double z) {
  static const ScoreTable table(normal_quantiles());
  ProperScores scores = table.at(z);
  scores.crps =
      (z * ((2 * math::normal_cdf(z)) - 1)) + (2 * math::normal_density(z)) - std::numbers::inv_sqrtpi;
  return scores;
}

}  // namespace posta::detail

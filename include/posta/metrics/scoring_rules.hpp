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

/// The scores of a standard normal. They are linear in z between its quantiles, so a table is exact.
inline ProperScores scores_of_normal(double z) {
  const auto& knots = normal_quantiles();
  // With one knot more at each end, for the slopes beyond.
  const auto knot = [&](Index i) {
    if (i == 0) return knots.front() - 1;
    if (i > quantile_count) return knots.back() + 1;
    return knots[i - 1];
  };
  static const auto at_knots = [&] {
    std::array<ProperScores, quantile_count + 2> table{};
    for (Index i = 0; i < std::ssize(table); ++i) table[i] = scores_of_quantiles(knots, knot(i));
    return table;
  }();
  const Index below = std::upper_bound(knots.begin(), knots.end(), z) - knots.begin();
  const double share = (z - knot(below)) / (knot(below + 1) - knot(below));
  ProperScores scores;
  scores.add(at_knots[below], 1 - share);
  scores.add(at_knots[below + 1], share);
  scores.crps =
      (z * ((2 * math::normal_cdf(z)) - 1)) + (2 * math::normal_density(z)) - std::numbers::inv_sqrtpi;
  return scores;
}

}  // namespace posta::detail

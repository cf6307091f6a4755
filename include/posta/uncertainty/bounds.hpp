#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "posta/uncertainty/cholesky.hpp"
#include "posta/uncertainty/error_shape.hpp"

// Where a target's range ends, and how likely it is to lie just there, as rainfall does at 0.
namespace posta::detail {

/// Targets that are exactly at a bound.
struct Pile {
  /// Without a pile, a bound is only a guess.
  bool exists = false;
  /// The coefficients of `terms`. Empty if too few held-out targets were in the pile to learn its mass.
  std::vector<double> log_odds{};

  static constexpr Index term_count = 3;
  using Terms = std::array<double, term_count>;

  /// For a mean that is `gap` from the bound. If all other targets were equal, the odds would be exactly
  /// (sigma / gap)².
  static Terms terms(double gap, double sigma) { return {1, std::log(gap / sigma), std::log(gap)}; }

  double mass(const Terms& terms) const {
    double sum = 0;
    for (Index k = 0; k < term_count; ++k) sum += log_odds[k] * terms[k];
    return 1 / (1 + std::exp(-sum));
  }
  double mass(double gap, double sigma) const { return log_odds.empty() ? 0 : mass(terms(gap, sigma)); }
};

template <>
struct Fields<Pile> {
  static void each(auto& self, const auto& visit) {
    visit("exists", self.exists);
    visit("log_odds", self.log_odds);
  }
};

/// Logistic regression, by Newton's method. `in_pile` has a 1 or a 0 for each row of terms.
inline std::vector<double> fit_log_odds(std::vector<Pile::Terms> rows, const std::vector<double>& in_pile) {
  constexpr Index size = Pile::term_count;
  const auto count = static_cast<double>(rows.size());
  // The penalty must not depend on the target's unit.
  double usual_log_gap = 0;
  for (const Pile::Terms& row : rows) usual_log_gap += row.back() / count;
  for (Pile::Terms& row : rows) row.back() -= usual_log_gap;

  Pile pile{.log_odds = std::vector<double>(size)};
  for (int round = 0; round < 12; ++round) {
    // It keeps the coefficients finite where the pile is perfectly foreseen.
    constexpr double penalty = 0.3;
    std::vector<double> curvature(size * size);
    Pile::Terms step{};
    for (Index k = 0; k < size; ++k) {
      curvature[k * (size + 1)] = penalty;
      step[k] = -penalty * pile.log_odds[k];
    }
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const double mass = pile.mass(rows[i]);
      for (Index k = 0; k < size; ++k) {
        step[k] += (in_pile[i] - mass) * rows[i][k];
        for (Index j = 0; j <= k; ++j)
          curvature[(k * size) + j] += mass * (1 - mass) * rows[i][k] * rows[i][j];
      }
    }
    Cholesky(std::move(curvature), size).solve(step);
    for (Index k = 0; k < size; ++k) pile.log_odds[k] += step[k];
  }
  pile.log_odds.front() -= pile.log_odds.back() * usual_log_gap;
  return pile.log_odds;
}

/// One output's range, as its known targets show it.
struct Range {
  double lower = -infinity;
  double upper = infinity;
  bool has_lower_pile = false;
  bool has_upper_pile = false;
};

/// Whether the first of some sorted targets is much more common than the next, as a limit or a sensor's end
/// makes it. The rare first value of a rounded or counted target is not.
template <class Iterator>
bool starts_with_pile(const Iterator& first, const Iterator& end) {
  const auto run_after = [&](Iterator start) {
    return std::find_if(start, end, [&](double value) { return value != *start; });
  };
  const Iterator second = run_after(first);
  const auto count = second - first;
  return second != end && count >= 5 && 100 * count >= end - first &&
         (count > 2 * (run_after(second) - second) || 10 * count >= end - first);
}

/// An end with a pile is a bound. So is 0 for targets that are never negative, and 1 or 100 for those that
/// come close to it and never pass it.
inline Range range_of(std::vector<double> targets) {
  Range range;
  if (targets.size() < 20) return range;
  std::sort(targets.begin(), targets.end());
  range.has_lower_pile = starts_with_pile(targets.begin(), targets.end());
  range.has_upper_pile = starts_with_pile(targets.rbegin(), targets.rend());
  if (targets.front() >= 0) {
    range.lower = 0;
    const double near_top = targets[targets.size() - 1 - (targets.size() / 100) - 2];
    for (const double whole : {100.0, 1.0}) {
      if (targets.back() <= whole && near_top >= 0.97 * whole) range.upper = whole;
    }
  }
  if (range.has_lower_pile) range.lower = targets.front();
  if (range.has_upper_pile) range.upper = targets.back();
  return range;
}

}  // namespace posta::detail

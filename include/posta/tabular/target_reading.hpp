#pragma once

#include <numeric>
#include <string>
#include <vector>

#include "posta/tabular/feature.hpp"

// Checks a target's column, and describes it to the user, before training.
namespace posta::detail {

inline constexpr Index fewest_targets = 10;

inline std::vector<double> known_targets(const TableAccess& table, const Column& target) {
  std::vector<double> values;
  for (Index row = 0; row < target.size(); ++row) {
    if (!is_gap(target, row)) values.push_back(Feature().read(table, target, row));
  }
  return values;
}

/// Refuses a column that cannot be learnt.
inline std::string account_of_target(const TableAccess& table, const Column& target) {
  const std::vector<double> values = known_targets(table, target);
  const auto refuse = [&](const auto&... cause) {
    fail_in(table.content().path, "column '", target.name, "' ", cause...);
  };
  if (std::ssize(values) < fewest_targets)
    refuse("has ", counted(values.size(), "value"), ", and a target needs at least ", fewest_targets);
  const auto [lowest, highest] = std::ranges::minmax(values);
  if (lowest == highest) refuse("is ", plain_text(lowest), " in every row, so there is nothing to predict");
  if (std::max(-lowest, highest) > 1e150) refuse("has values beyond the limit of 1e150");
  return text("target, ", plain_text(lowest), " to ", plain_text(highest),
              values.size() < 50 ? "; with so few values, its intervals are rough" : "");
}

/// A line of warning if one row holds most of the variance, or else "". The row is kept, as it may be true.
inline std::string warning_of_outlier(const TableAccess& table, const Column& target) {
  const std::vector<double> values = known_targets(table, target);
  if (values.size() < 20) return "";
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  for (Index row = 0; row < target.size(); ++row) {
    if (!target.is_number(row) || std::pow(target.number(row) - mean, 2) <= squares / 2) continue;
    return printable(text("warning: ", table.place(row), ", column '", target.name,
                          "': ", plain_text(target.number(row)),
                          " outweighs all other rows together. Correct it if it is a mistake; if it is not, "
                          "consider fitting the logarithm")) +
           '\n';
  }
  return "";
}

}  // namespace posta::detail

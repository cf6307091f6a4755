#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <vector>

#include "posta/csv/column_warnings.hpp"
#include "posta/tabular/feature.hpp"

// Sample weights. Rows are drawn in proportion to them, which serves every method and every figure.
namespace posta::detail {

class WeightReading {
 public:
  WeightReading(const TableAccess& table, const Column& column) : table_(table), column_(column) {
    for (Index row = 0; row < column.size(); ++row) {
      values_.push_back(Feature().read(table, column, row));
      if (values_.back() < 0) refuse(row, text("the weight ", column.shown(row), " is negative"));
    }
  }

  bool leaves_out(Index row) const { return values_[row] == 0; }

  /// With a mean of 1.
  std::vector<double> of(std::span<const Index> rows) const {
    std::vector<double> weights;
    weights.reserve(rows.size());
    for (const Index row : rows) {
      if (std::isnan(values_[row])) refuse(row, "the weight is missing");
      weights.push_back(values_[row]);
    }
    // The sum itself might overflow.
    const double largest = std::ranges::max(weights);
    double mean = 0;
    for (double& weight : weights) mean += (weight /= largest) / static_cast<double>(rows.size());
    for (double& weight : weights) weight = std::max(weight / mean, 1e-100);
    return weights;
  }

  /// For what `of` gave. The worth is Kish's effective sample size.
  std::string account(const std::vector<double>& weights, std::vector<std::string>& warnings) const {
    double squares = 0;
    for (const double weight : weights) squares += weight * weight;
    const Index worth = std::lround(std::pow(weights.size(), 2) / squares);
    if (worth < 50 && 4 * worth < std::ssize(weights))
      warnings.push_back(text("column '", column_.name,
                              "': a few rows hold nearly all the weight, so the model, its figures and its "
                              "intervals rest on about ",
                              counted(worth, "row")));
    const Index zeros = std::ranges::count(values_, 0.0);
    return text("the weight; ", zeros > 0 ? counted(zeros, "row") + " of weight 0 left out; " : "",
                "the rows are worth ", worth, " of equal weight");
  }

 private:
  [[noreturn]] void refuse(Index row, const std::string& cause) const {
    fail_in(table_.content().path, table_.place(row), ", column '", column_.name, "': ", cause);
  }

  const TableAccess& table_;
  const Column& column_;
  std::vector<double> values_;
};

/// Systematic resampling: `count` of `rows` in their order, each within 1 of as often as its weight says.
inline std::vector<Index> in_proportion(const std::vector<Index>& rows, const std::vector<double>& weights,
                                        Index count) {
  double total = 0;
  for (const Index row : rows) total += weights[row];
  std::vector<Index> drawn;
  double passed = 0;
  for (const Index row : rows) {
    passed += weights[row];
    drawn.resize(std::lround(static_cast<double>(count) * passed / total), row);
  }
  return drawn;
}

}  // namespace posta::detail

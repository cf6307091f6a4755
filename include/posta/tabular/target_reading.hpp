#pragma once

#include <numeric>
#include <string>
#include <vector>

#include "posta/tabular/column_reading.hpp"
#include "posta/uncertainty/warp.hpp"

// Checks a target's column, and decides what of it is learnt, and on what scale.
namespace posta::detail {

inline constexpr Index fewest_targets = 10;

/// Whether some rows lie so close together in one column of `cells` that chance would not put them there.
inline bool share_an_input(const std::vector<Index>& rows, const Tensor<double>& cells) {
  const auto count = static_cast<double>(rows.size());
  for (Index column = 0; column < cells.shape(1); ++column) {
    const auto value_at = [&](Index row) {
      return std::isnan(cells(row, column)) ? infinity : cells(row, column);
    };
    double low = infinity;
    double high = -infinity;
    for (const Index row : rows) {
      low = std::min(low, value_at(row));
      high = std::max(high, value_at(row));
    }
    double between = 0;
    for (Index row = 0; row < cells.shape(0); ++row)
      between += value_at(row) >= low && value_at(row) <= high ? 1 : 0;
    const double chance = count * std::pow(between / static_cast<double>(cells.shape(0)), count - 1);
    if (chance * static_cast<double>(cells.shape(1)) < 0.005) return true;
  }
  return false;
}

class TargetReading {
 public:
  /// Refuses a column that cannot be learnt.
  TargetReading(const TableAccess& table, const Column& column, bool is_literal,
                std::vector<std::string>& warnings)
      : table_(table.content()), column_(column), is_literal_(is_literal), warnings_(warnings) {
    for (Index row = 0; row < column.size(); ++row) values_.push_back(Feature().read(table, column, row));
    if (const std::string mixed = describe_mixed_units(column); !mixed.empty())
      warnings.push_back(mixed + "; convert them, since a prediction can have only one");
    if (const std::vector<double> codes = missing_codes_in(values_); !codes.empty() && !is_literal) {
      values_ = numbers_in(column, codes);
      warnings.push_back(
          text(describe_codes(table_, column, codes), ", and is read as a gap", literal_advice));
    }
    measure();
  }

  /// NaN for a gap.
  double value(Index row) const { return values_[row]; }
  const Warp& warp() const { return warp_; }

  std::string account() const {
    return text("target, ", plain_text(warp_.lowest), " to ", plain_text(warp_.highest),
                warp_.knee > 0 ? "; learnt on a logarithmic scale" : "",
                count_ < 50 ? "; with so few values, its intervals are rough" : "");
  }

  /// What a network is to learn for each of `rows`, whose inputs are `cells`. A few wild values become NaN,
  /// unless an input could explain them.
  std::vector<double> to_learn(const std::vector<Index>& rows, const Tensor<double>& cells) const {
    std::vector<double> learnt;
    for (const Index row : rows) learnt.push_back(warp_(values_[row]));
    if (is_literal_) return learnt;
    const std::vector<Index> wild = wild_among(learnt);
    if (wild.empty()) {
      warn_of_dominant_row(rows, learnt);
      return learnt;
    }
    std::vector<Index> in_table;
    for (const Index i : wild) in_table.push_back(rows[i]);
    const std::string found = describe_wild(table_, column_, in_table);
    if (std::ssize(wild) > std::max<Index>(count_ / 20, 4) || share_an_input(wild, cells)) {
      warnings_.push_back(found +
                          ". They are kept, as they do not look like slips; correct them if they are");
    } else {
      warnings_.push_back(text(found, ". Such outliers are left out, and the intervals do not allow for them",
                               literal_advice));
      for (const Index i : wild) learnt[i] = no_value;
    }
    return learnt;
  }

 private:
  void measure() {
    std::vector<double> known = values_;
    std::erase_if(known, [](double value) { return std::isnan(value); });
    count_ = std::ssize(known);
    const auto refuse = [&](const auto&... cause) {
      fail_in(table_.path, "column '", column_.name, "' ", cause...);
    };
    if (count_ < fewest_targets)
      refuse("has ", counted(count_, "value"), ", and a target needs at least ", fewest_targets);
    const auto [lowest, highest] = std::ranges::minmax(known);
    if (lowest == highest) refuse("is ", plain_text(lowest), " in every row, so there is nothing to predict");
    if (std::max(-lowest, highest) > 1e150) refuse("has values beyond the limit of 1e150");
    warp_ = {is_literal_ ? 0 : knee_of_decades(known), lowest, highest};
  }

  /// One that holds most of the variance is kept, as the end of a long tail may well do so.
  void warn_of_dominant_row(const std::vector<Index>& rows, const std::vector<double>& learnt) const {
    if (count_ < 20) return;
    double mean = 0;
    double squares = 0;
    for (const double value : learnt) mean += std::isnan(value) ? 0 : value / static_cast<double>(count_);
    for (const double value : learnt) squares += std::isnan(value) ? 0 : (value - mean) * (value - mean);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (std::pow(learnt[i] - mean, 2) > squares / 2)
        warnings_.push_back(text(places_of(table_, {&rows[i], 1}), ", column '", column_.name,
                                 "': ", column_.shown(rows[i]),
                                 " outweighs all other rows together. Correct it if it is a mistake"));
    }
  }

  const TableContent& table_;
  const Column& column_;
  bool is_literal_;
  std::vector<std::string>& warnings_;
  std::vector<double> values_;
  Index count_ = 0;
  Warp warp_;
};

}  // namespace posta::detail

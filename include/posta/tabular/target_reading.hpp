#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "posta/tabular/column_reading.hpp"
#include "posta/tabular/weight_reading.hpp"
#include "posta/uncertainty/warp.hpp"

// Checks a target's column, and decides what of it is learnt, and on what scale.
namespace posta::detail {

inline constexpr Index fewest_targets = 10;

/// About how likely it is that random rows would form as tight a few clusters in a column as `rows` do.
inline double chance_of_clusters(const std::vector<Index>& rows, std::vector<double> column) {
  std::vector<double> own;
  own.reserve(rows.size());
  for (const Index row : rows) own.push_back(column[row]);
  std::sort(own.begin(), own.end());
  std::sort(column.begin(), column.end());
  const auto start_of = [&](double value) { return std::lower_bound(column.begin(), column.end(), value); };
  const auto end_of = [&](double value) { return std::upper_bound(column.begin(), column.end(), value); };
  std::vector<Index> gaps;
  for (std::size_t i = 1; i < own.size(); ++i)
    gaps.push_back(std::max<Index>(start_of(own[i]) - end_of(own[i - 1]), 0));
  std::sort(gaps.begin(), gaps.end(), std::greater());

  const auto count = static_cast<double>(rows.size());
  Index covered = end_of(own.back()) - start_of(own.front());
  double least = 1;
  double ways = count;
  for (std::size_t clusters = 1; 2 * clusters <= rows.size() && clusters <= 5; ++clusters) {
    const auto free = count - static_cast<double>(clusters);
    least = std::min(
        least, ways * std::pow(static_cast<double>(covered) / static_cast<double>(column.size()), free));
    covered -= gaps[clusters - 1];
    ways *= count * count / static_cast<double>(clusters * clusters);
  }
  return least;
}

/// Whether some column of `cells` sets the rows apart.
inline bool share_an_input(const std::vector<Index>& rows, const Tensor<double>& cells) {
  for (Index i = 0; i < cells.shape(1); ++i) {
    std::vector<double> column(cells.shape(0));
    for (Index row = 0; row < cells.shape(0); ++row)
      column[row] = std::isnan(cells(row, i)) ? infinity : cells(row, i);
    // A few readings in a row are a glitch, which the clock does not explain.
    const bool is_clock =
        std::adjacent_find(column.begin(), column.end(), std::greater_equal()) == column.end();
    if (is_clock && rows.size() <= 4) continue;
    if (chance_of_clusters(rows, std::move(column)) * static_cast<double>(cells.shape(1)) < 0.005)
      return true;
  }
  return false;
}

class TargetReading {
 public:
  /// Refuses a column that cannot be learnt.
  TargetReading(const TableAccess& table, const Column& column, bool is_literal,
                const std::optional<WeightReading>& weights, std::vector<std::string>& warnings)
      : table_(table.content()), column_(column), is_literal_(is_literal), warnings_(warnings) {
    for (Index row = 0; row < column.size(); ++row) values_.push_back(Feature().read(table, column, row));
    if (const std::string mixed = describe_mixed_units(column); !mixed.empty())
      warnings.push_back(mixed + "; convert them, since a prediction can have only one");
    if (const std::vector<double> codes = missing_codes_in(values_); !codes.empty() && !is_literal) {
      values_ = numbers_in(column, codes);
      warnings.push_back(
          text(describe_codes(table_, column, codes), ", and is read as a gap", literal_advice));
    }
    for (Index row = 0; weights && row < column.size(); ++row) {
      if (weights->leaves_out(row)) values_[row] = no_value;
    }
    measure(weights ? " of a weight above 0" : "");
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
    learnt.reserve(rows.size());
    for (const Index row : rows) learnt.push_back(warp_(values_[row]));
    if (is_literal_) return learnt;
    const std::vector<Index> wild = wild_among(learnt);
    if (wild.empty()) {
      warn_of_dominant_row(rows, learnt);
      return learnt;
    }
    std::vector<Index> in_table;
    in_table.reserve(wild.size());
    for (const Index i : wild) in_table.push_back(rows[i]);
    const std::string found = describe_wild(table_, column_, in_table);
    if (std::ssize(wild) > std::max<Index>(count_ / 40, 4) || share_an_input(wild, cells)) {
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
  void measure(const char* which) {
    std::vector<double> known = values_;
    std::erase_if(known, [](double value) { return std::isnan(value); });
    count_ = std::ssize(known);
    const auto refuse = [&](const auto&... cause) {
      fail_in(table_.path, "column '", column_.name, "' ", cause...);
    };
    if (count_ < fewest_targets)
      refuse("has ", counted(count_, "value"), which, ", and a target needs at least ", fewest_targets);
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

#pragma once

#include <array>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "posta/core/shape.hpp"
#include "posta/csv/date.hpp"

namespace posta::detail {

/// A table's column, each cell a number or else text.
class Column {
 public:
  std::string name;
  /// Why its numbers cannot be trusted, if they cannot. That is an error only once it is used.
  std::string problem;
  /// Whether its dates have the day first, if any so far has shown it.
  std::optional<bool> day_first;

  explicit Column(std::string column_name) : name(std::move(column_name)) {}

  Index size() const { return std::ssize(values_); }
  bool is_number(Index row) const { return is_number_[row]; }
  /// NaN where it is not a number.
  double number(Index row) const {
    return is_number_[row] ? values_[row] : std::numeric_limits<double>::quiet_NaN();
  }
  /// Empty where it is a number.
  std::string_view words(Index row) const {
    return is_number_[row] ? "" : &words_[static_cast<std::size_t>(values_[row])];
  }

  void add(double number) {
    values_.push_back(number);
    is_number_.push_back(true);
  }

  void add(std::string_view words) {
    values_.push_back(words.empty() ? 0 : static_cast<double>(words_.size()));
    is_number_.push_back(false);
    if (!words.empty()) words_.append(words) += '\0';
  }

  void correct(Index row, double number) { values_[row] = number; }

 private:
  /// For text, where it starts in `words_`.
  std::vector<double> values_;
  std::vector<bool> is_number_;
  std::string words_ = std::string(1, '\0');
};

/// Which decimal marks cells have shown, by being readable only with that one.
struct MarksSeen {
  bool point = false;
  bool comma = false;

  bool any() const { return point || comma; }
  std::optional<char> only() const {
    return point == comma ? std::nullopt : std::optional(point ? '.' : ',');
  }
};

/// Tells a cell that sums up the numbers above it. They are added up under either decimal mark.
class ColumnTotals {
 public:
  enum class Match : std::uint8_t { no_number, none, mean, sum };

  Index count() const { return count_; }

  void add(double by_point, double by_comma) {
    ++count_;
    for (std::size_t i = 0; const double value : {by_point, by_comma}) {
      sums_[i] += value;
      largest_[i] = std::max(largest_[i], std::abs(value));
      ++i;
    }
  }

  Match match(std::string_view cell) const {
    Match best = Match::no_number;
    for (std::size_t i = 0; i < 2; ++i) {
      const auto value = parse_cell(cell, i == 0 ? '.' : ',');
      if (!value) continue;
      const double size = std::abs(sums_[i]);
      // The figures are often rounded, and a sum no larger than a cell could be chance.
      const bool is_sum = std::abs(*value - sums_[i]) <= 1e-3 * size && size > 1.5 * largest_[i];
      const bool is_mean = std::abs((*value * static_cast<double>(count_)) - sums_[i]) <= 0.01 * size;
      if (is_sum) return Match::sum;
      best = std::max(best, is_mean ? Match::mean : Match::none);
    }
    return best;
  }

 private:
  Index count_ = 0;
  std::array<double, 2> sums_{};
  std::array<double, 2> largest_{};
};

/// Reads one column's cells, a stretch of rows at a time. "1,234" and "1.234" wait for other cells to show
/// which mark is decimal.
class ColumnReader {
 public:
  ColumnReader(std::string name, std::optional<char> decimal) : column_(std::move(name)), decimal_(decimal) {}

  const MarksSeen& marks() const { return marks_; }
  bool has_doubtful_comma() const { return has_doubtful_comma_; }
  /// As in 1.145 beside 40, or 843.000 €.
  bool points_look_like_grouping() const {
    return !doubt_.empty() && (has_unmarked_number_ || has_doubtful_money_);
  }
  const ColumnTotals& totals() const { return totals_; }

  void add(const std::string& cell, Index line) {
    const std::size_t mark = cell.find_first_of(".,");
    if (decimal_ || mark == std::string::npos) {
      const auto number = parse_cell(cell, decimal_.value_or('.'));
      has_unmarked_number_ = has_unmarked_number_ || number;
      return store(number, cell);
    }
    const auto by_point = parse_cell(cell, '.');
    // Most cells could not be groups of three, and are spared the second reading.
    const bool plain = by_point && cell[mark] == '.' && is_digit(cell.back()) && is_digit(cell.front()) &&
                       cell.size() - mark != 4;
    const auto by_comma = plain ? std::nullopt : parse_cell(cell, ',');
    marks_.point = marks_.point || (by_point && !by_comma);
    marks_.comma = marks_.comma || (by_comma && !by_point);
    if (!by_point || !by_comma) return store(by_point ? by_point : by_comma, cell);

    if (doubt_.empty())
      doubt_ = text("line ", line, ", column '", column_.name, "': the mark in '", cell, '\'');
    has_doubtful_comma_ = has_doubtful_comma_ || cell[mark] == ',';
    has_doubtful_money_ = has_doubtful_money_ || cell.find("€") != std::string::npos;
    // Only if the column stays with points, or else `take` refuses it.
    if (marks_.point) relied_on_ = '.';
    if (!marks_.point) by_comma_.emplace_back(column_.size(), *by_comma);
    column_.add(*by_point);
    totals_.add(*by_point, *by_comma);
  }

  /// The cells since the last call. `usual` is the rest of the file's decimal mark, if that is known.
  Column take(std::optional<char> usual) {
    const std::optional<char> mark = marks_.any() ? marks_.only() : usual;
    if (!doubt_.empty() && (!mark || relied_on_.value_or(*mark) != mark)) {
      column_.problem = doubt_ + " could be decimal or group thousands; set TableOptions::decimal";
    } else if (!doubt_.empty()) {
      relied_on_ = mark;
    }
    for (const auto& [row, value] : std::exchange(by_comma_, {})) {
      if (mark == ',') column_.correct(row, value);
    }
    column_.day_first = day_first_;
    return std::exchange(column_, Column(column_.name));
  }

 private:
  void store(std::optional<double> number, std::string_view cell) {
    number ? column_.add(*number) : column_.add(cell);
    if (number) totals_.add(*number, *number);
    if (!number && !day_first_) day_first_ = order_shown_by(cell);
  }

  Column column_;
  std::optional<char> decimal_;
  MarksSeen marks_;
  /// Names the first cell that reads both ways.
  std::string doubt_;
  bool has_doubtful_comma_ = false;
  bool has_doubtful_money_ = false;
  bool has_unmarked_number_ = false;
  ColumnTotals totals_;
  std::optional<bool> day_first_;
  std::optional<char> relied_on_;
  std::vector<std::pair<Index, double>> by_comma_;
};

}  // namespace posta::detail

#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "posta/core/shape.hpp"
#include "posta/csv/date.hpp"

namespace posta::detail {

/// A table's column, each cell a number or else text.
class Column {
 public:
  std::string name;
  /// Why the numbers cannot be trusted, if they cannot. It becomes an error only if the column is used.
  std::string problem;
  /// Whether dates have the day first. Empty until a date shows the order.
  std::optional<bool> day_first;

  explicit Column(std::string column_name) : name(std::move(column_name)) {}

  Index size() const { return std::ssize(values_); }
  bool is_number(Index row) const { return lengths_[row] > 0; }
  /// NaN where the cell is not a number.
  double number(Index row) const {
    return is_number(row) ? values_[row] : std::numeric_limits<double>::quiet_NaN();
  }
  /// Empty where the cell is a number.
  std::string_view words(Index row) const {
    return is_number(row) ? "" : &words_[static_cast<std::size_t>(values_[row])];
  }
  /// For a message.
  std::string shown(Index row) const {
    return is_number(row) ? plain_text(number(row)) : std::string(words(row).substr(0, 40));
  }
  /// Of a number as it was written, which tells 1.10 from 1.1.
  int length(Index row) const { return lengths_[row]; }
  /// As it was written, if it is a whole number that a double would round. Otherwise empty.
  std::string_view long_number(Index row) const {
    const auto found =
        std::ranges::lower_bound(long_numbers_, row, {}, &std::pair<Index, std::size_t>::first);
    return found != long_numbers_.end() && found->first == row ? &words_[found->second] : "";
  }
  /// As `unit_in` gives it.
  std::string_view unit(Index row) const {
    return row < std::ssize(unit_of_row_) && unit_of_row_[row] > 0 ? units_[unit_of_row_[row] - 1] : "";
  }
  /// Each that any row has.
  const std::vector<std::string_view>& units() const { return units_; }

  void add(double number, std::string_view cell = "") {
    if (const std::string_view sign = unit_in(cell); !sign.empty()) {
      const auto place = std::find(units_.begin(), units_.end(), sign) - units_.begin();
      if (place == std::ssize(units_)) units_.push_back(sign);
      unit_of_row_.resize(values_.size());
      unit_of_row_.push_back(static_cast<std::uint8_t>(place + 1));
    }
    if (std::abs(number) >= 0x1p53 && std::all_of(cell.begin(), cell.end(), is_digit)) {
      long_numbers_.emplace_back(size(), words_.size());
      words_.append(cell) += '\0';
    }
    values_.push_back(number);
    lengths_.push_back(std::clamp<std::size_t>(cell.size(), 1, 255));
  }

  void add(std::string_view words) {
    values_.push_back(words.empty() ? 0 : static_cast<double>(words_.size()));
    lengths_.push_back(0);
    if (!words.empty()) words_.append(words) += '\0';
  }

  void correct(Index row, double number) { values_[row] = number; }

 private:
  /// Each cell's number, or where its text starts in `words_`.
  std::vector<double> values_;
  /// 0 for text.
  std::vector<std::uint8_t> lengths_;
  /// The texts, each ended by a zero byte. Empty cells share the first.
  std::string words_ = std::string(1, '\0');
  /// Rows, and where their digits start in `words_`.
  std::vector<std::pair<Index, std::size_t>> long_numbers_;
  std::vector<std::string_view> units_;
  /// Counts in `units_` from 1, and ends with the last row that has one.
  std::vector<std::uint8_t> unit_of_row_;
};

/// Which decimal marks cells have shown, by being readable only with that one.
struct MarksSeen {
  bool point = false;
  bool comma = false;

  bool any() const { return point || comma; }
  /// Empty if neither mark or both have been seen.
  std::optional<char> only() const {
    if (point == comma) return std::nullopt;
    return point ? '.' : ',';
  }
};

/// Recognises a cell that is the sum or the mean of the numbers above it, under either decimal mark.
class ColumnTotals {
 public:
  /// From the worst match to the best.
  enum class Match : std::uint8_t { no_number, other_number, mean, sum };

  Index count() const { return count_; }

  void add(double by_point, double by_comma) {
    ++count_;
    by_point_.add(by_point);
    by_comma_.add(by_comma);
  }

  Match match(std::string_view cell) const {
    return std::max(match(parse_cell(cell, '.'), by_point_), match(parse_cell(cell, ','), by_comma_));
  }

 private:
  struct Total {
    double sum = 0;
    double largest = 0;

    void add(double value) {
      sum += value;
      largest = std::max(largest, std::abs(value));
    }
  };

  Match match(std::optional<double> value, const Total& total) const {
    if (!value) return Match::no_number;
    const double size = std::abs(total.sum);
    // The figures are often rounded, and a sum no larger than a cell could be chance.
    if (std::abs(*value - total.sum) <= 1e-3 * size && size > 1.5 * total.largest) return Match::sum;
    const bool is_mean = std::abs((*value * static_cast<double>(count_)) - total.sum) <= 0.01 * size;
    return is_mean ? Match::mean : Match::other_number;
  }

  Index count_ = 0;
  Total by_point_;
  Total by_comma_;
};

/// Reads one column's cells, a stretch of rows at a time. "1,234" and "1.234" are ambiguous until other
/// cells show which mark is decimal.
class ColumnReader {
 public:
  ColumnReader(std::string name, std::optional<char> decimal) : column_(std::move(name)), decimal_(decimal) {}

  const MarksSeen& marks() const { return marks_; }
  bool has_ambiguous_comma() const { return has_ambiguous_comma_; }
  bool has_ambiguous_euros() const { return has_ambiguous_euros_; }
  /// As in 1.145 beside 40, or 843.000 €.
  bool points_look_like_grouping() const {
    return !first_ambiguity_.empty() && (has_unmarked_number_ || has_ambiguous_euros_);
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
    // Most cells cannot be groups of three, and are spared the second reading.
    const bool is_plain_decimal = by_point && cell[mark] == '.' && is_digit(cell.back()) &&
                                  is_digit(cell.front()) && cell.size() - mark != 4;
    const auto by_comma = is_plain_decimal ? std::nullopt : parse_cell(cell, ',');
    if (by_point && !by_comma) marks_.point = true;
    if (by_comma && !by_point) marks_.comma = true;
    if (!by_point || !by_comma) return store(by_point ? by_point : by_comma, cell);

    if (first_ambiguity_.empty())
      first_ambiguity_ = text("line ", line, ", column '", column_.name, "': the mark in '", cell, '\'');
    if (cell[mark] == ',') has_ambiguous_comma_ = true;
    if (cell.find("€") != std::string::npos) has_ambiguous_euros_ = true;
    if (marks_.point) {
      assumed_decimal_ = '.';
    } else {
      comma_readings_.emplace_back(column_.size(), *by_comma);
    }
    column_.add(*by_point, cell);
    totals_.add(*by_point, *by_comma);
  }

  /// The cells since the last call. `usual` is the rest of the file's decimal mark, if that is known.
  Column take(std::optional<char> usual) {
    const std::optional<char> mark = marks_.any() ? marks_.only() : usual;
    if (!first_ambiguity_.empty()) {
      const bool is_settled = mark && (!assumed_decimal_ || assumed_decimal_ == mark);
      if (is_settled) {
        assumed_decimal_ = mark;
      } else {
        column_.problem =
            first_ambiguity_ + " could be decimal or group thousands; set TableOptions::decimal";
      }
    }
    if (mark == ',') {
      for (const auto& [row, value] : comma_readings_) column_.correct(row, value);
    }
    comma_readings_.clear();
    column_.day_first = day_first_;
    return std::exchange(column_, Column(column_.name));
  }

 private:
  void store(std::optional<double> number, std::string_view cell) {
    if (number) {
      column_.add(*number, cell);
      totals_.add(*number, *number);
    } else {
      column_.add(cell);
      if (!day_first_) day_first_ = day_first_shown_by(cell);
    }
  }

  Column column_;
  std::optional<char> decimal_;
  MarksSeen marks_;
  /// The start of a message about the first ambiguous cell. Empty if there has been none.
  std::string first_ambiguity_;
  bool has_ambiguous_comma_ = false;
  bool has_ambiguous_euros_ = false;
  bool has_unmarked_number_ = false;
  ColumnTotals totals_;
  std::optional<bool> day_first_;
  /// The mark by which ambiguous cells were read for good. `take` refuses the column if the mark changes.
  std::optional<char> assumed_decimal_;
  /// Ambiguous cells are stored as read with a decimal point. These are their rows and their other values.
  std::vector<std::pair<Index, double>> comma_readings_;
};

}  // namespace posta::detail

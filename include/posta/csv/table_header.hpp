#pragma once

#include <algorithm>
#include <compare>
#include <optional>
#include <string>
#include <vector>

#include "posta/csv/row_kinds.hpp"
#include "posta/csv/table_options.hpp"
#include "posta/io/file.hpp"

// Finds the header among a file's first records. The preamble is all that stands above the data: titles,
// comments, the header and units.

namespace posta::detail {

/// Whether more of a column's cells are numbers than text, from `first_row` down.
inline bool is_mostly_numbers(const std::vector<Record>& rows, std::size_t column, std::size_t first_row) {
  Index numbers = 0;
  Index texts = 0;
  for (std::size_t i = first_row; i < rows.size(); ++i) {
    const std::vector<std::string>& cells = rows[i].cells;
    if (column >= cells.size() || is_missing(cells[column])) continue;
    if (is_number(cells[column])) {
      ++numbers;
    } else {
      ++texts;
    }
  }
  return numbers > texts;
}

struct HeaderPosition {
  std::size_t row;
  bool has_units_below = false;
};

class HeaderFinder {
 public:
  /// `rows` is not empty. A row with one of the `known_names` is the header, whatever else it holds.
  HeaderFinder(const Path& path, const TableOptions& options, char delimiter, const std::vector<Record>& rows,
               const std::set<std::string>& known_names)
      : path_(path), options_(options), delimiter_(delimiter), rows_(rows), known_names_(known_names) {}

  /// Empty if the table has no header.
  std::optional<HeaderPosition> find() const {
    if (options_.header == false) return std::nullopt;
    std::size_t preamble_end = first_data_row();
    if (preamble_end < rows_.size()) {
      // What looks like the first row of data may be a header with numbers among its names.
      const Record& row = rows_[preamble_end];
      const bool lacks_names = !has_names_above(preamble_end);
      if (lacks_names && is_header_of_numbers(preamble_end)) return HeaderPosition{.row = preamble_end};
      if ((lacks_names || count_cells(row, is_text) > 0) && has_known_name(row, known_names_)) ++preamble_end;
    }
    if (preamble_end == 0) {
      if (!first_row_is_header()) return std::nullopt;
      return HeaderPosition{.row = 0};
    }
    const std::size_t header = likeliest_header(preamble_end);
    // Below the header only units are dropped. For any other odd row, an error is better than losing it.
    const std::size_t below = header + 1;
    return HeaderPosition{.row = header, .has_units_below = below < preamble_end && is_units_row(below)};
  }

 private:
  /// How likely a row is to be the header. Earlier members count first.
  struct Rank {
    bool has_known_name;
    /// A comment counts too, if it has a cell for each column.
    bool is_table_row;
    /// For a row of the table, its number of names. For any other, its position: the last comment wins.
    std::size_t names_or_position;
    bool is_uncommented;
    /// A blank row sets titles apart, so a later block wins.
    std::size_t block;
    auto operator<=>(const Rank&) const = default;
  };

  /// The first row with enough numbers, or any rows just above it that hold only gaps and numbers. Past the
  /// last row if there is no data.
  std::size_t first_data_row() const {
    if (std::all_of(rows_.begin(), rows_.end(), is_comment)) return rows_.size();
    const Index typical = typical_count_of_numbers();
    std::size_t first = 0;
    while (first < rows_.size() && !has_enough_numbers(rows_[first], typical)) ++first;
    // In a table of text, the first full row names the columns.
    if (first == rows_.size()) return first_full_row_of_text() + 1;
    while (first > 0 && count_cells(rows_[first - 1], is_text) == 0 && !looks_like_units(rows_[first - 1]))
      --first;
    return first;
  }

  /// The upper quartile over the first rows, and at least 1. Some row must be no comment.
  Index typical_count_of_numbers() const {
    constexpr std::size_t most_rows = 200;
    std::vector<Index> counts;
    for (const Record& row : rows_) {
      if (counts.size() == most_rows) break;
      if (!is_comment(row)) counts.push_back(count_cells(row, is_number));
    }
    std::sort(counts.begin(), counts.end());
    return std::max<Index>(counts[counts.size() * 3 / 4], 1);
  }

  /// At least half of `typical`. A gap that is spelt out, as NA is, stands for a number.
  static bool has_enough_numbers(const Record& row, Index typical) {
    const Index numbers = count_cells(row, is_number);
    const Index spelt_gaps =
        count_cells(row, is_missing) - std::count(row.cells.begin(), row.cells.end(), "");
    return !is_comment(row) && numbers > 0 && 2 * (numbers + spelt_gaps) >= typical;
  }

  /// The last row if none is full.
  std::size_t first_full_row_of_text() const {
    const auto width = static_cast<Index>(usual_width(rows_));
    // Row labels may have no name. With two columns, allowing for that would let a title pass.
    const Index names_needed = width < 3 ? width : width - 1;
    std::size_t row = 0;
    while (row + 1 < rows_.size() && count_cells(rows_[row], is_text) < names_needed) ++row;
    return row;
  }

  /// Whether the row above has a name for each of this row's cells, or for all but one.
  bool has_names_above(std::size_t row) const {
    return row > 0 && count_names(rows_[row - 1]) + 1 >= rows_[row].cells.size();
  }

  /// Whether the row is a series, such as 2020, 2021, 2022, above a row of ordinary numbers.
  bool is_header_of_numbers(std::size_t row) const {
    if (row + 1 >= rows_.size()) return false;
    const Record& below = rows_[row + 1];
    const auto is_number_but_no_year = [](std::string_view cell) {
      return is_number(cell) && !is_year(parse_number<double>(cell).value_or(0));
    };
    return is_series_of_names(rows_[row]) && !is_series_of_names(below) &&
           count_cells(below, is_number_but_no_year) > 0;
  }

  /// For a first row that looks like data.
  bool first_row_is_header() const {
    if (options_.header) return *options_.header;
    const Record& first = rows_.front();
    if (!counts_from_zero(first)) return false;
    if (first.cells.front().empty()) return true;
    // A row as short as "0, 1" is ordinary data, unless no other row has a whole number.
    const auto is_whole = [](std::string_view cell) { return parse_number<Index>(cell).has_value(); };
    const auto has_whole = [&](const Record& row) { return count_cells(row, is_whole) > 0; };
    if (first.cells.size() < 3 && std::any_of(rows_.begin() + 1, rows_.end(), has_whole)) return false;
    fail_in(path_, "line ", first.line, " (0, 1, 2...) could be column names or data; ",
            "give the columns names in words, or set TableOptions::header");
  }

  /// The preamble's row of highest `Rank`; of equal ones, the first.
  std::size_t likeliest_header(std::size_t preamble_end) const {
    const std::size_t width = rows_[std::min(preamble_end, rows_.size() - 1)].cells.size();
    std::size_t best = 0;
    Rank best_rank{};
    std::size_t block = 0;
    for (std::size_t i = 0; i < preamble_end; ++i) {
      const Record& row = rows_[i];
      if (row.follows_blank_row) ++block;
      const std::size_t names = std::min(count_names(row), width);
      // Split at blanks, a comment has the table's width only by chance.
      const bool is_table_row = !is_comment(row) || (delimiter_ != ' ' && row.cells.size() == width);
      const Rank rank{.has_known_name = names + 1 >= width && has_known_name(row, known_names_),
                      .is_table_row = is_table_row,
                      .names_or_position = is_table_row ? names : i,
                      .is_uncommented = !is_comment(row),
                      .block = block};
      if (rank > best_rank) {
        best = i;
        best_rank = rank;
      }
    }
    return best;
  }

  /// Units stand above numbers. Words that stand only above words, or come again, belong to data with gaps.
  bool is_units_row(std::size_t row) const {
    if (!looks_like_units(rows_[row])) return false;
    const std::vector<std::string>& cells = rows_[row].cells;
    bool above_numbers = false;
    for (std::size_t column = 0; column < cells.size(); ++column) {
      if (!is_text(cells[column])) continue;
      if (repeats_below(row, column)) return false;
      if (is_mostly_numbers(rows_, column, row + 1)) above_numbers = true;
    }
    const bool only_dashes = count_cells(rows_[row], is_text) == 0;
    return above_numbers || only_dashes;
  }

  bool repeats_below(std::size_t row, std::size_t column) const {
    for (std::size_t below = row + 1; below < rows_.size(); ++below) {
      const std::vector<std::string>& cells = rows_[below].cells;
      if (column < cells.size() && cells[column] == rows_[row].cells[column]) return true;
    }
    return false;
  }

  const Path& path_;
  const TableOptions& options_;
  char delimiter_;
  const std::vector<Record>& rows_;
  const std::set<std::string>& known_names_;
};

}  // namespace posta::detail

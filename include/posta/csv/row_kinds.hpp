#pragma once

#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "posta/csv/delimited.hpp"
#include "posta/csv/names.hpp"

// What a row looks like, judged by its own cells: a comment, column names or units.

namespace posta::detail {

inline Index count_cells(const Record& row, bool (*is_counted)(std::string_view)) {
  return std::count_if(row.cells.begin(), row.cells.end(), is_counted);
}

/// How many different texts the row holds.
inline std::size_t count_names(const Record& row) {
  std::set<std::string_view> names;
  for (const std::string& cell : row.cells) {
    if (is_text(cell)) names.insert(cell);
  }
  return names.size();
}

inline bool is_comment(const Record& row) {
  const std::string& first = row.cells.front();
  if (!first.starts_with('#')) return false;
  // "# of rooms" is a column's name, and "#N/A" and "#DIV/0!" are values.
  if (first.starts_with("# of ") || is_missing(first) || is_failed_formula(first)) return false;
  return first == "#" || first.starts_with("# ") || row.cells.size() == 1;
}

inline bool looks_like_units(const Record& row) {
  // A dash is the unit of a pure number.
  const auto is_unit = [](std::string_view cell) { return cell == "-" || is_word(cell); };
  return count_cells(row, is_number) == 0 && count_cells(row, is_unit) > 0;
}

/// `known_names` are as `plain_name` gives them.
inline bool has_known_name(const Record& row, const std::set<std::string>& known_names) {
  return std::any_of(row.cells.begin(), row.cells.end(), [&](const std::string& cell) {
    // A small number among the known names may be a column's position rather than its name.
    const bool can_be_name = is_text(cell) || parse_number<std::size_t>(cell).value_or(0) > row.cells.size();
    return can_be_name && known_names.contains(plain_name(cell));
  });
}

inline bool is_year(double number) {
  return number >= 1900 && number <= 2100 && number == std::round(number);
}

/// Whether the row's numbers go in equal steps and could name columns: years, or after a label four or more
/// wavelengths and the like.
inline bool is_series_of_names(const Record& row) {
  std::vector<double> numbers;
  for (const std::string& cell : row.cells) {
    if (const auto number = parse_number<double>(cell)) numbers.push_back(*number);
  }
  if (numbers.size() < 2 || numbers[0] == numbers[1]) return false;
  const double step = numbers[1] - numbers[0];
  for (std::size_t i = 2; i < numbers.size(); ++i) {
    if (numbers[i] - numbers[i - 1] != step) return false;
  }
  if (std::all_of(numbers.begin(), numbers.end(), is_year)) return true;
  return numbers.size() >= 4 && !is_number(row.cells.front());
}

/// pandas names columns 0, 1, 2... when they have no names, after an empty cell if it writes row labels.
inline bool counts_from_zero(const Record& row) {
  const std::size_t first = row.cells.front().empty() ? 1 : 0;
  for (std::size_t i = first; i < row.cells.size(); ++i) {
    if (row.cells[i] != std::to_string(i - first)) return false;
  }
  return true;
}

}  // namespace posta::detail

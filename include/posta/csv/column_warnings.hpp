#pragma once

#include <span>
#include <string>
#include <vector>

#include "posta/csv/odd_values.hpp"
#include "posta/csv/table_reader.hpp"

// Words for what is odd about a column of numbers.
namespace posta::detail {

/// "line 7", "lines 7 and 9", or for an array "row 6".
[[gnu::cold]] inline std::string places_of(const TableContent& table, std::span<const Index> rows) {
  std::vector<std::string> numbers;
  for (const Index row : rows.first(std::min(rows.size(), most_listed)))
    numbers.push_back(std::to_string(table.lines.empty() ? table.first_row + row + 1 : table.lines[row]));
  return text(table.lines.empty() ? "row" : "line", rows.size() == 1 ? " " : "s ",
              listing(numbers, rows.size()));
}

/// With NaN for each cell that is no number, or is one of the `codes`.
inline std::vector<double> numbers_in(const Column& column, const std::vector<double>& codes = {}) {
  std::vector<double> values(column.size(), std::numeric_limits<double>::quiet_NaN());
  for (Index row = 0; row < column.size(); ++row) {
    if (std::count(codes.begin(), codes.end(), column.number(row)) == 0) values[row] = column.number(row);
  }
  return values;
}

[[gnu::cold]] inline std::string describe_codes(const TableContent& table, const Column& column,
                                                const std::vector<double>& codes) {
  std::vector<Index> rows;
  for (Index row = 0; row < column.size(); ++row) {
    if (std::count(codes.begin(), codes.end(), column.number(row)) > 0) rows.push_back(row);
  }
  std::vector<std::string> shown;
  shown.reserve(codes.size());
  for (const double code : codes) shown.push_back(plain_text(code));
  return text("column '", column.name, "': ", listing(shown), codes.size() == 1 ? " looks" : " look",
              " like a code for a missing value (", places_of(table, rows), ')');
}

[[gnu::cold]] inline std::string describe_wild(const TableContent& table, const Column& column,
                                               const std::vector<Index>& rows) {
  return text("column '", column.name, "': ", column.shown(rows.front()),
              rows.size() == 1 ? " is" : text(" and ", counted(rows.size() - 1, "other value"), " are"),
              " wild, far beyond all the rest (", places_of(table, rows), ')');
}

/// Empty unless the numbers are in several currencies, or only some are percentages.
[[gnu::noinline]] inline std::string describe_mixed_units(const Column& column) {
  std::vector<std::string> units(column.units().begin(), column.units().end());
  if (units.size() == 1 && units.front() == "%") {
    // Beside 12%, 0.5 is a share, but 50 has probably lost its sign.
    for (Index row = 0; row < column.size() && units.size() == 1; ++row) {
      if (column.unit(row).empty() && std::abs(column.number(row)) > 1) units.emplace_back("plain numbers");
    }
  }
  return units.size() < 2
             ? ""
             : text("column '", column.name, "' mixes ", listing(units), ", which are not one scale");
}

/// For a column that is about to be trained on just as it is.
[[gnu::noinline]] inline void warn_of_odd_values(const TableContent& table, const Column& column,
                                                 bool is_target) {
  const std::string file = table.path.string() + ": ";
  const std::vector<double> codes = missing_codes_in(numbers_in(column));
  if (!codes.empty()) warn(file, describe_codes(table, column, codes), ", and is taken as a number");
  const std::vector<double> values = numbers_in(column, codes);
  if (knee_of_decades(values) > 0) {
    if (is_target)
      warn(file, "column '", column.name,
           "' spans many decades, so its small values will be predicted badly; fit its logarithm, as "
           "fit_table does");
  } else if (const std::vector<Index> wild = wild_among(values); !wild.empty()) {
    warn(file, describe_wild(table, column, wild));
  }
}

}  // namespace posta::detail

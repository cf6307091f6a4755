#pragma once

#include <map>
#include <string>
#include <vector>

#include "posta/tabular/training_table.hpp"

// Reading a table that is to be predicted as the training table was read.
namespace posta {

/// Rows whose value in one column is unlike the training rows'.
struct TableWarning {
  std::string column;
  /// "a value far outside the training data" and so on.
  std::string cause;
  Index rows = 0;
  /// The line and the value of the first such row.
  std::string example;

  std::string message() const {
    return detail::printable(detail::text(
        "column '", column, "': ", rows, rows == 1 ? " row has " : " rows have ", cause, " (", example, ')'));
  }
};

namespace detail {

/// The position of each feature's column: found by name, or by position where either table has no header.
inline std::vector<std::size_t> locate_features(const Schema& schema, const TableAccess& table) {
  const TableContent& content = table.content();
  std::vector<std::string> names;
  names.reserve(schema.features.size());
  for (const Feature& feature : schema.features) names.push_back(feature.name);
  if (schema.has_header && content.has_header) return table.find_all(names, schema.columns);

  std::vector<std::string> expected = schema.columns;
  if (content.columns.size() != expected.size())
    std::erase_if(expected,
                  [&](const std::string& name) { return std::ranges::count(schema.targets, name) > 0; });
  if (content.columns.size() != expected.size()) {
    fail_in(content.path, "it has ", content.columns.size(),
            " columns. With no names to match, it needs the training table's ", schema.columns.size(),
            " in order, or the ", expected.size(), " that are not targets");
  }
  const NameIndex index(expected);
  std::vector<std::size_t> positions;
  positions.reserve(names.size());
  for (const std::string& name : names) positions.push_back(index.matching(name).at(0));
  return positions;
}

inline const char* cause_for_category(const Feature& feature, const Column& column, Index row, double value) {
  const std::string_view words = column.words(row);
  const bool is_plain_gap = is_gap(column, row) && !may_be_value(words);
  if (std::isnan(value))
    return is_plain_gap ? "no category, as no training row did" : "a category that no training row had";
  const bool is_respelt = (may_be_value(words) || (!is_plain_gap && !is_plain_word(words))) &&
                          !column.is_number(row) && !feature.spellings.empty() &&
                          !std::binary_search(feature.spellings.begin(), feature.spellings.end(), words);
  return is_respelt ? "a new spelling, read as the training rows' nearest" : nullptr;
}

/// Null if the cell, which was read as `value`, is like those of the training rows.
inline const char* cause_for_warning(const Feature& feature, const Column& column, Index row, double value) {
  if (feature.kind == Feature::Kind::category) return cause_for_category(feature, column, row, value);
  if (feature.part != DatePart::whole) return nullptr;
  constexpr const char* other_unit = "a currency or another sign that no training row had";
  if (feature.kind == Feature::Kind::mark) return std::isnan(value) ? other_unit : nullptr;
  if (std::isnan(value))
    return feature.flags_gaps ? nullptr : "no value, as no training row did; the median stands in";
  if (const std::string_view unit = column.unit(row); !unit.empty() && unit != feature.unit) {
    // 12% is read as 0.12, where the training rows may have had 12.
    if (!feature.unit.empty() || (unit == "%" && feature.highest > 2)) return other_unit;
  }
  return feature.is_far_out(value) ? "a value far outside the training data" : nullptr;
}

/// [rows, features], as `Feature::read` gives them. Rows unlike the training rows are added to `warnings`.
POSTA_COMPILED_ONCE Tensor<double> read_cells(const Schema& schema, const TableAccess& table,
                                              std::vector<TableWarning>& warnings) {
  const std::vector<std::size_t> positions = locate_features(schema, table);
  auto cells = Tensor<double>::empty({table.table.rows(), std::ssize(positions)});
  std::map<std::pair<std::string, std::string>, std::size_t> places;
  for (std::size_t i = 0; i < warnings.size(); ++i) places[{warnings[i].column, warnings[i].cause}] = i;
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const Column& column = table.usable(positions[i]);
    Feature of_dates;
    if (schema.features[i].reads_dates()) {
      of_dates = schema.features[i];
      of_dates.date_order = date_order_of(table, column, of_dates.date_order);
    }
    const Feature& feature = of_dates.reads_dates() ? of_dates : schema.features[i];
    for (Index row = 0; row < column.size(); ++row) {
      const double value = feature.read(table, column, row);
      cells.data()[(row * positions.size()) + i] = value;
      const char* cause = cause_for_warning(feature, column, row, value);
      if (cause == nullptr) continue;
      const auto [place, is_new] = places.try_emplace({column.name, cause}, warnings.size());
      if (is_new)
        warnings.push_back({column.name, cause, 0,
                            text(table.place(row), ": '", column.shown(row), column.unit(row), '\'')});
      ++warnings[place->second].rows;
    }
  }
  return cells;
}

}  // namespace detail
}  // namespace posta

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
  const bool by_name = schema.has_header && content.has_header;
  std::vector<std::string> expected = schema.columns;
  if (!by_name && content.columns.size() != expected.size())
    std::erase_if(expected,
                  [&](const std::string& name) { return std::ranges::count(schema.targets, name) > 0; });
  if (!by_name && content.columns.size() != expected.size()) {
    fail_in(content.path, "it has ", content.columns.size(),
            " columns. With no names to match, it needs the training table's ", schema.columns.size(),
            " in order, or the ", expected.size(), " that are not targets");
  }
  std::vector<std::size_t> positions;
  positions.reserve(schema.features.size());
  for (const Feature& feature : schema.features)
    positions.push_back(by_name ? table.find(feature.name)
                                : std::ranges::find(expected, feature.name) - expected.begin());
  return positions;
}

/// Null if the value is like those of the training rows.
inline const char* cause_for_warning(const Feature& feature, double value, bool gap) {
  if (feature.kind == Feature::Kind::category) {
    if (!std::isnan(value)) return nullptr;
    return gap ? "no category, as no training row did" : "a category that no training row had";
  }
  if (gap) return feature.flags_gaps ? nullptr : "no value, as no training row did; the median stands in";
  return feature.is_far_out(value) ? "a value far outside the training data" : nullptr;
}

/// [rows, features], as `Feature::read` gives them. Rows unlike the training rows are added to `warnings`.
POSTA_COMPILED_ONCE Tensor<double> read_cells(const Schema& schema, const TableAccess& table,
                                              std::vector<TableWarning>& warnings) {
  const std::vector<std::size_t> positions = locate_features(schema, table);
  auto cells = Tensor<double>::empty({table.table.rows(), std::ssize(positions)});
  for (std::size_t i = 0; i < positions.size(); ++i) {
    Feature feature = schema.features[i];
    const Column& column = table.usable(positions[i]);
    if (feature.kind == Feature::Kind::date)
      feature.date_order = date_order_of(table, column, feature.date_order);
    for (Index row = 0; row < column.size(); ++row) {
      const double value = feature.read(table, column, row);
      cells.data()[(row * positions.size()) + i] = value;
      const char* cause = cause_for_warning(feature, value, is_gap(column, row));
      if (cause == nullptr) continue;
      auto same = std::ranges::find_if(
          warnings, [&](const TableWarning& old) { return old.column == column.name && old.cause == cause; });
      if (same == warnings.end()) {
        const std::string cell = column.is_number(row) ? plain_text(column.number(row))
                                                       : std::string(column.words(row).substr(0, 40));
        same = warnings.insert(same, {column.name, cause, 0, text(table.place(row), ": '", cell, '\'')});
      }
      ++same->rows;
    }
  }
  return cells;
}

}  // namespace detail
}  // namespace posta

#pragma once

#include <algorithm>
#include <ostream>
#include <string>
#include <vector>

#include "posta/csv/table.hpp"
#include "posta/tensor/ranks.hpp"

namespace posta::detail {

/// Tells the user how a table was read for training.
struct Account {
  /// A line for each column.
  std::vector<std::string> columns{};
  std::vector<Index> rows_without_target{};
  /// How many rows have an earlier row's inputs.
  Index repeats = 0;
  std::vector<std::string> warnings{};

  /// Without a log, only what was left out and the warnings are told, on standard error.
  void give(const TableContent& table, std::ostream* log) const {
    const std::string without_target =
        "left out for want of a target: " + places_of(table, rows_without_target);
    if (log == nullptr) {
      if (current_rank() > 0) return;
      if (!rows_without_target.empty()) tell(text("note: ", table.path.string(), ": ", without_target));
      for (const std::string& warning : warnings) warn(table.path.string(), ": ", warning);
      return;
    }
    const Index without = std::ssize(rows_without_target);
    std::string lines = text(printable(table.path.string()), ": ", table.columns.front().size() - without,
                             " rows", without > 0 ? text(", and ", without, " with no target left out") : "",
                             table.has_header ? "" : "; no header, so columns are numbered from 1", '\n');
    for (const PassedOver& some : table.passed_over) lines += text("  (", some.message(), ")\n");
    if (without > 0) lines += text("  (", without_target, ")\n");
    if (table.has_row_labels) lines += "  (left out as row labels: the column with no name)\n";
    if (repeats > 0)
      lines += text("  (", counted(repeats, "row"), " with an earlier row's inputs, kept in its fold)\n");
    lines += of_columns(table);
    for (const std::string& warning : warnings) lines += printable("warning: " + warning) + '\n';
    *log << lines << std::flush;
  }

  std::string of_columns(const TableContent& table) const {
    // UTF-8's continuation bytes take no room on the line.
    const auto letters = [](const std::string& name) {
      return std::ranges::count_if(name, [](char byte) { return (byte & 0xc0) != 0x80; });
    };
    Index widest = 0;
    for (const Column& column : table.columns)
      widest = std::max<Index>(widest, std::min<Index>(letters(column.name), 30));
    std::string lines;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const std::string& name = table.columns[i].name;
      const std::string padding(2 + std::max<Index>(widest - letters(name), 0), ' ');
      lines += printable(text("  ", name, padding, columns[i])) + '\n';
    }
    return lines;
  }
};

}  // namespace posta::detail

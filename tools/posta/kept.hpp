#pragma once

#include <optional>
#include <string>
#include <vector>

#include "input.hpp"

namespace command {

/// The columns that go from the input to the output.
class Kept {
 public:
  Kept(Names wanted, const Input& input, const Names& targets)
      : wanted_(std::move(wanted)), reader_(input.text_reader()), targets_(targets) {}

  void see(const posta::detail::Record& row) {
    if (!wanted_.empty()) rows_.push_back(row.cells);
  }

  /// The header, with the `predicted` names last.
  std::string find_in(const posta::Table& table, const Names& predicted) {
    using Use = posta::detail::TableLayout::Use;
    Names names;
    std::vector<Source> sources;
    for (std::size_t cell = 0, column = 0;
         cell < (reader_ != nullptr ? reader_->places().size() : table.names().size()); ++cell) {
      const Use use = reader_ != nullptr ? reader_->places()[cell].use : Use::data;
      if (use == Use::blank) continue;
      names.push_back(use == Use::data ? table.names()[column] : "index");
      sources.push_back({cell, use == Use::data ? std::optional(column++) : std::nullopt,
                         !targets_.matching(names.back()).empty()});
    }
    std::string header;
    for (const std::size_t position : wanted_among(names, table)) {
      // Earlier predictions give way to the new ones.
      if (std::ranges::count(predicted, names[position]) > 0) continue;
      sources_.push_back(sources[position]);
      header += posta::detail::csv_cell(names[position]) + ',';
    }
    return header + cli::csv_line(predicted);
  }

  /// As the file had them.
  std::string cells(const posta::Table& table, Index row) const {
    std::string line;
    for (const auto& [cell, position, is_target] : sources_) {
      std::string words = reader_ != nullptr ? rows_[row][cell] : "";
      if (const auto* column =
              position ? &posta::detail::TableAccess{table}.content().columns[*position] : nullptr) {
        // `evaluate` must find the same target beside decimal points, and behind no apostrophe.
        const bool is_unsafe = is_target && column->is_number(row) && column->problem.empty() &&
                               (posta::detail::parse_cell(words, '.') != column->number(row) ||
                                posta::detail::csv_cell(words).find('\'') < 2);
        if (reader_ == nullptr || is_unsafe) words = column->shown(row);
      }
      line += posta::detail::csv_cell(words) + ',';
    }
    return line;
  }

  void clear() { rows_.clear(); }

 private:
  struct Source {
    std::size_t cell;
    /// Row labels are no column of the table.
    std::optional<std::size_t> column;
    bool is_target;
  };

  std::vector<std::size_t> wanted_among(const Names& names, const posta::Table& table) const {
    std::vector<std::size_t> positions;
    if (wanted_ == Names{"all"} && !table.contains("all")) {
      for (std::size_t position = 0; position < names.size(); ++position) positions.push_back(position);
      return positions;
    }
    const posta::detail::NameIndex index(names);
    for (const std::string& name : split_names(wanted_, names)) {
      const auto found = index.matching(name);
      // The table words the error for a name that is missing or not unique.
      if (found.size() != 1) posta::detail::TableAccess{table}.find(name);
      positions.push_back(found.back());
    }
    return positions;
  }

  Names wanted_;
  const posta::detail::TableReader* reader_;
  posta::detail::NameIndex targets_;
  std::vector<Source> sources_;
  std::vector<Names> rows_;
};

}  // namespace command

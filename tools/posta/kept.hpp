#pragma once

#include <optional>
#include <string>
#include <vector>

#include "input.hpp"

namespace command {

/// The columns that go from the input to the output.
class Kept {
 public:
  Kept(Names wanted, const Input& input) : wanted_(std::move(wanted)), reader_(input.text_reader()) {}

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
      sources.push_back({cell, use == Use::data ? std::optional(column++) : std::nullopt});
    }
    std::string header;
    for (const std::string& name :
         wanted_ == Names{"all"} && !table.contains("all") ? names : split_names(wanted_, names)) {
      const auto found = posta::detail::matching_names(names, name);
      // Earlier predictions give way to the new ones.
      if (found.size() == 1 && std::ranges::count(predicted, names[found.front()]) > 0) continue;
      sources_.push_back(
          sources[found.size() == 1 ? found.front() : posta::detail::TableAccess{table}.find(name)]);
      header += posta::detail::csv_cell(names[found.at(0)]) + ',';
    }
    return header + cli::csv_line(predicted);
  }

  /// As the file had them, except that numbers with marks are written as the output's are.
  std::string cells(const posta::Table& table, Index row) const {
    std::string line;
    for (const auto& [cell, position] : sources_) {
      std::string words = reader_ != nullptr ? rows_[row][cell] : "";
      if (const auto* column =
              position ? &posta::detail::TableAccess{table}.content().columns[*position] : nullptr) {
        const bool reads_otherwise = column->is_number(row) && column->problem.empty() &&
                                     posta::detail::parse_number<double>(words) != column->number(row) &&
                                     (words.find_first_of(".,") != std::string::npos ||
                                      (!posta::detail::is_digit(words[0]) && words[0] != '+'));
        if (reader_ == nullptr || reads_otherwise)
          words =
              column->is_number(row) ? posta::detail::plain_text(column->number(row)) : column->words(row);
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
  };

  Names wanted_;
  const posta::detail::TableReader* reader_;
  std::vector<Source> sources_;
  std::vector<Names> rows_;
};

}  // namespace command

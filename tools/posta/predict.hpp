#pragma once

#include <iostream>
#include <posta/csv/csv.hpp>

#include "command.hpp"
#include "output.hpp"
#include "scores.hpp"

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
    for (const std::string& name : predicted) header += posta::detail::csv_cell(name) + ',';
    header.back() = '\n';
    return header;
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

inline posta::detail::TableHints hints_from(const posta::detail::Schema& schema) {
  const auto letter = [](const std::string& saved) {
    return saved.empty() ? std::nullopt : std::optional(saved.front());
  };
  std::set<std::string> categories;
  for (const auto& feature : schema.features)
    categories.insert(feature.categories.begin(), feature.categories.end());
  return {.names = schema.has_header ? schema.columns : Names(),
          .categories = std::move(categories),
          .delimiter = letter(schema.delimiter),
          .decimal = letter(schema.decimal)};
}

inline Names prediction_names(const Names& targets) {
  Names names;
  for (const std::string& target : targets) {
    for (const char* part : {"_mean", "_sigma", "_lower", "_upper"}) names.push_back(target + part);
  }
  return names;
}

inline std::string prediction_cells(const posta::Prediction& prediction, const posta::Interval& interval,
                                    Index row) {
  std::string line;
  for (Index target = 0, count = prediction.mean.shape(1); target < count; ++target) {
    for (const auto* part : {&prediction.mean, &prediction.sigma, &interval.lower, &interval.upper})
      line += posta::detail::plain_text(part->data()[(row * count) + target]) += ',';
  }
  line.back() = '\n';
  return line;
}

inline int predict(int argc, char** argv) {
  Command command(
      "predict", "MODEL TABLE",
      "Writes a mean, a sigma and an interval for each row and target, as CSV. Columns are matched by name.");
  Names keep;
  std::optional<double> level;
  bool conformal = false;
  std::string out;
  command.flags.value("--out", "FILE", "default: standard output", cli::word(out));
  command.flags.value("--keep", "NAME,...|all", "columns to carry through; row labels are named index",
                      collect(keep));
  command.flags.value("--level", "P", "of the intervals (default: as the model was fitted)",
                      read_level(level));
  command.flags.toggle("--conformal",
                       "intervals from held-out errors; the default if the model was fitted so", conformal);
  command.allow_devices();
  return command.run(argc, argv, 2, [&] {
    if (out != "-") require_writable(out, command.files);
    auto model = posta::load_table_model(command.files[0]);
    model.to(command.device());
    if (conformal && !model.is_conformal())
      std::cerr << "note: these intervals come from out-of-fold errors, and are approximate; for the "
                   "guarantee, fit with --conformal\n";
    const posta::detail::Schema& schema = posta::detail::TableModelAccess::schema(model);
    Input input(command.files[1], command.reading, hints_from(schema));
    Output output(out);
    Kept kept(keep, input);
    std::vector<posta::TableWarning> warnings;
    const Index rows_at_a_time = std::clamp<Index>(200'000 / std::ssize(schema.columns) / 512, 1, 8) * 512;

    for (bool first = true;; first = false) {
      kept.clear();
      const posta::Table table = input.next(rows_at_a_time, [&](const auto& row) { kept.see(row); });
      if (table.rows() == 0) tell_what_was_passed_over(table);
      if (table.rows() == 0) break;
      std::string csv = first ? kept.find_in(table, prediction_names(model.targets())) : "";
      const posta::Prediction prediction = model.predict(table, warnings);
      const double share = level.value_or(model.level());
      const posta::Interval interval = conformal || model.is_conformal()
                                           ? model.conformal_interval(prediction, share)
                                           : prediction.interval(share);
      for (Index row = 0; row < table.rows(); ++row)
        csv += kept.cells(table, row) + prediction_cells(prediction, interval, row);
      output.write(csv);
    }
    output.finish();
    for (const posta::TableWarning& warning : warnings) std::cerr << "warning: " << warning.message() << '\n';
  });
}

}  // namespace command

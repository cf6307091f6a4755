#pragma once

#include <iostream>

#include "command.hpp"
#include "output.hpp"
#include "scores.hpp"

namespace command {

struct ScoredColumns {
  std::string target;
  std::string mean;
  std::string sigma;
};

/// Each NAME that has NAME_mean and NAME_sigma, as `predict` writes them; or else the columns that are named.
inline std::vector<ScoredColumns> columns_to_score(const posta::Table& table, const ScoredColumns& named) {
  const auto first_of = [&](const std::string& given, const Names& usual) {
    if (!given.empty()) return given;
    const auto found =
        std::ranges::find_if(usual, [&](const std::string& name) { return table.contains(name); });
    return found == usual.end() ? usual.front() : *found;
  };
  std::vector<ScoredColumns> found;
  for (const std::string& name : table.names()) {
    if (name.size() <= 5 || !posta::detail::lowercase(name).ends_with("_mean") || !named.mean.empty() ||
        !named.sigma.empty())
      continue;
    const std::string stem = name.substr(0, name.size() - 5);
    if (table.contains(stem + "_sigma")) found.push_back({stem, name, stem + "_sigma"});
  }
  if (found.size() == 1) found[0].target = first_of(named.target, {found[0].target, "target"});
  if (found.size() > 1 && !named.target.empty())
    found = {{named.target, named.target + "_mean", named.target + "_sigma"}};
  for (const ScoredColumns& columns : found) {
    if (table.contains(columns.target) || !named.target.empty()) continue;
    posta::detail::fail_in(
        posta::detail::TableAccess{table}.content().path, "no column holds the true '", columns.target,
        "'; give --target NAME, or predict with --keep ",
        columns.target.find(' ') == std::string::npos ? columns.target : '"' + columns.target + '"');
  }
  if (!found.empty()) return found;
  // An array's columns have only numbers for names.
  const bool by_position = table.names() == Names{"1", "2", "3"};
  return {{first_of(named.target,
                    by_position ? Names{"1"} : Names{"target", "y", "y_true", "truth", "actual", "observed"}),
           first_of(named.mean,
                    by_position ? Names{"2"} : Names{"mean", "mu", "prediction", "predicted", "y_pred"}),
           first_of(named.sigma, by_position ? Names{"3"} : Names{"sigma", "std", "sd", "y_std"})}};
}

/// The rows that have a target.
inline Scored read_scored(const posta::Table& table, const ScoredColumns& names) {
  const posta::detail::TableAccess access{table};
  const auto& truth = access.usable(access.find(names.target));
  const auto& mean = access.usable(access.find(names.mean));
  const auto& sigma = access.usable(access.find(names.sigma));
  warn_of_odd_values(access.content(), truth, false);
  std::array<std::vector<double>, 3> values;
  for (Index row = 0; row < table.rows(); ++row) {
    if (posta::detail::is_gap(truth, row)) continue;
    for (std::size_t i = 0; const auto* column : {&truth, &mean, &sigma}) {
      if (!column->is_number(row)) access.refuse_as_number(*column, row);
      values[i++].push_back(column->number(row));
    }
    if (sigma.number(row) <= 0)
      posta::detail::fail_in(access.content().path, access.place(row), ", column '", sigma.name,
                             "': a sigma must be above 0, not ", sigma.number(row));
  }
  if (values[0].empty())
    posta::detail::fail_in(access.content().path, "column '", truth.name, "' has no values");
  const auto tensor = [&](std::size_t i) {
    return posta::Tensor<double>({std::ssize(values[i])}, values[i]);
  };
  return {truth.name, {tensor(1), tensor(2)}, tensor(0)};
}

/// The share of targets within the table's own bounds, which need not be a Gaussian's.
inline std::optional<double> share_within_bounds(const posta::Table& table, const ScoredColumns& names) {
  const std::string stem =
      names.mean.substr(0, names.mean.size() - std::min<std::size_t>(names.mean.size(), 4));
  if (!table.contains(stem + "lower") || !table.contains(stem + "upper")) return std::nullopt;
  const posta::detail::TableAccess access{table};
  const auto column = [&](const std::string& name) { return &access.usable(access.find(name)); };
  const auto [truth, lower, upper] =
      std::array{column(names.target), column(stem + "lower"), column(stem + "upper")};
  double known = 0;
  double within = 0;
  for (Index row = 0; row < table.rows(); ++row) {
    if (!truth->is_number(row)) continue;
    if (!lower->is_number(row) || !upper->is_number(row)) return std::nullopt;
    known += 1;
    within += lower->number(row) <= truth->number(row) && truth->number(row) <= upper->number(row) ? 1 : 0;
  }
  return within / known;
}

inline std::string as_json(const Scored& target, double level, std::optional<double> within_bounds) {
  std::vector<Figure> figures = figures_of(target.prediction, target.truth, level);
  figures.push_back({"level", "", level});
  if (within_bounds) figures.push_back({"within_bounds", "", *within_bounds});
  std::string json =
      text("  ", posta::detail::json_string(target.name), ": {\n    \"rows\": ", target.truth.size());
  for (const auto& [key, title, value] : figures)
    json += text(",\n    \"", key, "\": ", std::isfinite(value) ? posta::detail::exact_text(value) : "null");
  return json + "\n  }";
}

inline int evaluate(int argc, char** argv) {
  Command command("evaluate", "TABLE",
                  "Scores any model's predictions, from columns target, mean and sigma, or NAME, NAME_mean "
                  "and NAME_sigma.");
  ScoredColumns named;
  std::optional<double> level;
  std::string report_path;
  bool json = false;
  command.flags.value("--target", "NAME", "the column of true values", cli::word(named.target));
  command.flags.value("--mean", "NAME", "the column of predictions", cli::word(named.mean));
  command.flags.value("--sigma", "NAME", "the column of standard deviations", cli::word(named.sigma));
  command.flags.value("--level", "P", "of the intervals (default 0.95)", read_level(level));
  command.flags.value("--report", "FILE", "also write an HTML report", cli::word(report_path));
  command.flags.toggle("--json", "print every digit, as JSON", json);
  return command.run(argc, argv, 1, [&] {
    command.will_write(report_path);
    Input input = command.table({.names = {"target", "mean", "sigma"}});
    const posta::Table table = input.all();
    tell_what_was_passed_over(table);
    const double share = level.value_or(0.95);
    posta::Report report("The predictions in " + input.name().filename().string());
    Names parts;
    for (const ScoredColumns& columns : columns_to_score(table, named)) {
      const Scored target = read_scored(table, columns);
      const std::optional<double> within = share_within_bounds(table, columns);
      const Index unknown = table.rows() - target.truth.size();
      parts.push_back(
          json ? as_json(target, share, within)
               : text(posta::detail::printable(target.name), ", on ",
                      posta::detail::counted(target.truth.size(), "row"),
                      unknown > 0 ? text(", and ", unknown, " with no target left out") : "", '\n',
                      comparison(target, share, 100),
                      within ? text("  The table's own bounds hold ", *within, " of the targets.\n") : ""));
      if (!report_path.empty()) illustrate(report, target, share);
    }
    if (!report_path.empty()) report.save(report_path);
    Output("").write(json ? "{\n" + posta::detail::join(parts, ",\n") + "\n}\n"
                          : posta::detail::join(parts, "\n"));
  });
}

}  // namespace command

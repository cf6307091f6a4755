#pragma once

#include <iostream>
#include <sstream>

#include "command.hpp"
#include "output.hpp"
#include "scores.hpp"

namespace command {

struct FitFlags {
  posta::TableFitOptions options{.progress = true};
  Names targets, ignore, categorical, numeric, literal;
  std::string method = "posta";
  Names efforts{"low", "normal", "high"};
  std::string effort = "normal";
  std::map<std::string, std::string> method_fields;
  std::optional<double> level;
  bool no_novelty = false;
  std::string out;
  std::string report;

  void declare(cli::Flags& flags) {
    flags.value("--target", "NAME,...", "the columns to predict (default the last), or a file of them",
                collect(targets));
    flags.value("--out", "FILE", "where the model goes; without it, none is saved", cli::word(out));
    flags.value("--report", "FILE", "also write an HTML report", cli::word(report));
    flags.value("--ignore", "NAME,...", "columns to leave out", collect(ignore));
    flags.value("--categorical", "NAME,...", "columns to read as categories", collect(categorical));
    flags.value("--numeric", "NAME,...", "columns to read as numbers, though they look like row labels",
                collect(numeric));
    flags.value("--literal", "NAME,...",
                "columns to take as written, with any -999, outliers or odd spellings", collect(literal));
    flags.value("--group", "NAME", "a column, such as the patient, whose groups new rows will not be of",
                cli::word(options.group));
    flags.value("--time", "NAME", "a column of dates or numbers, if new rows will come later",
                cli::word(options.time));
    flags.value("--weight", "NAME", "a column of sample weights", cli::word(options.weight));
    flags.value("--effort", "LEVEL", "low takes a third of the time of normal, the default, and high more",
                cli::one_of(effort, efforts));
    flags.toggle("--no-novelty", "sigma does not grow away from the rows, and no summary of them is kept",
                 no_novelty);
    flags.value("--level", "P", "of the intervals (default 0.95)", read_level(level));
    flags.toggle("--conformal", "hold out a fifth of the rows, for intervals with a guarantee",
                 options.conformal);
    flags.value("--method", "NAME", "posta (posterior annealing, the default) or a rival",
                cli::one_of(method, posta::method_names()));
    flags.value("--set", "FIELD=VALUE", "one of the method's own settings; may be repeated",
                cli::field(method_fields));
    flags.value("--members", "N", "the members of the ensemble (default 5)",
                cli::number<Index>(options.members, 1, 100));
    flags.value("--steps", "N", "of the longest training run (default: grows with the rows)",
                cli::number<Index>(options.steps, 1, 1'000'000));
    flags.value("--seed", "N", "picks the folds, the weights and every draw (default 0)",
                cli::number(options.seed, std::uint64_t{0}, std::numeric_limits<std::uint64_t>::max()));
  }

  posta::Method<float> chosen_method() const {
    try {
      return posta::method_named(method, method_fields);
    } catch (const posta::Error& error) {
      throw cli::UsageError(std::string("--set: ") + error.what());
    }
  }
};

/// With the targets last, if they have a file of their own, as NumPy's users keep them.
inline posta::Table read_training_table(const Command& command, Names& targets) {
  posta::Table table = command.table({.names = split_names(targets, {})}).all();
  if (targets.size() != 1 || !targets[0].ends_with(".npy") || table.contains(targets[0])) return table;
  const posta::Table more = Input(targets[0], {}, {}).all();
  if (more.rows() != table.rows())
    posta::detail::fail_in(targets[0], "it has ", more.rows(), " rows and the table has ", table.rows());
  posta::detail::TableContent both = posta::detail::TableAccess{table}.content();
  targets.clear();
  for (posta::detail::Column column : posta::detail::TableAccess{more}.content().columns) {
    column.name = targets.emplace_back(more.names().size() == 1 ? "target" : "target" + column.name);
    both.columns.push_back(std::move(column));
  }
  return posta::Table(std::move(both));
}

/// "60% binned, 40% linear".
inline std::string blend_for(const posta::TableModel<>& model, Index target) {
  Names shares;
  for (const auto& part : posta::detail::TableModelAccess::blend(model).parts) {
    if (part.mean_shares[target] > 0) shares.push_back(text(100 * part.mean_shares[target], "% ", part.name));
  }
  return posta::detail::join(shares, ", ");
}

inline void explain(posta::Report& report, const std::vector<posta::ColumnEffect>& effects,
                    const std::string& target, double level) {
  std::vector<std::pair<std::string, double>> importances;
  for (const posta::ColumnEffect& effect : effects) {
    if (effect.target == target) importances.emplace_back(effect.title(), effect.importance);
  }
  report.heading("Which columns matter to " + target)
      .paragraph(
          "How far the prediction moves, as a standard deviation, when only that column varies. Columns "
          "that tell the same thing share the credit.")
      .figures(importances)
      .paragraph(text("Of many categories, the 16 that tell most are shown. Each plot gives every row one "
                      "value of the column, and averages their means and their ",
                      100 * level,
                      "% intervals. The band widens where that makes rows unlike any real ones. It "
                      "shows what the model does, which need not be cause and effect."));
  for (const posta::ColumnEffect& effect : effects) {
    if (effect.target == target && !effect.values.empty()) report.plot(effect_plot(effect));
  }
}

inline void summarise(const posta::TableModel<>& model, const posta::detail::TrainingTable& data,
                      const posta::TableFitOptions& options, const std::string& account,
                      const std::string& report_path) {
  const std::string rows =
      text(options.time.empty() ? "out of fold" : "from the past to the future",
           options.group.empty() ? "" : ", in new groups", options.weight.empty() ? "" : ", drawn by weight");
  posta::Report report("Predicting " + posta::detail::join(model.target_names(), ", "));
  report.paragraph(text(
      "The method ", model.method(), " with ", model.members(), " members. Each row below was predicted ",
      rows, ", by one member that did not see it; the whole ensemble is usually a little better."));
  const auto& [prediction, truth] = model.out_of_fold();
  std::vector<posta::ColumnEffect> effects;
  if (!report_path.empty()) effects = posta::detail::TableModelAccess::effects(model, data);
  for (Index i = 0; const std::string& name : model.target_names()) {
    const Scored target =
        target_of({name, prediction, truth, posta::detail::TableModelAccess::past_constant(model)}, i);
    std::cout << '\n'
              << posta::detail::printable(name) << ", " << rows << ", on " << target.truth.size() << " rows\n"
              << comparison(target, model.level(), 4) << "  The networks' blend: " << blend_for(model, i)
              << "\n  " << in_plain_words(target, model.level()) << '\n';
    if (!report_path.empty()) {
      illustrate(report, target, model.level());
      explain(report, effects, name, model.level());
    }
    ++i;
  }
  if (!report_path.empty()) report.heading("How the table was read").listing(account).save(report_path);
}

/// `predict --out` takes a table, so it is an easy slip here. And what went through a filter cannot be traced
/// to its file.
inline void refuse_to_replace_table(const std::string& out) {
  if (!std::filesystem::is_regular_file(out)) return;
  // In a safetensors file, JSON follows a length of eight bytes.
  const std::string start = posta::detail::GzipReader(out).read(4096);
  if (std::ranges::count(start, '\n') > 1 && start.find('{') != 8)
    throw cli::UsageError(out + " is no model and may be a table, which would be overwritten");
}

inline int fit(int argc, char** argv) {
  Command command(
      "fit", "TABLE",
      "Trains a calibrated ensemble on a table: delimited text or .npy, or - for standard input.");
  FitFlags flags;
  flags.declare(command.flags);
  command.allow_devices();
  command.allow_ranks();
  return command.run(argc, argv, 1, [&] {
    const posta::Method<float> method = flags.chosen_method();
    const std::string target_file =
        flags.targets.size() == 1 && flags.targets[0].ends_with(".npy") ? flags.targets[0] : "";
    command.will_write(flags.out, target_file);
    refuse_to_replace_table(flags.out);
    command.will_write(flags.report, target_file);
    std::ostringstream account;
    posta::TableFitOptions& options = flags.options;
    // The table itself is freed before training.
    const posta::detail::TrainingTable data = [&] {
      const posta::Table table = read_training_table(command, flags.targets);
      options.targets = split_names(flags.targets, table.names());
      options.ignore = split_names(flags.ignore, table.names());
      options.categorical = split_names(flags.categorical, table.names());
      options.numeric = split_names(flags.numeric, table.names());
      options.literal = split_names(flags.literal, table.names());
      options.log = &account;
      return posta::detail::TrainingTable(table, options);
    }();
    const std::string reading = Command::with_flags(account.str());
    // The warnings come last, and the lines about columns are indented.
    const std::size_t end = std::min(reading.find("\nwarning: "), reading.size() - 1) + 1;
    std::cout << reading.substr(0, end) << std::endl;
    std::cerr << reading.substr(end);
    options.level = flags.level.value_or(options.level);
    options.device = command.device();
    options.effort = static_cast<posta::TableEffort>(std::ranges::find(flags.efforts, flags.effort) -
                                                     flags.efforts.begin());
    options.novelty = !flags.no_novelty;

    const auto model = posta::detail::fit_table(data, options, method);
    if (!cli::leads()) return;
    if (!flags.out.empty()) model.save(flags.out);
    summarise(model, data, options, reading, flags.report);
    std::cout << (flags.out.empty() ? "\nThe model was not saved; give --out FILE for that.\n"
                                    : "\nThe model is in " + flags.out + '\n');
  });
}

}  // namespace command

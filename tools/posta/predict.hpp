#pragma once

#include <iostream>
#include <utility>

#include "command.hpp"
#include "kept.hpp"
#include "output.hpp"
#include "scores.hpp"

namespace command {

/// For a list of numbers between `low` and `high`. The flag may be repeated.
inline cli::Reader read_numbers(std::vector<double>& numbers, double low, double high, const char* wanted) {
  return [=, &numbers](const std::string& list) {
    const auto more = posta::detail::from_text<std::vector<double>>(list);
    if (!more || more->empty()) throw cli::UsageError(wanted);
    for (const double number : *more) {
      if (std::isnan(number) || number <= low || number >= high) throw cli::UsageError(wanted);
      if (std::ranges::count(numbers, number) == 0) numbers.push_back(number);
    }
  };
}

struct PredictFlags {
  Names keep;
  std::optional<double> level;
  bool conformal = false;
  std::vector<double> quantiles;
  std::vector<double> thresholds;
  bool novelty = false;
  std::string out;

  void declare(cli::Flags& flags) {
    flags.value("--out", "FILE", "default: standard output", cli::word(out));
    flags.value("--keep", "NAME,...|all", "columns to carry through; row labels are named index",
                collect(keep));
    flags.value("--level", "P", "of the intervals (default: as posta fit was told, or 0.95)",
                read_level(level));
    flags.toggle("--conformal", "intervals from held-out errors; the default if the model was fitted so",
                 conformal);
    flags.value("--quantiles", "P,...", "adds a column such as NAME_q0.1 for each level",
                read_numbers(quantiles, 0, 1, "levels between 0 and 1, such as 0.1,0.5,0.9"));
    flags.value("--above", "VALUE,...", "adds NAME_above_VALUE, the probability of passing each value",
                read_numbers(thresholds, -HUGE_VAL, HUGE_VAL, "numbers, such as 0,2.5"));
    flags.toggle("--novelty", "adds the share of held-out rows that were nearer to the training data",
                 novelty);
  }

  cli::PredictionColumns columns_of(const Names& targets, const posta::Prediction& prediction,
                                    const posta::Interval& interval) const {
    using posta::detail::plain_text;
    cli::PredictionColumns columns(targets, prediction, interval);
    for (const double share : quantiles) columns.add("_q" + plain_text(share), prediction.quantile(share));
    for (const double value : thresholds)
      columns.add("_above_" + plain_text(value), prediction.probability_above(value));
    if (!novelty) return columns;
    if (!prediction.novelty.defined())
      throw posta::Error(
          "--novelty: this model has no summary of its training data; it is from release 1.0, or was fitted "
          "with novelty off");
    columns.add_novelty(prediction.novelty);
    return columns;
  }
};

/// What the command needs of a model, whichever function fitted it.
struct Predictor {
  Names targets;
  posta::detail::TableHints hints;
  /// About how many the table has.
  Index columns;
  std::function<std::pair<posta::Prediction, posta::Interval>(const posta::Table&)> predict;
};

/// A stretch of rows at a time, so that memory does not grow with the table.
inline void write_predictions(const Command& command, const PredictFlags& flags, const Predictor& model) {
  Input input = command.table(model.hints);
  Output output(flags.out);
  Kept kept(flags.keep, input, model.targets);
  cli::UnusualCount unusual;
  const Index rows_at_a_time = std::clamp<Index>(200'000 / model.columns / 512, 1, 8) * 512;
  for (bool first = true;; first = false) {
    kept.clear();
    const posta::Table table = input.next(rows_at_a_time, [&](const auto& row) { kept.see(row); });
    if (table.rows() == 0) {
      tell_what_was_passed_over(table);
      break;
    }
    const auto [prediction, interval] = model.predict(table);
    const cli::PredictionColumns columns = flags.columns_of(model.targets, prediction, interval);
    std::string csv = first ? kept.find_in(table, columns.names()) : "";
    for (Index row = 0; row < table.rows(); ++row) csv += kept.cells(table, row) + columns.line(row);
    output.write(csv);
    unusual.add(prediction, std::ssize(model.targets));
  }
  output.finish();
  if (!flags.novelty) unusual.tell("row", "; --novelty shows which");
}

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

/// For a model of `posta fit` or `fit_table`.
inline void predict_by_table_model(const Command& command, const PredictFlags& flags) {
  auto model = posta::load_table_model(command.files[0]);
  model.to(command.device());
  if (flags.conformal && !model.is_conformal())
    std::cerr << "note: these intervals come from out-of-fold errors, and are approximate; for the "
                 "guarantee, fit with --conformal\n";
  const double level = flags.level.value_or(model.level());
  std::vector<posta::TableWarning> warnings;
  const auto predict = [&](const posta::Table& table) {
    const posta::Prediction prediction = model.predict(table, warnings);
    const bool conformal = flags.conformal || model.is_conformal();
    return std::pair(prediction,
                     conformal ? model.conformal_interval(prediction, level) : prediction.interval(level));
  };
  const auto& schema = posta::detail::TableModelAccess::schema(model);
  write_predictions(command, flags,
                    {model.target_names(), hints_from(schema), std::ssize(schema.columns), predict});
  for (const posta::TableWarning& warning : warnings) std::cerr << "warning: " << warning.message() << '\n';
}

/// For a model of `fit`, in the precision that it was trained in.
template <class T>
void predict_by_model(const Command& command, const PredictFlags& flags) {
  auto model = posta::load<T, posta::Mlp>(command.files[0]);
  model.to(command.device());
  if (flags.conformal)
    throw cli::UsageError("--conformal needs a model of posta fit, which keeps its held-out errors");
  Names columns;
  const auto predict = [&](const posta::Table& table) {
    if (columns.empty()) columns = cli::input_columns(model, table);
    const posta::Prediction prediction = model.predict(cli::inputs_for(model, table, columns));
    return std::pair(prediction, prediction.interval(flags.level.value_or(0.95)));
  };
  write_predictions(command, flags,
                    {cli::output_names(model.target_names(), model.target_shape().size()),
                     {.names = model.input_names()},
                     model.input_shape().size(),
                     predict});
}

inline void require_rows_as_inputs(const posta::SafeTensors& file) {
  const auto found = file.metadata.find("posta.architecture");
  if (found == file.metadata.end() || found->second == "mlp") return;
  const std::map<std::string, std::string> programs{{"dilated_cnn", "lorenz"},
                                                    {"message_passing", "molecules"},
                                                    {"upscaler", "super_resolution"},
                                                    {"unet", "mri"}};
  const std::string& kind = found->second;
  throw posta::FileError(
      text(file.origin().string(), ": ",
           programs.contains(kind)
               ? text("its network, ", kind, ", does not take a table's rows; apply it with ",
                      programs.at(kind), " --model --predict")
               : "its network is not a built-in one, so only a program that has its code can open it"));
}

inline int predict(int argc, char** argv) {
  Command command(
      "predict", "MODEL TABLE",
      "Writes a mean, a sigma and an interval for each row and target, as CSV. Columns are matched by name.\n"
      "MODEL is from posta fit, or an Mlp that a C++ program saved.");
  PredictFlags flags;
  flags.declare(command.flags);
  command.allow_devices();
  return command.run(argc, argv, 2, [&] {
    if (flags.out != "-") command.will_write(flags.out);
    if (command.files[0].ends_with(".csv") && command.files[1].ends_with(".safetensors"))
      throw cli::UsageError("the model comes first, and then the table");
    const posta::SafeTensors file = posta::SafeTensors::load(command.files[0]);
    if (posta::detail::is_table_model(file)) return predict_by_table_model(command, flags);
    require_rows_as_inputs(file);
    const auto is_double = [&](const std::string& name) {
      return name.ends_with("head.weight") && file.dtype(name) == "F64";
    };
    if (std::ranges::any_of(file.names(), is_double)) return predict_by_model<double>(command, flags);
    predict_by_model<float>(command, flags);
  });
}

}  // namespace command

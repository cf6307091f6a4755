#pragma once

#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <posta/io/folder.hpp>
#include <posta/posta.hpp>
#include <string>

#include "../cli/columns.hpp"
#include "batches.hpp"
#include "checksum.hpp"
#include "page.hpp"
#include "resumed_run.hpp"

// What the task programs share: their flags, Ctrl-C, and the files that a run writes.

#ifndef POSTA_DATA_DIR
#define POSTA_DATA_DIR "data"
#endif

namespace task {

inline std::atomic<bool> stop_requested{false};

/// The first signal asks for a checkpoint; a second ends the program at once.
inline void request_stop(int signal) {
  stop_requested = true;
  static_cast<void>(std::signal(signal, cli::end_by));
}

inline std::string bundled(const std::string& file) { return POSTA_DATA_DIR "/" + file; }

inline double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

class Program {
 public:
  /// `predicts` says what --predict takes.
  Program(const std::string& name, const std::string& about, const std::string& predicts)
      : name_(name), flags_(name, "[FLAGS]", about) {
    options_.out = default_out_ = "runs/" + name;
    options_.declare(flags_);
    flags_.value("--model", "FILE", "a saved model to test or apply, instead of training one",
                 cli::word(options_.model));
    flags_.value("--predict", "PATH", "with --model: " + predicts, cli::word(options_.predict));
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  /// For a task's own flags.
  cli::Flags& flags() { return flags_; }
  const Options& options() const { return options_; }

  /// Calls `body<T>()` in the chosen precision, and returns the exit status.
  template <class Body>
  int run(int argc, char** argv, const Body& body) {
    return flags_.run(argc, argv, [&] {
      if (options_.resume && options_.model.empty()) {
        resumed_.emplace(std::filesystem::path(options_.out) / "checkpoint.safetensors");
        add_saved_flags(flags_, *resumed_);
      }
      options_.check();
      require_same_files();
      if (!options_.predict.empty() && !cli::leads()) return;
      if (!options_.model.empty()) follow_saved_model();
      if (options_.predict.empty()) refuse_to_replace_data();
      posta::set_num_threads(options_.threads);
      posta::set_allow_tf32(options_.tf32);
      posta::synchronize(options_.chosen_device());  // Without a GPU, fails before any data is read.
      if (options_.precision == "double") return body.template operator()<double>();
      body.template operator()<float>();
    });
  }

  template <class Value>
  Value by_preset(const Value& quick, const Value& full, const Value& paper) const {
    if (options_.preset == "paper") return paper;
    return options_.preset == "full" ? full : quick;
  }

  /// `usual`, unless this run resumes one whose epochs had another length.
  posta::Index rows_per_epoch(posta::Index usual) const {
    return resumed_ ? resumed_->get<posta::Index>("options.training_rows") : usual;
  }

  /// Release 1.0 parted repeated rows and a subject's visits, and read no TIFF files. A run that it began, or
  /// a model that it saved, must get the same split.
  bool keeps_repeats_together() const {
    if (resumed_) return resumed_->get<bool>("run.keep_repeats_together");
    return options_.model.empty() ||
           posta::SafeTensors::load(options_.model).metadata.contains("posta.metadata.split_repeats");
  }

  /// Trains with a progress bar, and with checkpoints that Ctrl-C also writes. The network, options and
  /// methods given here are the preset's: a checkpoint that is resumed overrides them, and the flags override
  /// both.
  template <class T, class Architecture>
  posta::Model<T> fit(Architecture network, const posta::Dataset& train, const posta::Dataset& validation,
                      const posta::FitOptions& usual, const posta::Ttda& ttda = {}) const {
    return fit_by<T>(
        std::move(network), usual, ttda,
        [&](const Architecture& chosen, const posta::FitOptions& options, const posta::Method<T>& method) {
          if (options_.writes_batches && cli::leads()) write_epochs(output(""), train, validation, options);
          began_fit_ = std::chrono::steady_clock::now();
          return posta::fit<T>(chosen, train, validation, options, method);
        });
  }

  /// The same, for a task whose `train(network, options, method)` returns the model.
  template <class T, class Architecture>
  posta::Model<T> fit_by(Architecture network, const posta::FitOptions& usual, const posta::Ttda& ttda,
                         const auto& train) const {
    if (resumed_) network = resumed_->architecture<Architecture>();
    const posta::FitOptions options = fit_options(usual);
    const Fields fields = options_.with_set_fields(method_fields(ttda));
    const auto method =
        resumed_ ? resumed_->method<T>(fields) : posta::method_named<T>(options_.method, fields);
    for (const int signal : {SIGINT, SIGTERM}) static_cast<void>(std::signal(signal, request_stop));
    cli::handle(SIGHUP, request_stop);
    began_fit_ = std::chrono::steady_clock::now();
    posta::Model<T> model = train(network, options, method);
    fit_seconds_ = seconds_since(began_fit_);
    // The flags name this machine's files, and only a checkpoint needs them.
    std::erase_if(model.metadata(), [](const auto& entry) { return entry.first.starts_with(flag_prefix); });
    return model;
  }

  /// What --model names, on the chosen device.
  template <class T, class Architecture>
  posta::Model<T> saved_model() const {
    auto model = posta::load<T, Architecture>(options_.model);
    model.to(options_.chosen_device());
    return model;
  }

  /// Saves a model that this run trained, unless it was interrupted.
  template <class T>
  void keep(const posta::Model<T>& model) const {
    if (!options_.model.empty()) return;
    if (model.history().interrupted) {
      throw posta::Error("interrupted; to go on from " + output("checkpoint.safetensors").string() +
                         ", add --resume to the command");
    }
    model.save(output("model.safetensors"));
    model.history().save(output("history.csv"));
    cli::set_usual_signals();
  }

  /// Saves the model, scores its prediction of the test set, prints the table and writes the run's files.
  template <class T>
  void report(const posta::Model<T>& model, const posta::Prediction& prediction,
              const posta::Tensor<double>& target, Illustration illustrate = {},
              const posta::Tensor<double>& first_input = {}) const {
    keep(model);
    if (!cli::leads()) return;
    Tally tally(model.sigma_scale(), recalibration_of(model));
    tally.add(prediction, target);
    posta::SafeTensors predictions;
    predictions.put("mean", prediction.mean);
    predictions.put("sigma", prediction.sigma);
    const auto [lower, upper] = prediction.interval();
    predictions.put("lower", lower);
    predictions.put("upper", upper);
    if (prediction.epistemic_sigma.defined()) predictions.put("epistemic_sigma", prediction.epistemic_sigma);
    if (prediction.quantiles.defined()) predictions.put("quantiles", prediction.quantiles);
    if (prediction.novelty.defined()) predictions.put("novelty", prediction.novelty);
    predictions.put("target", target);
    if (first_input.defined()) predictions.put("first_input", first_input);
    if (!illustrate)
      illustrate = [&](posta::Report& report) { report.plot(parity_plot(prediction, target)); };
    finish(model, tally.print(announce(model)), tally.sample(), predictions, illustrate);
  }

  template <class T>
  std::ostream& announce(const posta::Model<T>& model) const {
    return std::cout << "\nOn the test set, with the weights of " << source_of_weights(model.history())
                     << ":\n\n";
  }

  template <class T>
  void finish(const posta::Model<T>& model, Figures figures, const PointSample& sample,
              const posta::SafeTensors& predictions, const Illustration& illustrate) const {
    using posta::detail::exact_text;
    predictions.save(output("predictions.safetensors"));
    const auto& epochs = model.history().epochs;
    const Figures of_test = figures;
    figures.emplace_back("sigma_scale", model.sigma_scale());
    if (const posta::Epoch& result = model.history().result; !epochs.empty()) {
      figures.emplace_back("validation_mae", result.validation_mae);
      figures.emplace_back("validation_nll_raw", result.unscaled_validation_nll());
      figures.emplace_back("validation_ece_raw", result.validation_ece);
    }
    figures.emplace_back("seconds", seconds_since(start_));
    if (!epochs.empty()) figures.emplace_back("fit_seconds", fit_seconds_);
    std::string json = cli::text("{\n  \"method\": ", posta::detail::json_string(model.method()),
                                 ",\n  \"members\": ", model.members(), ",\n  \"seed\": ", options_.seed,
                                 ",\n  \"ranks\": ", cli::current_ranks().size(),
                                 ",\n  \"steps\": ", epochs.empty() ? 0 : epochs.back().step);
    for (const auto& [key, value] : figures)
      json += cli::text(",\n  \"", key, "\": ", std::isfinite(value) ? exact_text(value) : "null");
    const std::string summary =
        cli::text("The method ", model.method(),
                  model.members() > 1 ? cli::text(" with ", model.members(), " members") : "", ", seed ",
                  options_.seed, " and the weights of ", source_of_weights(model.history()), ", on ",
                  options_.data.empty() ? "the program's own data" : options_.data, '.');
    page(name_, summary, model.history(), of_test, sample, illustrate).save(output("report.html"));
    posta::detail::write_file(output("metrics.json"), json + "\n}\n");
    std::cout << "\nThe results are in " << options_.out << "; report.html shows them\n";
  }

  /// For --predict: writes NAME_predictions.csv, with 95% intervals. `labels`, if any, are a first column
  /// `name`.
  void write_predictions(const posta::Prediction& prediction, const cli::Names& targets,
                         const cli::Names& labels = {}) const {
    const cli::PredictionColumns columns(targets, prediction, prediction.interval(0.95));
    const posta::Index rows = prediction.mean.size() / std::ssize(targets);
    std::string csv = (labels.empty() ? "" : "name,") + cli::csv_line(columns.names());
    for (posta::Index row = 0; row < rows; ++row) {
      if (!labels.empty()) csv += posta::detail::csv_cell(labels[row]) + ',';
      csv += columns.line(row);
    }
    const auto path = prediction_output("_predictions.csv");
    posta::detail::write_file(path, csv);
    std::cout << "Wrote " << rows << " predictions, with 95% intervals, to " << path.string() << '\n';
    cli::UnusualCount unusual;
    unusual.add(prediction, std::ssize(targets));
    unusual.tell("prediction");
  }

  /// A path in --out, which is made if it is missing.
  std::filesystem::path output(const std::string& file) const {
    std::error_code error;
    if (cli::leads()) std::filesystem::create_directories(options_.out, error);
    if (error) posta::detail::fail_in(options_.out, "cannot make this folder: ", error.message());
    return std::filesystem::path(options_.out) / file;
  }

  /// The same, named after what --predict names.
  std::filesystem::path prediction_output(const std::string& ending) const {
    return output(posta::detail::bare_name(std::filesystem::weakly_canonical(options_.predict)) + ending);
  }

 private:
  /// Those that the task or the flags for temperatures and priors set.
  Fields method_fields(const posta::Ttda& ttda) const {
    const auto saved_or = [&]<class Choice>(const Choice& usual) {
      return resumed_ ? resumed_->get<Choice>("method") : usual;
    };
    using posta::detail::fields_of;
    if (options_.method == "posta")
      return fields_of(options_.applied_to(saved_or(options_.annealing_of_preset())));
    if (options_.method == "nll") return fields_of(options_.applied_to(saved_or(posta::Nll{})));
    if (options_.method == "ttda") return fields_of(saved_or(ttda));
    return {};
  }

  posta::FitOptions fit_options(const posta::FitOptions& usual) const {
    posta::FitOptions options = options_.of_preset(usual);
    if (resumed_) options.keep_best = true;  // As in release 1.0, whose checkpoints do not say.
    const auto with_flags = [&](const posta::FitOptions& base) { return options_.applied_to(base); };
    options = resumed_ ? resumed_->options(options, with_flags) : with_flags(options);
    options.progress = true;
    options.checkpoint = output("checkpoint.safetensors");
    options.checkpoint_every = std::max<posta::Index>(options.epochs.value_or(1) / 50, 1);
    options.stop = &stop_requested;
    options.metadata = flags_to_keep(flags_, options_);
    // These let a later run with --model find the test split that this model never saw.
    if (options_.test.empty()) options.metadata["split_seed"] = std::to_string(options_.seed);
    if (options_.test.empty() && !options_.data.empty()) options.metadata["split_of"] = "--data";
    if (options_.test.empty() && options.keep_repeats_together)
      options.metadata["split_repeats"] = "together";
    return options;
  }

  std::string source_of_weights(const posta::History& history) const {
    return history.epochs.empty() ? options_.model
                                  : cli::text("epoch ", history.result.number, " of ", history.epochs.size());
  }

  /// `fit` compares only a sample of data that is made on demand, and sees neither test data nor a model.
  void require_same_files() const {
    if (cli::current_ranks().size() == 1) return;
    for (const auto& [flag, path] : {std::pair("--data", options_.data), std::pair("--test", options_.test),
                                     std::pair("--model", options_.model)}) {
      if (path.empty()) continue;
      if (!std::filesystem::exists(path)) posta::detail::fail_in(path, "there is no such file or folder");
      cli::current_ranks().require_same({{cli::text("checksum of ", flag), checksum_of(path)}});
    }
  }

  bool is_in_out(const std::string& path, std::initializer_list<const char*> names) const {
    return std::ranges::any_of(names, [&](const char* name) {
      std::error_code ignored;
      return std::filesystem::equivalent(path, std::filesystem::path(options_.out) / name, ignored);
    });
  }

  void refuse_to_replace_data() const {
    for (const std::string& path : {options_.data, options_.test}) {
      if (is_in_out(path, {"history.csv", "panel.png"}))
        throw cli::UsageError(path + " would be overwritten by a result; give another --out");
    }
  }

  void follow_saved_model() {
    const bool would_replace_its_run =
        options_.predict.empty() &&
        is_in_out(options_.model, {"model.safetensors", "checkpoint.safetensors"});
    if (options_.out == default_out_ || would_replace_its_run) options_.out += "/applied";
    if (!options_.predict.empty() || !options_.test.empty()) return;
    const auto noted = posta::SafeTensors::load(options_.model).metadata;
    const auto seed = noted.find("posta.metadata.split_seed");
    if (seed == noted.end())
      throw cli::UsageError(
          "--model needs --test or --predict: this model does not say which rows its run held out");
    if (noted.contains("posta.metadata.split_of") && options_.data.empty())
      throw cli::UsageError("--model needs --test, --predict, or the --data that its run held rows out of");
    flags_.add("--seed", seed->second);
  }

  std::string name_;
  std::string default_out_;
  Options options_;
  cli::Flags flags_;
  std::optional<SavedRun> resumed_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  mutable std::chrono::steady_clock::time_point began_fit_;
  mutable double fit_seconds_ = 0;
};

}  // namespace task

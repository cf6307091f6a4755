#pragma once

#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <posta/posta.hpp>
#include <string>

#include "task_options.hpp"

// What the task programs share: their flags, Ctrl-C, and the files that a run writes.

#ifndef POSTA_DATA_DIR
#define POSTA_DATA_DIR "data"
#endif

namespace task {

inline std::atomic<bool> stop_requested{false};

/// The first signal asks for a checkpoint; a second ends the program at once.
inline void request_stop(int signal) {
  stop_requested = true;
  static_cast<void>(std::signal(signal, SIG_DFL));
}

inline std::string bundled(const std::string& file) { return POSTA_DATA_DIR "/" + file; }

class Program {
 public:
  Program(const std::string& name, const std::string& about) : flags_(name, "[FLAGS]", about) {
    options_.out = "runs/" + name;
    options_.declare(flags_);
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
      options_.check();
      posta::set_num_threads(options_.threads);
      if (options_.precision == "double") return body.template operator()<double>();
      body.template operator()<float>();
    });
  }

  template <class Value>
  Value by_preset(Value quick, Value full, Value paper) const {
    if (options_.preset == "paper") return paper;
    return options_.preset == "full" ? full : quick;
  }

  /// The task's settings with the flags applied, a progress bar, and checkpoints that Ctrl-C also writes.
  posta::FitOptions fit_options(const posta::FitOptions& settings) const {
    posta::FitOptions options = options_.applied_to(settings);
    std::error_code error;
    std::filesystem::create_directories(options_.out, error);
    if (error) posta::detail::fail_in(options_.out, "cannot make this folder: ", error.message());
    options.progress = true;
    options.checkpoint = output("checkpoint.safetensors");
    options.checkpoint_every = std::max<posta::Index>(options.epochs.value_or(1) / 50, 1);
    options.stop = &stop_requested;
    for (const int signal : {SIGINT, SIGTERM}) static_cast<void>(std::signal(signal, request_stop));
    return options;
  }

  template <class T>
  posta::Method<T> method() const {
    return options_.chosen_method<T>();
  }

  /// Scores the model on the test set, prints the table and writes the run's files.
  template <class T>
  void report(const posta::Model<T>& model, const posta::TensorDataset& validation,
              const posta::TensorDataset& test) const {
    const posta::History& history = model.history();
    if (history.interrupted) {
      throw posta::Error("interrupted; to go on from " + output("checkpoint.safetensors").string() +
                         ", run the same command with --resume");
    }
    model.save(output("model.safetensors"));
    history.save(output("history.csv"));
    const posta::Prediction held_out = model.predict(validation.inputs());
    write_results(model.predict(test.inputs()), test.targets(), history, model.sigma_scale(),
                  posta::sigma_scale(held_out.mean, held_out.sigma, validation.targets()));
  }

 private:
  std::filesystem::path output(const std::string& file) const {
    return std::filesystem::path(options_.out) / file;
  }

  void write_results(const posta::Prediction& prediction, const posta::Tensor<double>& target,
                     const posta::History& history, double sigma_scale, double recalibration) const {
    const posta::Metrics metrics = posta::evaluate(prediction, target, {.recalibration = recalibration});
    const posta::Metrics raw = posta::evaluate(prediction.mean, prediction.sigma / sigma_scale, target);

    posta::SafeTensors predictions;
    predictions.put("mean", prediction.mean);
    predictions.put("sigma", prediction.sigma);
    predictions.put("target", target);
    predictions.save(output("predictions.safetensors"));

    std::string json = "{\n  \"method\": " + posta::detail::json_string(options_.method);
    const auto add = [&](const char* key, auto value) {
      json +=
          cli::text(",\n  \"", key, "\": ", std::isfinite(value) ? posta::detail::exact_text(value) : "null");
    };
    add("seed", options_.seed);
    add("steps", history.epochs.back().step);
    add("seconds", std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count());
    add("mae", metrics.mae);
    add("mse", metrics.mse);
    add("rmse", metrics.rmse);
    add("corr", metrics.corr);
    add("uce", metrics.uce);
    add("recalibrated_uce", metrics.recalibrated_uce.value_or(metrics.uce));
    add("log_likelihood", metrics.log_likelihood);
    add("ece", metrics.ece);
    add("sharpness", metrics.sharpness);
    add("crps", metrics.crps);
    add("coverage95", metrics.coverage);
    add("sigma_scale", sigma_scale);
    add("coverage95_raw", raw.coverage);
    add("uce_raw", raw.uce);
    posta::detail::write_file(output("metrics.json"), json + "\n}\n");

    std::cout << "\nOn " << metrics.count << " test values, with the weights of epoch " << history.best_epoch
              << " of " << history.epochs.size() << ":\n\n"
              << metrics << '\n';
    if (sigma_scale != 1) {
      std::cout << cli::text(std::setprecision(3), "Sigma was scaled by ", sigma_scale,
                             " on validation data; before that, coverage was ", raw.coverage, ".\n");
    }
    std::cout << "The model, predictions, metrics and history are in " << options_.out << '\n';
  }

  Options options_;
  cli::Flags flags_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace task

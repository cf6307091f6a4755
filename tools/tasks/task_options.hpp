#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <posta/posta.hpp>
#include <string>

#include "../cli/flags.hpp"

// The flags that every task takes.

namespace task {

using Fields = std::map<std::string, std::string>;

struct TemperatureFlag {
  double start = 100;
  bool constant = false;

  /// A constant temperature has no cap.
  posta::TemperatureSchedule ending_at(double end, double cap) const {
    if (constant) return posta::TemperatureSchedule::constant(start);
    return {.start = start, .end = std::min(start, end), .cap = cap};
  }

  cli::Reader reader() {
    return [this](const std::string& value) {
      const std::string prefix = "constant:";
      constant = value.starts_with(prefix);
      const auto number =
          value == "off" ? 0.0
                         : posta::detail::parse_number<double>(value.substr(constant ? prefix.size() : 0));
      if (!number || !std::isfinite(*number) || *number < 0)
        throw cli::UsageError("a temperature of 0 or more, constant:T or off");
      start = *number;
    };
  }
};

struct Options {
  std::string data;
  std::string test;
  std::string method = "posta";
  Fields method_fields;
  Fields fit_fields;
  std::optional<posta::Index> members;
  std::string preset = "quick";
  std::uint64_t seed = 0;
  std::optional<posta::Index> epochs;
  std::optional<posta::Index> batch_size;
  std::optional<double> lr;
  std::optional<TemperatureFlag> t2;
  std::optional<TemperatureFlag> t3;
  std::optional<double> t_end;
  std::optional<posta::Prior::Kind> prior;
  std::optional<double> prior_scale;
  bool no_calibration = false;
  bool no_novelty = false;
  std::string precision = "float";
  int threads = 0;
  std::string device = "cpu";
  bool tf32 = false;
  bool resume = false;
  bool writes_batches = false;
  std::string out;
  std::string model;
  std::string predict;

  void declare(cli::Flags& flags) {
    using posta::Index;
    const auto temperature = [](std::optional<TemperatureFlag>& flag) {
      return [&flag](const std::string& value) { flag.emplace().reader()(value); };
    };
    flags.value("--data", "PATH", "your own data", cli::word(data));
    flags.value("--test", "PATH", "test data in the same form, instead of a held-out part", cli::word(test));
    flags.value("--method", "NAME", "posta (posterior annealing, the default) or a rival",
                cli::one_of(method, posta::method_names()));
    flags.value("--set", "FIELD=VALUE", "one of the method's own settings; may be repeated",
                cli::field(method_fields));
    flags.value("--members", "N", "an ensemble of the method", cli::number<Index>(members, 1, 1000));
    flags.choice("--preset", {"quick", "full", "paper"}, "the network and budget", preset);
    flags.value("--seed", "N", "picks the split, the weights and every draw (default 0)",
                cli::number(seed, std::uint64_t{0}, std::numeric_limits<std::uint64_t>::max()));
    flags.value("--epochs", "N", "overrides the preset", cli::number<Index>(epochs, 1, 100'000'000));
    flags.value("--batch-size", "N", "overrides the preset", cli::number<Index>(batch_size, 1, 100'000'000));
    flags.value("--lr", "RATE", "overrides the preset's peak learning rate", cli::number(lr, 0.0, 1e300));
    flags.value("--fit", "FIELD=VALUE", "another of fit's options, such as beta2; may be repeated",
                cli::field(fit_fields));
    flags.value("--t2", "T|constant:T|off", "where T2 starts", temperature(t2));
    flags.value("--t3", "T|constant:T|off", "where T3 starts", temperature(t3));
    flags.value("--t-end", "T", "where annealing ends", cli::number(t_end, 1e-30, 1e30));
    flags.value("--prior", "uniform|gaussian|laplace", "on the weights (default uniform)",
                [this](const std::string& name) {
                  prior = posta::detail::from_text<posta::Prior::Kind>(name);
                  if (!prior) throw cli::UsageError("one of uniform, gaussian, laplace");
                });
    flags.value("--prior-scale", "S", "the prior's scale (default 1)", cli::number(prior_scale, 1e-30, 1e30));
    flags.toggle("--no-calibration", "leave the method's own Gaussian as it is", no_calibration);
    flags.toggle("--no-novelty", "sigma does not grow away from the data, and no summary of it is kept",
                 no_novelty);
    flags.choice("--precision", {"float", "double"}, "of the network", precision);
    flags.value("--threads", "N", "default: every core", cli::number(threads, 1, 1024));
    flags.choice("--device", {"cpu", "cuda"}, "where to compute", device);
    flags.toggle("--tf32", "with --device cuda: faster products, from factors rounded to 10 bits", tf32);
    flags.toggle("--resume", "go on from the checkpoint in --out, with its options", resume);
    flags.toggle("--write-batches", "also write each epoch's batches and the validation set into --out",
                 writes_batches);
    flags.value("--out", "DIR", "where results go (default " + out + ')', cli::word(out));
  }

  void check() const {
    const bool has_prior = prior.value_or(posta::Prior::Kind::uniform) != posta::Prior::Kind::uniform;
    if (!predict.empty() && model.empty()) throw cli::UsageError("--predict needs --model");
    if (!predict.empty() && !test.empty()) cli::warn("--test is not scored, since --predict is given");
    if (!model.empty() && (resume || writes_batches || epochs || batch_size || lr || no_calibration ||
                           no_novelty || t2 || t3 || t_end || method != "posta" || members ||
                           !method_fields.empty() || !fit_fields.empty() || preset != "quick" || has_prior))
      throw cli::UsageError("--model is used as it was saved, so it takes no flags for training");
    if (tf32 && device != "cuda") throw cli::UsageError("--tf32 needs --device cuda");
    if ((t2 && method_fields.contains("t2.start")) || (t3 && method_fields.contains("t3.start")))
      throw cli::UsageError("--t2 and --t3 already set where a temperature starts, so --set cannot");
    if (method != "posta" && (t2 || t3 || t_end))
      throw cli::UsageError("--method " + method + " has no temperatures to set");
    if (method != "posta" && method != "nll" && has_prior)
      throw cli::UsageError("--prior is for --method posta or nll");
    if (prior_scale && !has_prior && !resume)
      throw cli::UsageError("--prior-scale needs --prior gaussian or --prior laplace");
  }

  posta::Device chosen_device() const { return device == "cuda" ? posta::Device::cuda : posta::Device::cpu; }

  /// The task's own options, or the paper's.
  posta::FitOptions of_preset(posta::FitOptions options) const {
    if (preset != "paper") return options;
    options.optimizer = posta::OptimizerKind::adam;
    options.lr = 2e-4;
    options.warmup_steps = 0;
    options.momentum = 0.9;
    options.beta2 = 0.999;
    options.weight_decay = 0;
    options.max_grad_norm = 0;
    options.keep_best = true;
    options.calibrate = false;
    return options;
  }

  posta::Annealing annealing_of_preset() const {
    const posta::TemperatureSchedule cooling{.start = 100, .end = 0.001};
    if (preset == "paper") return {.t2 = cooling, .t3 = cooling, .divide_loss = false};
    return {};
  }

  /// A preset's or a checkpoint's options, as the flags change them.
  posta::FitOptions applied_to(posta::FitOptions options) const {
    if (epochs) options.epochs = epochs;
    if (members) options.members = members;
    options.batch_size = batch_size.value_or(options.batch_size);
    options.lr = lr.value_or(options.lr);
    options.seed = seed;
    options.calibrate = options.calibrate && !no_calibration;
    options.novelty = options.novelty && !no_novelty;
    options.device = chosen_device();
    options.resume = resume;
    if (fit_fields.contains("seed"))
      throw cli::UsageError("--fit: the seed also picks the split; use --seed");
    try {
      return posta::detail::with_fields(options, fit_fields, "fit");
    } catch (const posta::Error& error) {
      throw cli::UsageError(std::string("--fit: ") + error.what());
    }
  }

  posta::Prior applied_to(const posta::Prior& usual) const {
    return {.kind = prior.value_or(usual.kind), .scale = prior_scale.value_or(usual.scale)};
  }

  posta::Annealing applied_to(posta::Annealing annealing) const {
    const auto apply = [&](const std::optional<TemperatureFlag>& flag, posta::TemperatureSchedule& schedule) {
      const TemperatureFlag usual{.start = schedule.start, .constant = schedule.start == schedule.end};
      if (flag || t_end)
        schedule = flag.value_or(usual).ending_at(t_end.value_or(schedule.end), schedule.cap);
    };
    apply(t2, annealing.t2);
    apply(t3, annealing.t3);
    annealing.prior = applied_to(annealing.prior);
    return annealing;
  }

  posta::Nll applied_to(const posta::Nll& nll) const { return {applied_to(nll.prior)}; }

  /// The fields of a preset's or a checkpoint's method, with --set over them. A field that is not one of the
  /// method's is bad usage.
  Fields with_set_fields(const Fields& usual) const {
    Fields fields = method_fields;
    fields.insert(usual.begin(), usual.end());
    try {
      posta::method_named(method, fields);
    } catch (const posta::Error& error) {
      throw cli::UsageError(std::string("--set: ") + error.what());
    }
    return fields;
  }
};

}  // namespace task

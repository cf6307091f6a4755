#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <sstream>
#include <string>

#include "posta/data/split.hpp"
#include "posta/train/model_file.hpp"

// A run's options in its checkpoint. Defaults change between releases, so a resumed run takes from there
// whatever the user has not given.

namespace posta::detail {

inline constexpr const char* options_key = "posta.options";

/// What identifies a run besides its `FitOptions`.
struct RunFacts {
  Index epochs;
  Index training_rows;
  Index validation_rows;
  const char* precision;
  bool has_own_optimizer;
};

/// The options that do not shape the steps, and so may change when a run resumes. Release 1.0 saved none.
void each_free_option(const auto& visit) {
  visit("posta.run.keep_best", &FitOptions::keep_best);
  visit("posta.run.patience", &FitOptions::patience);
  visit("posta.run.calibrate", &FitOptions::calibrate);
  visit("posta.run.novelty", &FitOptions::novelty);
  visit("posta.run.calibrate_shape", &FitOptions::calibrate_shape);
  visit("posta.run.keep_repeats_together", &FitOptions::keep_repeats_together);
  visit("posta.run.checkpoint_every", &FitOptions::checkpoint_every);
}

inline Settings run_settings(const FitOptions& options, const RunFacts& run) {
  Settings settings = settings_of(options, options_key);
  write_setting(settings, "posta.options.epochs", run.epochs);
  write_setting(settings, "posta.options.training_rows", run.training_rows);
  write_setting(settings, "posta.options.validation_rows", run.validation_rows);
  write_setting(settings, "posta.options.custom_optimizer", run.has_own_optimizer, Listing::as_in_files,
                IfAbsent{false});
  settings["posta.options.freeze"] = join(std::set(options.freeze.begin(), options.freeze.end()), ",");
  settings["posta.options.precision"] = run.precision;
  each_free_option([&](const char* key, auto member) { write_setting(settings, key, options.*member); });
  return settings;
}

/// A checkpoint's options, with those that it lacks as in `options`.
inline FitOptions saved_options(const Settings& saved, FitOptions options) {
  read_fields(saved, options_key, options);
  options.epochs = read_setting<Index>(saved, "posta.options.epochs");
  options.members = saved_members(saved);
  options.freeze.clear();
  std::istringstream parts(setting_text(saved, "posta.options.freeze"));
  for (std::string part; std::getline(parts, part, ',');) options.freeze.push_back(part);
  each_free_option([&]<class Value>(const char* key, Value FitOptions::* member) {
    options.*member = read_setting<Value>(saved, key, IfAbsent{options.*member});
  });
  return options;
}

struct Difference {
  std::string name;
  std::string saved;
  std::string given;
};

/// Among the settings at `key` and below it, in words for a message.
inline std::optional<Difference> first_difference(const Settings& saved, const Settings& given,
                                                  const std::string& key) {
  Settings either = settings_under(saved, key);
  overlay(either, settings_under(given, key));
  const auto words = [](const std::optional<std::string>& value) {
    return value && value->empty() ? "empty" : value.value_or("not set");
  };
  for (const auto& [name, unused] : either) {
    const auto old = find_setting(saved, name);
    const auto now = find_setting(given, name);
    if (old != now) return Difference{name.substr(name.find('.') + 1), words(old), words(now)};
  }
  return std::nullopt;
}

inline std::string other_run_message(const Difference& found) {
  return text("it is of another run: its ", found.name, " is ", found.saved, " and this run's is ",
              found.given, "; a run resumes only as it began");
}

[[noreturn]] inline void refuse_other_run(const Difference& found) { fail(other_run_message(found)); }

inline void require_same_run(const Settings& saved, const Settings& given, const std::string& key) {
  if (const auto found = first_difference(saved, given, key)) refuse_other_run(*found);
}

inline void require_architecture(const Settings& saved, const char* name) {
  const std::string& kind = setting_text(saved, "posta.architecture");
  if (kind != name) refuse_other_run({"architecture", kind, name});
}

inline SafeTensors open_checkpoint(const Path& path, Ranks& ranks) {
  SafeTensors file = open_model_file(path, ranks);
  if (!file.metadata.contains("posta.run.step")) fail_in(path, "this is a model, not a checkpoint");
  // Checkpoints from before `freeze` existed.
  file.metadata.emplace("posta.options.freeze", "");
  // Release 1.0 did not save `calibrate`, but shows it: after an epoch, only an uncalibrated run's scale
  // is 1.
  if (find_setting(file.metadata, "posta.run.best_epoch") != "0" &&
      file.get<double>("posta.sigma_scale").item() == 1)
    file.metadata.emplace("posta.run.calibrate", "false");
  // A run that release 1.0 began ends as it would have there.
  for (const char* option : {"novelty", "calibrate_shape", "keep_repeats_together"})
    file.metadata.emplace(key_of("posta.run", option), "false");
  return file;
}

/// The saved settings under `key`, except where the given ones differ from their defaults.
inline Settings given_over_saved(const Settings& given, const Settings& defaults, const Settings& saved,
                                 const std::string& key) {
  Settings merged = choice_in(saved, key);
  Settings either = settings_under(defaults, key);
  overlay(either, settings_under(given, key));
  for (const auto& [name, unused] : either) {
    const auto value = find_setting(given, name);
    if (value == find_setting(defaults, name)) continue;
    merged.erase(name);
    if (value) merged.emplace(name, *value);
  }
  return merged;
}

/// Completes the arguments of `fit` from the checkpoint. Without `resume`, it changes nothing.
class Resumption {
 public:
  POSTA_COMPILED_ONCE Resumption(const FitOptions& given, Ranks& ranks) : given_(given) {
    check(given);
    ranks.require_same({{"options.resume", to_text(given.resume)}});
    if (given.resume) file_ = open_checkpoint(given.checkpoint, ranks);
  }

  POSTA_COMPILED_ONCE FitOptions options() const {
    if (!given_.resume) return given_;
    FitOptions options = given_;
    read([&](const Settings& saved) {
      const FitOptions earlier = saved_options(saved, given_);
      complete(options, options_key);
      if (!options.epochs) options.epochs = earlier.epochs;
      if (!options.members) options.members = earlier.members;
      if (options.freeze.empty()) options.freeze = earlier.freeze;
      const FitOptions defaults;
      each_free_option([&](const char* /*key*/, auto member) {
        if (options.*member == defaults.*member) options.*member = earlier.*member;
      });
      options.metadata.merge(settings_below(saved, metadata_prefix));
      check(options);
    });
    return options;
  }

  /// For a `fit` that holds out its own validation rows.
  POSTA_COMPILED_ONCE SplitOptions hold_out(Index rows) const {
    const FitOptions all = options();
    SplitOptions split{.validation = all.validation,
                       .test = 0,
                       .seed = all.seed,
                       .groups = all.groups,
                       .times = all.times,
                       .keep_repeats_together = all.keep_repeats_together};
    read([&](const Settings& saved) {
      const auto held = read_setting<Index>(saved, "posta.options.validation_rows");
      if (given_.validation == FitOptions().validation && held > 0 && held < rows)
        split.validation = static_cast<double>(held) / static_cast<double>(rows);
    });
    return split;
  }

  template <class Architecture>
  void complete_architecture(Architecture& architecture) const {
    read([&](const Settings& saved) {
      require_architecture(saved, Fields<Architecture>::name);
      complete(architecture, "posta.architecture");
    });
  }

  /// Only the fields come from the checkpoint: to look the method up by name, every `fit` would compile them
  /// all.
  template <class T>
  void complete_method(Method<T>& given) const {
    read([&](const Settings& saved) {
      const Settings& own = MethodAccess::settings(given);
      if (method_title(saved) != method_title(own))
        refuse_other_run({"method", method_title(saved), method_title(own)});
      MethodAccess::settings(given) = given_over_saved(own, MethodAccess::defaults(given), saved, method_key);
    });
  }

  /// With the checkpoint's units, unless some are `given`. `load_checkpoint` still notices other data, by its
  /// means and deviations.
  Side side(const std::string& key, Side surveyed, const Units& given) const {
    read([&](const Settings& /*saved*/) {
      const Side earlier = read_side(file_, key);
      if (given.scale.empty() && earlier.shape == surveyed.shape) surveyed.scaler = earlier.scaler;
    });
    return surveyed;
  }

 private:
  void read(FunctionRef<void(const Settings&)> use) const {
    if (given_.resume) reading(file_, [&] { use(file_.metadata); });
  }

  template <class Value>
  void complete(Value& value, const std::string& key) const {
    read_fields(given_over_saved(settings_of(value, key), settings_of(Value{}, key), file_.metadata, key),
                key, value);
  }

  const FitOptions& given_;
  SafeTensors file_;
};

}  // namespace posta::detail

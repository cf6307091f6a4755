#pragma once

#include <string>
#include <utility>

#include "posta/methods/by_name.hpp"
#include "posta/train/resume.hpp"

namespace posta::detail {

/// A checkpoint, for a program that knows exactly which options its user gave, as `fit` cannot. What differs
/// from the checkpoint is refused even if it is a default. Errors name the file.
class SavedRun {
 public:
  explicit SavedRun(const Path& checkpoint) : file_(open_checkpoint(checkpoint, current_ranks())) {}

  /// The setting "posta." + `key`, such as "options.seed".
  template <class Value = std::string>
  Value get(const std::string& key) const {
    return reading(file_, [&] { return read_setting<Value>(file_.metadata, "posta." + key); });
  }

  /// The entries of `FitOptions::metadata` that start with `prefix`, without it.
  Settings metadata(const std::string& prefix) const {
    return settings_below(file_.metadata, metadata_prefix + prefix);
  }

  template <class Architecture>
  Architecture architecture() const {
    reading(file_, [&] { require_architecture(file_.metadata, Fields<Architecture>::name); });
    return get<Architecture>("architecture");
  }

  /// `change(options)` applies the user's wishes to the saved options. `usual` gives those that the file
  /// lacks.
  template <class Change>
  FitOptions options(const FitOptions& usual, const Change& change) const {
    return reading(file_, [&] {
      const FitOptions saved = saved_options(file_.metadata, usual);
      FitOptions wanted = change(saved);
      require_same_run(settings_of(saved, options_key), settings_of(wanted, options_key), options_key);
      return wanted;
    });
  }

  /// `fields` are those that the user gave.
  template <class T>
  Method<T> method(const Settings& fields) const {
    return reading(file_, [&] {
      Method<T> wanted = built_in_method<T>(get("method"), fields, &file_.metadata);
      require_same_run(file_.metadata, MethodAccess::settings(wanted), method_key);
      return wanted;
    });
  }

  [[noreturn]] void refuse(const Difference& found) const {
    fail_in(file_.origin(), other_run_message(found));
  }

 private:
  SafeTensors file_;
};

}  // namespace posta::detail

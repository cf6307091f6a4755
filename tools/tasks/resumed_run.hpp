#pragma once

#include <filesystem>
#include <posta/methods/saved_run.hpp>
#include <set>
#include <string>
#include <vector>

#include "task_options.hpp"

// Presets change between releases, so --resume takes from the checkpoint all that the flags do not give.
namespace task {

using posta::detail::SavedRun;

inline constexpr const char* flag_prefix = "flag.";

/// As metadata: the flags that a checkpoint's own settings do not reflect, such as --data and a task's own.
inline Fields flags_to_keep(const cli::Flags& flags, const Options& options) {
  const std::set<std::string> left_out{"--method",      "--set",
                                       "--members",     "--seed",
                                       "--epochs",      "--batch-size",
                                       "--lr",          "--fit",
                                       "--t2",          "--t3",
                                       "--t-end",       "--prior",
                                       "--prior-scale", "--no-calibration",
                                       "--no-novelty",  "--precision",
                                       "--threads",     "--device",
                                       "--tf32",        "--resume",
                                       "--out",         "--write-batches"};
  Fields kept{{cli::text(flag_prefix, "--preset"), options.preset}};
  for (const auto& [name, value] : flags.given()) {
    const bool is_path = name == "--data" || name == "--test";
    if (!left_out.contains(name))
      kept[flag_prefix + name] = is_path ? std::filesystem::absolute(value).string() : value;
  }
  return kept;
}

/// Gives the command line the flags of the run that it resumes.
inline void add_saved_flags(cli::Flags& flags, const SavedRun& run) {
  Fields earlier = run.metadata(flag_prefix);
  std::vector<std::string> binding{"--method", "--preset", "--any-way-up"};
  // Release 1.0 kept no flags.
  if (earlier.empty()) binding = {"--method"};
  earlier["--method"] = run.get("method");
  earlier["--seed"] = run.get("options.seed");
  earlier["--precision"] = run.get("options.precision");
  // `fit` refuses what differs among the rest, but could not notice these.
  for (const auto& [name, value] : flags.given()) {
    if (std::ranges::count(binding, name) == 0) continue;
    if (!earlier.contains(name)) run.refuse({name, "not given", "given"});
    if (earlier[name] != value) run.refuse({name.substr(2), earlier[name], value});
  }
  for (const auto& [name, value] : earlier) {
    if (!flags.takes(name)) run.refuse({name, "given", "not a flag of this program"});
    if (!flags.given().contains(name)) flags.add(name, value);
  }
}

}  // namespace task

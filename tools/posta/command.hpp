#pragma once

#include <filesystem>
#include <functional>
#include <list>
#include <posta/posta.hpp>
#include <string>

#include "input.hpp"

namespace command {

/// Whether or not it exists yet.
inline bool are_one_file(const std::string& path, const std::string& other) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const auto whole = [&](const std::string& name) {
    return fs::weakly_canonical(fs::absolute(name, ignored), ignored);
  };
  return fs::equivalent(path, other, ignored) || (!whole(path).empty() && whole(path) == whole(other));
}

/// What the commands that read a table share: their files, their flags for reading, and the wording of
/// errors.
class Command {
 public:
  cli::Flags flags;
  Names files;
  posta::TableOptions reading;

  Command(const std::string& name, const std::string& synopsis, const std::string& about)
      : flags("posta " + name, synopsis + " [FLAGS]", about) {
    flags.positionals(files);
  }
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  void allow_devices() {
    flags.choice("--device", {"cpu", "cuda"}, "where to compute", device_);
    flags.value("--threads", "N", "default: every core", cli::number(threads_, 1, 1024));
  }

  /// Otherwise the first rank does it all.
  void allow_ranks() { uses_ranks_ = true; }

  posta::Device device() const { return device_ == "cuda" ? posta::Device::cuda : posta::Device::cpu; }

  /// Finds before any work what would stop a result from being written, or would cost the user a file.
  void will_write(const std::string& path, const std::string& another_input = "") {
    if (path.empty() || !cli::leads()) return;
    Names others = files;
    others.insert(others.end(), outputs_.begin(), outputs_.end());
    others.push_back(another_input);
    for (const std::string& other : others) {
      if (are_one_file(path, other))
        throw cli::UsageError(path + " is named twice, and would be overwritten");
    }
    const posta::detail::ReplacingFile never_finished(path);
    claims_.emplace_back(path);
    outputs_.push_back(path);
  }

  Input table(const posta::detail::TableHints& hints) const {
    return {files.back(), reading, hints, outputs_};
  }

  /// The last of the files is the table, and by default standard input.
  int run(int argc, char** argv, std::size_t file_count, const std::function<void()>& body) {
    declare(flags, reading);
    return flags.run(argc, argv, [&] {
      if (!uses_ranks_ && !cli::leads()) return;
      if (files.size() + 1 == file_count && !posta::detail::is_terminal(stdin)) files.emplace_back("-");
      if (files.size() > file_count)
        throw cli::UsageError("unexpected argument '" + files[file_count] +
                              "'; a name with spaces needs quotes");
      if (files.size() < file_count)
        throw cli::UsageError(file_count == 1 ? "it needs a table" : "it needs a model and a table");
      if (uses_ranks_ && cli::current_ranks().size() > 1 && files.back() == "-")
        throw cli::UsageError("only one rank gets standard input, so name the table's file");
      refuse_to_print_into_input();
      posta::set_num_threads(threads_);
      try {
        posta::synchronize(device());  // Without a GPU, fails before any data is read.
        body();
      } catch (const posta::Error& error) {
        throw posta::Error(with_flags(error.what()));
      }
    });
  }

  /// The library's advice names its options.
  static std::string with_flags(std::string message) {
    constexpr std::array names{std::pair("set TableOptions::header", "give --header yes or --header no"),
                               std::pair("set TableOptions::decimal", "give --decimal . or --decimal ,"),
                               std::pair("set TableOptions::day_first", "give --dates dmy or --dates mdy"),
                               std::pair("TableFitOptions::", "--"), std::pair("fit_table: ", "")};
    for (const auto& [option, flag] : names) posta::detail::replace_all(message, option, flag);
    return message;
  }

 private:
  void refuse_to_print_into_input() const {
    for (const std::string& file : files) {
      const std::string input = file == "-" ? "/dev/stdin" : file;
      if (std::error_code ignored;
          std::filesystem::is_regular_file(input, ignored) && are_one_file(input, "/dev/stdout"))
        throw cli::UsageError(file + " is both read and the standard output");
    }
  }

  Names outputs_;
  std::list<posta::detail::Claim> claims_;
  std::string device_ = "cpu";
  int threads_ = 0;
  bool uses_ranks_ = false;
};

}  // namespace command

#pragma once

#include <algorithm>
#include <cmath>
#include <exception>
#include <functional>
#include <iomanip>
#include <iostream>
#include <map>
#include <optional>
#include <posta/core/warn.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "job.hpp"
#include "signals.hpp"

// The command line of the project's programs.

namespace cli {

using posta::detail::text, posta::detail::warn;

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Reads a flag's value, or throws a UsageError that says what it should have been.
using Reader = std::function<void(const std::string& value)>;

template <class Number>
Number number_within(const std::string& value, Number low, Number high) {
  const auto number = posta::detail::parse_number<Number>(value);
  if (number && *number >= low && *number <= high) return *number;
  throw UsageError(text(std::integral<Number> ? "a whole number" : "a number", " from ", low, " to ", high));
}

template <class Number, class Destination>
Reader number(Destination& destination, Number low, Number high) {
  return
      [&destination, low, high](const std::string& value) { destination = number_within(value, low, high); };
}

inline Reader word(std::string& destination) {
  return [&destination](const std::string& value) {
    if (value.empty()) throw UsageError("a value");
    destination = value;
  };
}

inline Reader one_of(std::string& destination, const std::vector<std::string>& choices) {
  return [&destination, choices](const std::string& value) {
    if (std::count(choices.begin(), choices.end(), value) == 0)
      throw UsageError("one of " + posta::detail::join(choices, ", "));
    destination = value;
  };
}

/// For FIELD=VALUE, which may be repeated.
inline Reader field(std::map<std::string, std::string>& fields) {
  return [&fields](const std::string& pair) {
    const std::size_t sign = pair.find('=');
    if (sign == std::string::npos) throw UsageError("a field, '=' and its value");
    fields[pair.substr(0, sign)] = pair.substr(sign + 1);
  };
}

class Flags {
 public:
  /// `synopsis` follows the program's name in the help.
  Flags(std::string program, std::string synopsis, std::string about)
      : program_(std::move(program)), synopsis_(std::move(synopsis)), about_(std::move(about)) {}

  void value(const std::string& name, const std::string& placeholder, const std::string& help, Reader read) {
    flags_.push_back({name, placeholder, help, std::move(read)});
  }

  void toggle(const std::string& name, const std::string& help, bool& destination) {
    value(name, "", help, [&destination](const std::string&) { destination = true; });
  }

  void choice(const std::string& name, const std::vector<std::string>& choices, const std::string& help,
              std::string& destination) {
    value(name, posta::detail::join(choices, "|"), text(help, " (default ", destination, ')'),
          one_of(destination, choices));
  }

  /// The flags on the command line, each with its last value.
  const std::map<std::string, std::string>& given() const { return given_; }

  bool takes(const std::string& name) const { return std::ranges::count(flags_, name, &Flag::name) > 0; }

  /// Acts as if the command line had this flag too.
  void add(const std::string& name, const std::string& value) {
    const Flag& flag = find(name);
    try {
      flag.read(value);
    } catch (const UsageError& expected) {
      throw UsageError(text(name, " takes ", expected.what(), ", not '", value, '\''));
    }
    given_[name] = value;
  }

  /// Accepts arguments that are not flags.
  void positionals(std::vector<std::string>& destination) { positionals_ = &destination; }

  /// Reads the arguments and calls `body`. Returns the exit status: 0, 1 for a failure, 2 for bad usage.
  int run(int argc, char** argv, const std::function<void()>& body) {
    const Job job(program_);
    set_usual_signals();
    try {
      current_ranks().together("main", [&] { read_and_call({argv + 1, argv + argc}, body); });
      return 0;
    } catch (const UsageError& error) {
      std::cerr << program_ << ": " << error.what() << "\nSee " << program_ << " --help.\n";
      return 2;
    } catch (const std::exception& error) {
      std::cerr << program_ << ": " << error.what() << '\n';
      return 1;
    }
  }

 private:
  struct Flag {
    std::string name;
    /// Empty if the flag takes no value.
    std::string placeholder;
    std::string help;
    Reader read;
  };

  const Flag& find(const std::string& name) const {
    const auto flag = std::ranges::find(flags_, name, &Flag::name);
    if (flag == flags_.end()) throw UsageError("unknown flag " + name);
    return *flag;
  }

  void read_and_call(const std::vector<std::string>& arguments, const std::function<void()>& body) {
    if (std::ranges::count(arguments, "--help") + std::ranges::count(arguments, "-h") > 0)
      return print_help();
    std::map<std::string, std::string> agreed;
    for (std::span rest(arguments); !rest.empty();) rest = rest.subspan(read_one(rest, agreed));
    // Machines may differ in their cores.
    agreed.erase("--threads");
    current_ranks().require_same({{"program", program_}});
    current_ranks().require_same(agreed);
    body();
  }

  /// Returns how many arguments it used, and notes what all ranks must agree on.
  std::size_t read_one(std::span<const std::string> arguments, std::map<std::string, std::string>& agreed) {
    const std::string& argument = arguments.front();
    if (!argument.starts_with('-') || argument == "-") {
      if (positionals_ == nullptr) throw UsageError(text("unexpected argument '", argument, '\''));
      positionals_->push_back(argument);
      return 1;
    }
    const std::string name = argument.substr(0, argument.find('='));
    const std::string& placeholder = find(name).placeholder;
    const bool attached = name != argument;
    const bool follows = !attached && !placeholder.empty();
    if (attached && placeholder.empty()) throw UsageError(name + " takes no value");
    if (follows && (arguments.size() < 2 || arguments[1].starts_with("--")))
      throw UsageError(name + " needs a value");
    const std::string value = follows ? arguments[1] : argument.substr(name.size() + (attached ? 1 : 0));
    add(name, value);
    const bool is_path = placeholder == "PATH" || placeholder == "FILE" || placeholder == "DIR";
    std::string& noted = agreed[name];
    noted += (noted.empty() ? "" : " ") + (is_path || value.empty() ? "given" : value);
    return follows ? 2 : 1;
  }

  void print_help() const {
    std::cout << "Usage: " << program_ << ' ' << synopsis_ << "\n\n" << about_ << "\n\n";
    for (const Flag& flag : flags_) {
      std::cout << "  " << std::left << std::setw(34) << flag.name + ' ' + flag.placeholder << flag.help
                << '\n';
    }
  }

  std::string program_;
  std::string synopsis_;
  std::string about_;
  std::vector<Flag> flags_;
  std::map<std::string, std::string> given_;
  std::vector<std::string>* positionals_ = nullptr;
};

}  // namespace cli

#pragma once

#include <doctest/doctest.h>

#include <iostream>
#include <sstream>
#include <string>
#include <utility>

#include "posta/core/warn.hpp"

namespace test {

/// Keeps what goes to a stream while it lives.
class Told {
 public:
  explicit Told(std::ostream& stream = std::cerr) : stream_(&stream), usual_(stream.rdbuf(&buffer_)) {}
  ~Told() { stream_->rdbuf(usual_); }
  Told(const Told&) = delete;
  Told& operator=(const Told&) = delete;

  std::string all() const { return buffer_.str(); }

  /// For CHECK.
  bool says(const std::string& words) const {
    const bool found = all().find(words) != std::string::npos;
    if (!found) MESSAGE("it said: ", all());
    return found;
  }

 private:
  std::stringbuf buffer_;
  std::ostream* stream_;
  std::streambuf* usual_;
};

/// The warnings of an action, even those that standard error has had before.
inline std::string warnings_of(const auto& action) {
  static std::string lines;
  posta::set_warning_handler([](const char* line) { lines += line; });
  action();
  posta::set_warning_handler(nullptr);
  return std::exchange(lines, {});
}

}  // namespace test

#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <iomanip>
#include <string>
#include <string_view>

#include "posta/core/shape.hpp"
#include "posta/io/unicode.hpp"

// As much JSON as a safetensors header needs.

namespace posta::detail {

inline std::string json_string(std::string_view words) {
  if (!is_utf8(words)) fail("safetensors: names and metadata must be UTF-8, and '", words, "' is not");
  std::string quoted = "\"";
  for (const char letter : words) {
    if (static_cast<unsigned char>(letter) < 0x20) {
      quoted += text("\\u", std::hex, std::setw(4), std::setfill('0'), static_cast<int>(letter));
      continue;
    }
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

/// Reads the values that its caller expects, in order, and builds no tree.
class JsonReader {
 public:
  explicit JsonReader(std::string_view json) : json_(json) {}

  /// `read_value(key)` must read each member's value.
  void object(const auto& read_value) {
    sequence('{', '}', [&] {
      const std::string key = string();
      expect(':');
      read_value(key);
    });
  }

  void array(const auto& read_item) { sequence('[', ']', read_item); }

  /// A whole number that is not negative.
  Index count() {
    skip_space();
    Index number = -1;
    const char* first = json_.data() + position_;
    position_ += std::from_chars(first, json_.data() + json_.size(), number).ptr - first;
    if (number < 0) unexpected("a count");
    return number;
  }

  std::string string() {
    expect('"');
    std::string value;
    while (!take("\"")) {
      if (position_ == json_.size()) unexpected("the end of a string");
      if (json_[position_] == '\\') {
        value += escape();
      } else {
        value += json_[position_++];
      }
    }
    return value;
  }

  bool null() {
    skip_space();
    return take("null");
  }

  void end() {
    skip_space();
    if (position_ != json_.size()) unexpected("the end");
  }

 private:
  void sequence(char open, char close, const auto& read_item) {
    expect(open);
    if (accept(close)) return;
    read_item();
    while (accept(',')) read_item();
    expect(close);
  }

  std::string escape() {
    // A run of \u escapes is decoded together, since two may form a surrogate pair.
    std::u16string units;
    while (take("\\u")) {
      const std::string_view digits = json_.substr(position_, 4);
      const char* first = digits.data();
      std::uint16_t unit = 0;
      if (std::from_chars(first, first + digits.size(), unit, 16).ptr - first != 4)
        unexpected("four hex digits");
      units += static_cast<char16_t>(unit);
      position_ += 4;
    }
    if (!units.empty()) return utf16_to_utf8(units);
    constexpr std::string_view codes = "\"\\/bfnrt";
    constexpr std::string_view meanings = "\"\\/\b\f\n\r\t";
    ++position_;  // The backslash.
    if (position_ == json_.size()) unexpected("an escape");
    const std::size_t which = codes.find(json_[position_++]);
    if (which == std::string_view::npos) unexpected("an escape");
    return {meanings[which]};
  }

  void skip_space() { position_ = std::min(json_.find_first_not_of(" \t\r\n", position_), json_.size()); }

  bool take(std::string_view word) {
    const bool found = json_.substr(position_).starts_with(word);
    if (found) position_ += word.size();
    return found;
  }

  bool accept(char mark) {
    skip_space();
    return take({&mark, 1});
  }

  void expect(char mark) {
    if (!accept(mark)) unexpected(text('\'', mark, '\''));
  }

  [[noreturn]] void unexpected(const std::string& wanted) const {
    fail("expected ", wanted, " at byte ", position_);
  }

  std::string_view json_;
  std::size_t position_ = 0;
};

}  // namespace posta::detail

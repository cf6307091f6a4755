#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "posta/io/gzip.hpp"
#include "posta/io/unicode.hpp"

// The lines, words and numbers of an XYZ file.

namespace posta::detail {

/// The lines of a text file that may be gzipped, read a piece at a time.
class LineReader {
 public:
  explicit LineReader(const Path& path) : path_(path), file_(path), buffer_(file_.read(piece)) {
    const bool is_utf16 = buffer_.starts_with("\xff\xfe") || buffer_.starts_with("\xfe\xff");
    if (is_utf16) buffer_ = decode_text(buffer_ + file_.read());
    if (buffer_.starts_with(byte_order_mark)) start_ = byte_order_mark.size();
  }

  /// The next line, valid until the one after it is read. Empty at the end of the file.
  std::optional<std::string_view> next() {
    const std::size_t end = find_line_end();
    if (start_ >= buffer_.size()) return std::nullopt;
    std::string_view line = std::string_view(buffer_).substr(start_, end - start_);
    start_ = std::min(end + 1, buffer_.size());
    ++line_number_;
    while (line.ends_with('\r')) line.remove_suffix(1);
    return line;
  }

  /// The message names the line last read.
  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    fail_in(path_, "line ", line_number_, ": ", parts...);
  }

 private:
  static constexpr std::size_t piece = std::size_t{1} << 16U;
  static constexpr std::size_t longest_line = std::size_t{1} << 24U;
  static constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

  std::size_t find_line_end() {
    std::size_t end = buffer_.find('\n', start_);
    while (end == std::string::npos) {
      buffer_.erase(0, start_);
      start_ = 0;
      const std::size_t searched = buffer_.size();
      if (searched > longest_line) fail_in(path_, "line ", line_number_ + 1, ": too long to be text");
      buffer_ += file_.read(piece);
      const bool file_has_ended = buffer_.size() == searched;
      if (file_has_ended) return searched;
      end = buffer_.find('\n', searched);
    }
    return end;
  }

  Path path_;
  GzipReader file_;
  std::string buffer_;
  std::size_t start_ = 0;
  std::size_t line_number_ = 0;
};

using Words = std::vector<std::string_view>;

inline Words split_words(std::string_view line, std::string_view separators = " \t") {
  const auto is_separator = [&](char letter) { return std::ranges::count(separators, letter) > 0; };
  Words words;
  words.reserve(8);
  for (std::size_t begin = 0; begin < line.size();) {
    std::size_t end = begin;
    while (end < line.size() && !is_separator(line[end])) ++end;
    if (end > begin) words.push_back(line.substr(begin, end - begin));
    begin = end + 1;
  }
  return words;
}

/// A number that may have a leading plus, or the exponents of Mathematica (1.5*^-6) and Fortran (1.5D-6).
inline std::optional<double> parse_scientific(std::string_view word) {
  if (const auto plain = parse_number<double>(word)) return plain;
  std::string number(word.substr(word.starts_with('+') && !word.starts_with("+-") ? 1 : 0));
  for (const std::string_view exponent : {"*^", "D", "d"}) {
    if (const auto at = number.find(exponent); at != std::string::npos)
      number.replace(at, exponent.size(), "e");
  }
  return parse_number<double>(number);
}

/// Words from a file, made safe for a message however long or binary they are.
inline std::string excerpt(std::string_view words) {
  constexpr std::size_t longest = 40;
  std::string shown(words.substr(0, longest));
  for (char& letter : shown) {
    if (letter == '\t') letter = ' ';
    if (letter < ' ' || letter > '~') letter = '?';
  }
  return text('\'', shown, words.size() > longest ? "...'" : "'");
}

}  // namespace posta::detail

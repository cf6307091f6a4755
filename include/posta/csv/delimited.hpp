#pragma once

#include <algorithm>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "posta/core/shape.hpp"
#include "posta/csv/cell.hpp"

// Splits text into rows and cells.

namespace posta::detail {

struct Record {
  /// The line on which the record starts, counting from 1.
  Index line = 0;
  std::vector<std::string> cells{};
  bool starts_with_quote = false;
  bool has_open_quote = false;
  bool follows_blank_row = false;

  /// A lone "" is how pandas writes a gap in a table of one column.
  bool is_blank() const {
    if (starts_with_quote && cells.size() == 1) return false;
    return std::all_of(cells.begin(), cells.end(), [](const std::string& cell) { return cell.empty(); });
  }
};

/// Cells may be quoted as in RFC 4180, and lose the blanks around them. The delimiter ' ' stands for any run
/// of spaces and tabs.
class RecordReader {
 public:
  RecordReader(std::string_view text, char delimiter, Index first_line = 1)
      : text_(text), delimiter_(delimiter), line_(first_line) {}

  /// The next records that hold anything.
  std::vector<Record> read(std::size_t most = std::numeric_limits<std::size_t>::max()) {
    std::vector<Record> records;
    bool blank = false;
    while (records.size() < most && !text_.empty()) {
      Record record = read_record();
      record.follows_blank_row = blank;
      blank = record.is_blank();
      if (!blank) records.push_back(std::move(record));
    }
    return records;
  }

  std::string_view rest() const { return text_; }
  Index line() const { return line_; }

  Record read_record() {
    Record record{.line = line_};
    while (true) {
      skip_blanks();
      if (delimiter_ == ' ' && at_line_end()) break;
      record.cells.push_back(read_cell(record));
      if (at_line_end()) break;
      text_.remove_prefix(1);
    }
    if (!take("\r\n") && !text_.empty()) text_.remove_prefix(1);
    ++line_;
    return record;
  }

 private:
  std::string read_cell(Record& record) {
    std::string cell;
    const Index first_line = line_;
    const bool is_quoted = take("\"");
    if (record.cells.empty()) record.starts_with_quote = is_quoted;
    if (is_quoted && !read_to_closing_quote(cell)) record.has_open_quote = true;
    const std::string_view unquoted = read_to_cell_end();
    if (cell.empty()) return std::string(unquoted);
    // A stray quote swallows the rows up to one that opens a later cell, whose text then follows it.
    if (line_ != first_line && !trim(unquoted).empty()) record.has_open_quote = true;
    cell += unquoted;
    return std::string(trim(cell));
  }

  /// Adds the quoted text to `cell`. False if the quote is never closed.
  bool read_to_closing_quote(std::string& cell) {
    while (!text_.empty()) {
      if (at_line_end() && !text_.starts_with("\r\n")) ++line_;
      const char letter = next();
      // Two quotes stand for one.
      if (letter == '"' && !take("\"")) return true;
      cell += letter;
    }
    return false;
  }

  std::string_view read_to_cell_end() {
    std::size_t length = 0;
    while (length < text_.size() && !ends_cell(text_[length])) ++length;
    const std::string_view words = trim_end(text_.substr(0, length));
    text_.remove_prefix(length);
    return words;
  }

  char next() {
    const char letter = text_[0];
    text_.remove_prefix(1);
    return letter;
  }

  bool take(std::string_view word) {
    const bool found = text_.starts_with(word);
    if (found) text_.remove_prefix(word.size());
    return found;
  }

  void skip_blanks() {
    while (take(" ") || (delimiter_ != '\t' && take("\t"))) {
    }
  }

  static std::string_view trim_end(std::string_view words) {
    return words.substr(0, words.find_last_not_of(" \t") + 1);
  }

  bool ends_cell(char letter) const {
    return letter == delimiter_ || letter == '\n' || letter == '\r' || (delimiter_ == ' ' && letter == '\t');
  }
  bool at_line_end() const { return text_.empty() || text_[0] == '\n' || text_[0] == '\r'; }

  std::string_view text_;
  char delimiter_;
  Index line_;
};

/// The number of cells that most records have; of equally common ones, the largest.
inline std::size_t usual_width(const std::vector<Record>& records) {
  std::map<std::size_t, Index> votes;
  for (const Record& record : records) ++votes[record.cells.size()];
  const auto fewer = [](const auto& a, const auto& b) { return a.second < b.second; };
  return votes.empty() ? 0 : std::max_element(votes.rbegin(), votes.rend(), fewer)->first;
}

/// How well a cell seems to have been split: best for a number, and worst for several cells run together.
inline double plausibility(std::string_view cell) {
  if (!is_text(cell)) return 1.5;
  const std::size_t comma = cell.find(',');
  const bool bare_comma = comma != std::string_view::npos && cell.substr(comma + 1, 1) != " ";
  const bool holds_delimiter = bare_comma || cell.find_first_of(";\t|\"") != std::string_view::npos;
  return holds_delimiter ? 0.01 : 1;
}

/// The delimiter under which the start of the text is most nearly a rectangle of plausible cells.
inline char detect_delimiter(std::string_view text, bool has_decimal_commas) {
  // Commas can be both marks and delimiters only where cells are quoted.
  const bool commas_delimit = !has_decimal_commas || text.find(",\"") != std::string_view::npos ||
                              text.find("\",") != std::string_view::npos;
  char best = commas_delimit ? ',' : ';';
  double best_score = 0;
  for (const char delimiter : {'\t', ';', ',', '|', ' '}) {
    if (delimiter == ',' && !commas_delimit) continue;
    const std::vector<Record> records = RecordReader(text, delimiter).read(200);
    const std::size_t width = usual_width(records);
    if (width < 2) continue;
    double score = 0;
    for (const Record& record : records) {
      if (record.cells.size() != width) continue;
      for (const std::string& cell : record.cells) score += plausibility(cell) / static_cast<double>(width);
    }
    if (score > best_score) {
      best = delimiter;
      best_score = score;
    }
  }
  return best;
}

}  // namespace posta::detail

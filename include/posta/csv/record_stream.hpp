#pragma once

#include <functional>
#include <optional>
#include <string>

#include "posta/core/function_ref.hpp"
#include "posta/csv/delimited.hpp"
#include "posta/io/file.hpp"
#include "posta/io/unicode.hpp"

namespace posta::detail {

/// Gives the next so many bytes, or fewer at the end.
using ByteSource = std::function<std::string(std::size_t count)>;

/// The records of delimited text of any length, as UTF-8 and in constant memory.
class RecordStream {
 public:
  static constexpr std::size_t longest_record = std::size_t{1} << 20U;
  static constexpr std::size_t most_cells = 10'000;

  /// `delimiter_of` chooses the delimiter from the start of the text.
  RecordStream(Path name, ByteSource source, FunctionRef<char(std::string_view)> delimiter_of)
      : name_(std::move(name)), source_(std::move(source)) {
    refill();
    if (text_.find('\0') != std::string::npos)
      fail_in(name_, "this is not a text file; save the table as CSV");
    // The sample ends at a line's end, since UTF-8 cut within a letter would pass for Windows-1252.
    const std::string_view start = std::string_view(text_).substr(0, text_.find_first_of("\r\n", 1U << 16U));
    delimiter_ = delimiter_of(decode_8_bit(start));
  }

  char delimiter() const { return delimiter_; }

  /// The next record that holds anything.
  std::optional<Record> next() {
    for (bool skipped = false;; skipped = true) {
      refill();
      if (used_ == text_.size()) return std::nullopt;
      Record record = read();
      record.follows_blank_row = skipped;
      if (!record.is_blank()) return record;
    }
  }

 private:
  /// Keeps more than the longest record in `text_`, so that no record within the limit is cut.
  void refill() {
    while (!ended_ && text_.size() - used_ <= longest_record + 2) {
      const std::string bytes = source_(2 * longest_record);
      ended_ = bytes.size() < 2 * longest_record;
      text_.erase(0, used_);
      used_ = 0;
      text_ += decoder_.decode(bytes);
    }
  }

  Record read() {
    RecordReader reader(std::string_view(text_).substr(used_), delimiter_, line_);
    Record record = reader.read_record();
    const std::string_view bytes =
        std::string_view(text_).substr(used_, text_.size() - used_ - reader.rest().size());
    if (record.has_open_quote) fail_in(name_, "line ", line_, ": a quote is never closed");
    if (bytes.size() > longest_record) fail_in(name_, "line ", line_, " is longer than the limit of 1 MiB");
    if (bytes.find('\0') != std::string_view::npos)
      fail_in(name_, "line ", line_, " holds a zero byte, as no text does");
    std::size_t width = record.cells.size();
    while (width > 0 && record.cells[width - 1].empty()) --width;
    if (width > most_cells)
      fail_in(name_, "line ", line_, " has ", width, " columns, and the limit is ", most_cells);
    const auto is_beyond_ascii = [](char byte) { return (byte & 0x80) != 0; };
    if (std::any_of(bytes.begin(), bytes.end(), is_beyond_ascii)) {
      for (std::string& cell : record.cells) cell = trim_no_break_spaces(decode_8_bit(cell));
    }
    used_ += bytes.size();
    line_ = reader.line();
    return record;
  }

  /// A table pasted from a web page has no-break spaces around its cells.
  static std::string trim_no_break_spaces(std::string_view cell) {
    while (cell.starts_with("\u00a0")) cell = trim(cell.substr(2));
    while (cell.ends_with("\u00a0")) cell = trim(cell.substr(0, cell.size() - 2));
    return std::string(cell);
  }

  Path name_;
  ByteSource source_;
  Utf16Decoder decoder_;
  std::string text_;
  std::size_t used_ = 0;
  bool ended_ = false;
  char delimiter_ = ',';
  Index line_ = 1;
};

}  // namespace posta::detail

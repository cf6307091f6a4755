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

  /// `delimiter_of` is shown the start of the text.
  RecordStream(Path name, ByteSource source, FunctionRef<char(std::string_view)> delimiter_of)
      : name_(std::move(name)), source_(std::move(source)) {
    refill();
    if (text_.find('\0') != std::string::npos)
      fail_in(name_, "this is not a text file; save the table as CSV");
    // A whole number of lines, or a cut letter would pass for Windows-1252.
    const std::string_view start = std::string_view(text_).substr(0, text_.find_first_of("\r\n", 1U << 16U));
    delimiter_ = delimiter_of(decode_8_bit(start));
  }

  char delimiter() const { return delimiter_; }

  /// The next that holds anything.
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
  void refill() {
    while (!ended_ && text_.size() - used_ <= longest_record + 2) {
      const std::string bytes = source_(2 * longest_record);
      ended_ = bytes.size() < 2 * longest_record;
      text_.erase(0, std::exchange(used_, 0)) += decoder_.decode(bytes);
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
    const auto last = std::find_if(record.cells.rbegin(), record.cells.rend(),
                                   [](const std::string& cell) { return !cell.empty(); });
    if (const auto count = static_cast<std::size_t>(record.cells.rend() - last); count > most_cells)
      fail_in(name_, "line ", line_, " has ", count, " columns, and the limit is ", most_cells);
    if (std::any_of(bytes.begin(), bytes.end(), [](char byte) { return (byte & 0x80) != 0; })) {
      for (std::string& cell : record.cells) cell = without_hard_spaces(decode_8_bit(cell));
    }
    used_ += bytes.size();
    line_ = reader.line();
    return record;
  }

  /// Those around it, which come from pasting a web page's table.
  static std::string without_hard_spaces(std::string_view cell) {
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

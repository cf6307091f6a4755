#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "posta/io/delimited.hpp"
#include "posta/io/file.hpp"
#include "posta/io/unicode.hpp"

// Finds a table's header and columns among a file's records.

namespace posta {

/// Needed only for the files that `read_table` calls ambiguous.
struct TableOptions {
  /// Whether the first row names the columns.
  std::optional<bool> header{};
  /// '.' or ','.
  std::optional<char> decimal{};
};

namespace detail {

struct Column {
  std::string name;
  std::vector<double> values{};
  /// Why it cannot be used as numbers, if it cannot. That is an error only once it is asked for.
  std::string problem{};
};

class TableParser {
 public:
  TableParser(const Path& path, const TableOptions& options) : path_(path), options_(options) {
    const std::string text = decode_text(read_file(path));
    if (text.find('\0') != std::string::npos) fail_in(path, "this is not a text file; save the table as CSV");
    delimiter_ = detect_delimiter(text);
    rows_ = RecordReader(text, delimiter_).read();
    if (rows_.empty()) fail_in(path, "the file is empty");
    if (rows_.back().has_open_quote) fail_in(path, "line ", rows_.back().line, ": a quote is never closed");
    take_header();
    std::erase_if(rows_, is_comment);
    if (rows_.empty()) fail_in(path, "the table has no rows of numbers");
    settle_width();
    weigh_decimal_marks();
  }

  std::vector<Column> columns() const {
    std::vector<Column> found;
    for (std::size_t i = 0; i < width_; ++i) {
      const bool unnamed =
          !header_ || header_->cells[i].empty() || header_->cells[i].starts_with("Unnamed: ");
      const bool blank =
          std::all_of(rows_.begin(), rows_.end(), [&](const Record& row) { return row.cells[i].empty(); });
      // pandas and R put row labels in a first column with no name.
      if (unnamed && (blank || (header_ && i == 0))) continue;
      found.push_back(read_column(i, unnamed ? std::to_string(found.size() + 1) : header_->cells[i]));
    }
    return found;
  }

 private:
  static bool is_comment(const Record& record) {
    const std::string& first = record.cells.front();
    return first.starts_with('#') && !is_missing(first) &&
           (first.size() == 1 || first[1] == ' ' || record.cells.size() == 1);
  }

  static Index count_cells(const Record& record, bool (*holds)(std::string_view)) {
    return std::count_if(record.cells.begin(), record.cells.end(), holds);
  }

  /// pandas names columns 0, 1, 2... when they have no names.
  static bool counts_from_zero(const Record& record) {
    int expected = record.cells.front().empty() ? -1 : 0;
    return record.cells.size() >= 3 &&
           std::all_of(record.cells.begin(), record.cells.end(), [&](const std::string& cell) {
             return expected++ < 0 || cell == std::to_string(expected - 1);
           });
  }

  /// Data starts at the first row that holds at least half as many numbers as a typical row. Of the rows
  /// above it, the fullest is the header, and the others are titles or units.
  void take_header() {
    std::vector<Index> numbers;
    for (std::size_t i = 0; i < std::min<std::size_t>(rows_.size(), 200); ++i)
      numbers.push_back(count_cells(rows_[i], is_number));
    std::sort(numbers.begin(), numbers.end());
    const Index typical = std::max<Index>(numbers[numbers.size() * 3 / 4], 1);
    auto data = std::find_if(rows_.begin(), rows_.end(), [&](const Record& row) {
      const Index gaps = count_cells(row, is_missing) - std::count(row.cells.begin(), row.cells.end(), "");
      const Index found = count_cells(row, is_number);
      return !is_comment(row) && found > 0 && 2 * (found + gaps) >= typical;
    });
    if (data == rows_.begin() && starts_with_header()) ++data;
    if (options_.header == false) data = rows_.begin();
    if (data == rows_.begin()) return;

    const auto filled = [](const Record& row) {
      return std::pair(!is_comment(row),
                       count_cells(row, [](std::string_view cell) { return !cell.empty(); }));
    };
    header_ = *std::max_element(rows_.begin(), data,
                                [&](const Record& a, const Record& b) { return filled(a) < filled(b); });
    rows_.erase(rows_.begin(), data);
  }

  /// For a first row that looks like data.
  bool starts_with_header() const {
    const Record& first = rows_.front();
    if (options_.header || !counts_from_zero(first)) return options_.header.value_or(false);
    if (first.cells.front().empty()) return true;
    fail_in(path_, "line ", first.line,
            " (0, 1, 2...) could be column names or data; give the columns names in words");
  }

  void settle_width() {
    width_ = usual_width(rows_);
    if (header_) fit_header(*header_);
    for (Record& row : rows_) {
      while (row.cells.size() > width_ && row.cells.back().empty()) row.cells.pop_back();
      if (row.cells.size() == width_) continue;
      fail_in(path_, "line ", row.line, " has ", row.cells.size(), " cells where the table has ", width_,
              " columns");
    }
  }

  void fit_header(Record& header) {
    std::vector<std::string>& names = header.cells;
    const bool commented = is_comment(header);
    // NumPy writes its header as a comment.
    if (commented && names.front() == "#" && names.size() > width_) names.erase(names.begin());
    if (commented && names.front().starts_with("# ")) names.front().erase(0, 2);
    while (names.size() > width_ && names.back().empty()) names.pop_back();
    if (names.size() == width_) return;
    if (commented || (names.size() == 1 && width_ > 2)) {
      header_.reset();  // Only a remark or a title.
    } else if (names.size() + 1 != width_) {
      fail_in(path_, "line ", header.line, " names ", names.size(), " columns but the rows below have ",
              width_);
    } else if (rows_.front().cells.back().empty()) {
      names.emplace_back();
    } else if (labels_rows()) {
      names.emplace(names.begin());  // R leaves out the name of its row labels.
    } else {
      fail_in(path_, "line ", header.line, " names ", names.size(), " columns but the rows below have ",
              width_);
    }
  }

  /// Whether the first cells are words or rising whole numbers.
  bool labels_rows() const {
    Index previous = -1;
    return std::all_of(rows_.begin(), rows_.end(), [&](const Record& row) {
      const Index label = parse_number<Index>(row.cells.front()).value_or(-1);
      return !is_number(row.cells.front()) || std::exchange(previous, label) < label;
    });
  }

  /// "1,234" and "1.234" are read by the marks in the cells that can be read only one way.
  void weigh_decimal_marks() {
    decimal_ = options_.decimal;
    if (decimal_ && decimal_ != '.' && decimal_ != ',')
      fail("read_table: the decimal mark must be '.' or ','");
    if (decimal_) return;
    bool point = false;
    bool comma = false;
    bool any_comma = false;
    for (const Record& row : rows_) {
      for (const std::string& cell : row.cells) {
        if (cell.find_first_of(".,") == std::string::npos) continue;
        const bool by_point = parse_cell(cell, '.').has_value();
        const bool by_comma = parse_cell(cell, ',').has_value();
        point = point || (by_point && !by_comma);
        comma = comma || (by_comma && !by_point);
        any_comma = any_comma || (by_comma && cell.find(',') != std::string::npos);
      }
    }
    if (point != comma) decimal_ = point ? '.' : ',';
    if (!point && !any_comma && !comma && delimiter_ != ';') decimal_ = '.';
  }

  Column read_column(std::size_t position, std::string name) const {
    Column column{.name = std::move(name)};
    for (const Record& row : rows_) {
      const std::string& cell = row.cells[position];
      const auto value = parse_cell(cell, decimal_.value_or('.'));
      const auto other = decimal_ ? value : parse_cell(cell, ',');
      const bool ambiguous = value && other && value != other;
      column.values.push_back(value.value_or(other.value_or(0)));
      if (!column.problem.empty() || ((value || other) && !ambiguous)) continue;
      column.problem = text("line ", row.line, ", column '", column.name, "': ", describe(cell, ambiguous));
    }
    return column;
  }

  static std::string describe(const std::string& cell, bool ambiguous) {
    if (ambiguous)
      return text("the mark in '", cell,
                  "' could be decimal or group thousands; save without grouping, with a decimal point and "
                  "commas between cells");
    if (is_missing(cell))
      return cell.empty() ? "the value is missing" : text("the value is missing ('", cell, "')");
    return text('\'', cell.substr(0, 40), "' is not a finite number");
  }

  Path path_;
  TableOptions options_;
  char delimiter_ = ',';
  std::optional<char> decimal_;
  std::optional<Record> header_;
  std::vector<Record> rows_;
  std::size_t width_ = 0;
};

}  // namespace detail
}  // namespace posta

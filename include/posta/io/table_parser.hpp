#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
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
    delimiter_ = detect_delimiter(text, options.decimal == ',');
    rows_ = RecordReader(text, delimiter_).read();
    if (rows_.empty()) fail_in(path, "the file is empty");
    for (const Record& row : rows_) {
      if (row.has_open_quote) fail_in(path, "line ", row.line, ": a quote is never closed");
    }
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
      // pandas and R put row labels in a first column with no name; pandas reads that back as "Unnamed: 0".
      const bool labels = header_ && (i == 0 || header_->cells[i].starts_with("Unnamed: 0"));
      if (unnamed && (blank || labels)) continue;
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
    const std::size_t first = record.cells.front().empty() ? 1 : 0;
    for (std::size_t i = first; i < record.cells.size(); ++i) {
      if (record.cells[i] != std::to_string(i - first)) return false;
    }
    return true;
  }

  /// A dash is the unit of a pure number.
  static bool holds_units(const Record& record) {
    const auto is_unit = [](std::string_view cell) { return cell == "-" || is_word(cell); };
    return count_cells(record, is_number) == 0 && count_cells(record, is_unit) > 0;
  }

  /// Takes the header out of the rows, with the titles above it and a row of units below it.
  void take_header() {
    if (options_.header == false) return;
    const std::size_t above = std::max<std::size_t>(first_data_row(), starts_with_header() ? 1 : 0);
    if (above == 0) return;
    std::size_t next = likeliest_header(above);
    header_ = rows_[next++];
    // Any other row stays, however few numbers it has, so that it is an error rather than lost.
    if (next < above && holds_units(rows_[next])) ++next;
    rows_.erase(rows_.begin(), rows_.begin() + static_cast<Index>(next));
  }

  /// The first with at least half as many numbers as a typical row, or one just above it that has no text.
  std::size_t first_data_row() const {
    std::vector<Index> numbers;
    for (const Record& row : rows_) {
      if (numbers.size() == 200) break;
      if (!is_comment(row)) numbers.push_back(count_cells(row, is_number));
    }
    if (numbers.empty()) return rows_.size();
    std::sort(numbers.begin(), numbers.end());
    const Index typical = std::max<Index>(numbers[numbers.size() * 3 / 4], 1);
    auto data = std::find_if(rows_.begin(), rows_.end(), [&](const Record& row) {
      const Index gaps = count_cells(row, is_missing) - std::count(row.cells.begin(), row.cells.end(), "");
      const Index found = count_cells(row, is_number);
      return !is_comment(row) && found > 0 && 2 * (found + gaps) >= typical;
    });
    if (data == rows_.end()) fail_in(path_, "the table has no rows of numbers");
    while (data != rows_.begin() && count_cells(data[-1], is_text) == 0 && !holds_units(data[-1])) --data;
    return data - rows_.begin();
  }

  /// Of the first `count` rows, the one with the most different names for the columns below. A blank row
  /// sets titles apart, and of a block of comments the last is the header.
  std::size_t likeliest_header(std::size_t count) const {
    const std::size_t width = rows_[std::min(count, rows_.size() - 1)].cells.size();
    std::size_t best = 0;
    std::tuple<bool, std::size_t, std::size_t> best_rank;
    std::size_t block = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const Record& row = rows_[i];
      if (row.follows_blank_row) ++block;
      std::set<std::string_view> names(row.cells.begin(), row.cells.end());
      std::erase_if(names, [](std::string_view name) { return !is_text(name); });
      const std::tuple rank(!is_comment(row), is_comment(row) ? i : std::min(names.size(), width), block);
      if (rank <= best_rank) continue;
      best = i;
      best_rank = rank;
    }
    return best;
  }

  /// Whether the first row is the header even if it looks like data.
  bool starts_with_header() const {
    const Record& first = rows_.front();
    if (options_.header || !counts_from_zero(first)) return options_.header.value_or(false);
    if (first.cells.front().empty()) return true;
    // So short a count is ordinary data, unless it is the only whole numbers in the table.
    const auto is_whole = [](std::string_view cell) { return parse_number<Index>(cell).has_value(); };
    const auto has_whole = [&](const Record& row) { return count_cells(row, is_whole) > 0; };
    if (first.cells.size() < 3 && std::any_of(rows_.begin() + 1, rows_.end(), has_whole)) return false;
    fail_in(path_, "line ", first.line, " (0, 1, 2...) could be column names or data; ",
            "give the columns names in words, or set TableOptions::header");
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
    if (commented && names.front() == "#" && (delimiter_ == ' ' || names.size() > width_))
      names.erase(names.begin());
    if (commented && !names.empty() && names.front().starts_with("# ")) names.front().erase(0, 2);
    while (names.size() > width_ && names.back().empty()) names.pop_back();
    if (names.size() == width_) return;
    const bool one_short = names.size() + 1 == width_;
    if (commented || (names.size() == 1 && width_ > 2)) {
      header_.reset();  // Only a remark or a title.
    } else if (one_short && rows_.front().cells.back().empty()) {
      names.emplace_back();
    } else if (one_short && labels_rows()) {
      names.emplace(names.begin());  // R leaves out the name of its row labels.
    } else {
      const bool split_at_marks = delimiter_ == ',' && names.size() < width_;
      fail_in(
          path_, "line ", header.line, " names ", names.size(), " columns but the rows below have ", width_,
          split_at_marks ? "; if the commas are decimal marks, use points or set TableOptions::decimal" : "");
    }
  }

  /// Whether the first cells are quoted, words or rising whole numbers. Under a single name, rising numbers
  /// may as well be the whole parts of "1,5" and "2,5".
  bool labels_rows() const {
    Index previous = -1;
    return std::all_of(rows_.begin(), rows_.end(), [&](const Record& row) {
      if (row.starts_with_quote || !is_number(row.cells.front())) return true;
      const Index label = parse_number<Index>(row.cells.front()).value_or(-1);
      return width_ > 2 && std::exchange(previous, label) < label;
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
      if (!header_ && &row == &rows_.front() && is_word(cell))
        column.problem += "; if that line names the columns, use words for all or set TableOptions::header";
    }
    return column;
  }

  static std::string describe(const std::string& cell, bool ambiguous) {
    if (ambiguous)
      return text("the mark in '", cell,
                  "' could be decimal or group thousands; save without grouping, with a decimal point and "
                  "commas between cells, or set TableOptions::decimal");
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

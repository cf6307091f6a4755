#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "posta/csv/delimited.hpp"
#include "posta/csv/names.hpp"
#include "posta/io/file.hpp"

// Finds a table's header and columns among the first records of its file.

namespace posta {

/// Needed only for the files that `read_table` calls ambiguous.
struct TableOptions {
  /// Whether the first row names the columns.
  std::optional<bool> header{};
  /// '.' or ','.
  std::optional<char> decimal{};
  /// ' ' stands for any run of spaces and tabs.
  std::optional<char> delimiter{};
  /// Whether 01/02/2024 is in February.
  std::optional<bool> day_first{};
};

namespace detail {

inline bool is_comment(const Record& record) {
  const std::string& first = record.cells.front();
  return first.starts_with('#') && !first.starts_with("# of ") && !is_missing(first) &&
         !is_failed_formula(first) && (first.size() == 1 || first[1] == ' ' || record.cells.size() == 1);
}

struct TableLayout {
  enum class Use : std::uint8_t { data, row_labels, blank };
  struct Place {
    std::string name;
    Use use;
  };

  std::optional<Record> header;
  /// One for each cell of a row.
  std::vector<Place> places;
  /// Those of the first records that lie below the header.
  std::vector<Record> rows;
  std::optional<Index> units_line;
  /// Whether the first column holds text, so that a full row may start with "# 4".
  bool starts_with_text;

  bool is_remark(const Record& row) const {
    const bool is_full = row.cells.size() == places.size() && !row.cells.back().empty();
    return is_comment(row) && (!starts_with_text || !is_full);
  }
};

class LayoutFinder {
 public:
  /// A row with one of the `known_names` is the header, whatever else it holds.
  LayoutFinder(const Path& path, const TableOptions& options, char delimiter, std::vector<Record> first,
               const std::vector<std::string>& known_names)
      : path_(path), options_(options), delimiter_(delimiter), rows_(std::move(first)) {
    if (rows_.empty()) fail_in(path, "the file is empty");
    take_header(known_names);
    all_rows_ = rows_;
    // Where nothing else is left, as in a list of flats "# 1", "# 2" and so on, they are the rows.
    if (!header_ || delimiter == ' ' || !std::all_of(rows_.begin(), rows_.end(), is_comment))
      std::erase_if(rows_, is_comment);
    if (rows_.empty()) fail_in(path, "the table has no rows");
    width_ = usual_width(rows_);
    if (header_ && count_as_wide(header_->cells.size()) == count_as_wide(width_))
      width_ = header_->cells.size();
    if (header_) fit_header(*header_);
  }

  TableLayout layout() && {
    using Use = TableLayout::Use;
    std::vector<TableLayout::Place> places;
    for (std::size_t i = 0, used = 0; i < width_; ++i) {
      const std::string name = header_ ? header_->cells[i] : "";
      const bool blank = std::all_of(rows_.begin(), rows_.end(), [&](const Record& row) {
        return i >= row.cells.size() || row.cells[i].empty();
      });
      // pandas and R put row labels in a first column with no name; pandas reads that back as "Unnamed: 0".
      const bool labels = header_ && (i == 0 || name.starts_with("Unnamed: 0"));
      if (!name.empty() && !name.starts_with("Unnamed: ")) {
        places.push_back({name, Use::data});
        ++used;
      } else if (blank || labels) {
        places.push_back({"index", blank ? Use::blank : Use::row_labels});
      } else {
        places.push_back({std::to_string(++used), Use::data});
      }
    }
    const bool starts_with_text = delimiter_ != ' ' && width_ > 1 && !holds_numbers(0, 0);
    return {std::move(header_), std::move(places), std::move(all_rows_), units_line_, starts_with_text};
  }

 private:
  static Index count_cells(const Record& record, bool (*holds)(std::string_view)) {
    return std::count_if(record.cells.begin(), record.cells.end(), holds);
  }

  Index count_as_wide(std::size_t width) const {
    return std::count_if(rows_.begin(), rows_.end(),
                         [&](const Record& row) { return row.cells.size() == width; });
  }

  /// Whether more of that column's cells are numbers than text, from that row down.
  bool holds_numbers(std::size_t column, std::size_t first_row) const {
    Index lead = 0;
    for (std::size_t i = first_row; i < rows_.size(); ++i) {
      if (column < rows_[i].cells.size() && !is_missing(rows_[i].cells[column]))
        lead += is_number(rows_[i].cells[column]) ? 1 : -1;
    }
    return lead > 0;
  }

  /// Units stand above numbers. Words that stand above words, or come again, are those of a row with gaps.
  bool gives_units(std::size_t row) const {
    if (!holds_units(rows_[row])) return false;
    bool above_numbers = false;
    for (std::size_t i = 0; i < rows_[row].cells.size(); ++i) {
      const std::string& cell = rows_[row].cells[i];
      const auto repeats = [&](const Record& below) {
        return i < below.cells.size() && below.cells[i] == cell;
      };
      if (is_text(cell) && std::any_of(rows_.begin() + static_cast<Index>(row) + 1, rows_.end(), repeats))
        return false;
      above_numbers = above_numbers || (is_text(cell) && holds_numbers(i, row + 1));
    }
    return above_numbers || count_cells(rows_[row], is_text) == 0;
  }

  /// Years, or after a label four or more wavelengths and the like, in equal steps.
  static bool is_series_of_names(const Record& record) {
    std::vector<double> numbers;
    for (const std::string& cell : record.cells) {
      if (const auto number = parse_number<double>(cell)) numbers.push_back(*number);
    }
    if (numbers.size() < 2 || numbers[0] == numbers[1]) return false;
    for (std::size_t i = 2; i < numbers.size(); ++i) {
      if (numbers[i] - numbers[i - 1] != numbers[1] - numbers[0]) return false;
    }
    return std::all_of(numbers.begin(), numbers.end(), is_year) ||
           (numbers.size() >= 4 && !is_number(record.cells.front()));
  }

  static bool is_year(double number) {
    return number >= 1900 && number <= 2100 && number == std::round(number);
  }

  bool names_by_numbers(std::size_t row) const {
    if (row + 1 >= rows_.size() || !is_series_of_names(rows_[row]) || is_series_of_names(rows_[row + 1]))
      return false;
    const auto& below = rows_[row + 1].cells;
    return std::any_of(below.begin(), below.end(), [](const std::string& cell) {
      return is_number(cell) && !is_year(parse_number<double>(cell).value_or(0));
    });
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

  /// A small number may be a column's position rather than its name.
  static bool names_any(const Record& record, const std::vector<std::string>& plain_names) {
    return std::any_of(record.cells.begin(), record.cells.end(), [&](const std::string& cell) {
      return (is_text(cell) || parse_number<std::size_t>(cell).value_or(0) > record.cells.size()) &&
             std::find(plain_names.begin(), plain_names.end(), plain_name(cell)) != plain_names.end();
    });
  }

  /// Takes the header out of the rows, with the titles above it and a row of units below it.
  void take_header(const std::vector<std::string>& known_names) {
    if (options_.header == false) return;
    std::size_t above = first_data_row();
    const bool has_no_header = above == 0 || count_names(rows_[above - 1]) + 1 <
                                                 rows_[std::min(above, rows_.size() - 1)].cells.size();
    if (above < rows_.size() && has_no_header && names_by_numbers(above)) {
      header_ = rows_[above];
      rows_.erase(rows_.begin(), rows_.begin() + static_cast<Index>(above) + 1);
      return;
    }
    if (above < rows_.size() && (has_no_header || count_cells(rows_[above], is_text) > 0) &&
        names_any(rows_[above], known_names))
      ++above;
    if (above == 0 && starts_with_header()) above = 1;
    if (above == 0) return;
    std::size_t next = likeliest_header(above, known_names);
    header_ = rows_[next++];
    // Any other row stays, however few numbers it has, so that it is an error rather than lost.
    if (next < above && gives_units(next)) units_line_ = rows_[next++].line;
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
    if (data == rows_.end()) {
      // In a table of text, the first full row names the columns.
      const std::size_t width = usual_width(rows_);
      return std::find_if(rows_.begin(), rows_.end(),
                          [&](const Record& row) {
                            return count_cells(row, is_text) + 1 >=
                                       static_cast<Index>(width) + (width < 3 ? 1 : 0) ||
                                   &row == &rows_.back();
                          }) -
             rows_.begin() + 1;
    }
    while (data != rows_.begin() && count_cells(data[-1], is_text) == 0 && !holds_units(data[-1])) --data;
    return data - rows_.begin();
  }

  /// Of the first `count` rows, the one with the most different names for the columns below. A blank row
  /// sets titles apart, and of a block of comments the last is the header.
  std::size_t likeliest_header(std::size_t count, const std::vector<std::string>& known_names) const {
    const std::size_t width = rows_[std::min(count, rows_.size() - 1)].cells.size();
    struct Rank {
      bool has_known_name;
      bool is_no_remark;
      std::size_t names_or_position;
      bool is_no_comment;
      std::size_t block;
      auto operator<=>(const Rank&) const = default;
    };
    std::size_t best = 0;
    Rank best_rank{};
    std::size_t block = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const Record& row = rows_[i];
      if (row.follows_blank_row) ++block;
      const std::size_t names = std::min(count_names(row), width);
      const bool is_remark = is_comment(row) && (delimiter_ == ' ' || row.cells.size() != width);
      const Rank rank{names + 1 >= width && names_any(row, known_names), !is_remark, is_remark ? i : names,
                      !is_comment(row), block};
      if (rank <= best_rank) continue;
      best = i;
      best_rank = rank;
    }
    return best;
  }

  static std::size_t count_names(const Record& row) {
    std::size_t count = 0;
    for (auto cell = row.cells.begin(); cell != row.cells.end(); ++cell)
      count += is_text(*cell) && std::find(row.cells.begin(), cell, *cell) == cell ? 1 : 0;
    return count;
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
          path_, "line ", header.line, " names ", counted(names.size(), "column"),
          " but the rows below have ", width_,
          split_at_marks ? "; if the commas are decimal marks, use points or set TableOptions::decimal" : "");
    }
  }

  /// Whether the first cells are quoted, words or rising whole numbers. Under a single name, rising numbers
  /// may as well be the whole parts of "1,5" and "2,5", and one or two may be the thousands of "1,200".
  bool labels_rows() const {
    Index previous = -1;
    return std::all_of(rows_.begin(), rows_.end(), [&](const Record& row) {
      if (row.cells.size() != width_ || row.starts_with_quote || !is_number(row.cells.front())) return true;
      const Index label = parse_number<Index>(row.cells.front()).value_or(-1);
      return width_ > 2 && (delimiter_ != ',' || rows_.size() > 2) && std::exchange(previous, label) < label;
    });
  }

  const Path& path_;
  const TableOptions& options_;
  char delimiter_;
  std::optional<Record> header_;
  /// With comments, and without.
  std::vector<Record> all_rows_;
  std::vector<Record> rows_;
  std::optional<Index> units_line_;
  std::size_t width_ = 0;
};

}  // namespace detail
}  // namespace posta

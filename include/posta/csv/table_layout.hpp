#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "posta/csv/table_header.hpp"

// Settles the number, names and use of a table's columns from the first records of its file.

namespace posta::detail {

struct TableLayout {
  enum class Use : std::uint8_t { data, row_labels, blank };
  struct Place {
    std::string name;
    Use use;
  };

  std::optional<Record> header;
  /// One for each cell of a row.
  std::vector<Place> places;
  /// The records below the header that were read to find the layout, comments included.
  std::vector<Record> rows;
  /// The lines above the first row that are not the header.
  std::vector<Record> titles;
  std::optional<Index> units_line;
  /// Whether the first column holds text.
  bool starts_with_text;

  /// In a column of text "# 4" may be a value, so a full row that starts with it is kept.
  bool skips_as_comment(const Record& row) const {
    const bool is_full = row.cells.size() == places.size() && !row.cells.back().empty();
    return is_comment(row) && !(starts_with_text && is_full);
  }
};

class LayoutFinder {
 public:
  /// `known_names` help `HeaderFinder`.
  LayoutFinder(const Path& path, const TableOptions& options, char delimiter,
               std::vector<Record> first_records, const std::set<std::string>& known_names)
      : path_(path), delimiter_(delimiter), rows_(std::move(first_records)) {
    if (rows_.empty()) fail_in(path, "the file is empty");
    if (const auto position = HeaderFinder(path, options, delimiter, rows_, known_names).find())
      take_header(*position);
    rows_with_comments_ = rows_;
    drop_comments();
    if (rows_.empty()) fail_in(path, "the table has no rows");
    width_ = choose_width();
    if (header_) fit_header_to_width(*header_);
  }

  TableLayout layout() && {
    std::vector<TableLayout::Place> places = name_places();
    const bool starts_with_text = delimiter_ != ' ' && width_ > 1 && !is_mostly_numbers(rows_, 0, 0);
    return {.header = std::move(header_),
            .places = std::move(places),
            .rows = std::move(rows_with_comments_),
            .titles = std::move(titles_),
            .units_line = units_line_,
            .starts_with_text = starts_with_text};
  }

 private:
  /// Takes the header out of the rows, with the titles above it and any row of units below it.
  void take_header(const HeaderPosition& position) {
    header_ = rows_[position.row];
    titles_.assign(rows_.begin(), rows_.begin() + static_cast<Index>(position.row));
    const std::size_t last = position.has_units_below ? position.row + 1 : position.row;
    if (position.has_units_below) units_line_ = rows_[last].line;
    rows_.erase(rows_.begin(), rows_.begin() + static_cast<Index>(last) + 1);
  }

  void drop_comments() {
    // As in a list of flats "# 1", "# 2" and so on.
    const bool comments_are_data =
        header_ && delimiter_ != ' ' && std::all_of(rows_.begin(), rows_.end(), is_comment);
    if (!comments_are_data) std::erase_if(rows_, is_comment);
  }

  /// The commonest width of a row. The header's width wins a tie.
  std::size_t choose_width() const {
    const std::size_t usual = usual_width(rows_);
    if (!header_) return usual;
    const std::size_t named = header_->cells.size();
    return count_rows_of_width(named) == count_rows_of_width(usual) ? named : usual;
  }

  Index count_rows_of_width(std::size_t width) const {
    return std::count_if(rows_.begin(), rows_.end(),
                         [&](const Record& row) { return row.cells.size() == width; });
  }

  /// Leaves the header with one name for each column, or else drops it or fails.
  void fit_header_to_width(Record& header) {
    std::vector<std::string>& names = header.cells;
    const bool commented = is_comment(header);
    if (commented) remove_comment_mark(names);
    while (names.size() > width_ && names.back().empty()) names.pop_back();
    if (names.size() == width_) return;
    const bool is_title = names.size() == 1 && width_ > 2;
    const bool one_short = names.size() + 1 == width_;
    if (commented || is_title) {
      titles_.push_back(header);
      header_.reset();
    } else if (one_short && rows_.front().cells.back().empty()) {
      names.emplace_back();  // The rows end with a delimiter.
    } else if (one_short && starts_with_row_labels()) {
      names.emplace(names.begin());  // R leaves out the name of its row labels.
    } else {
      const bool split_at_marks = delimiter_ == ',' && names.size() < width_;
      fail_in(
          path_, "line ", header.line, " names ", counted(names.size(), "column"),
          " but the rows below have ", width_,
          split_at_marks ? "; if the commas are decimal marks, use points or set TableOptions::decimal" : "");
    }
  }

  /// NumPy writes its header as a comment.
  void remove_comment_mark(std::vector<std::string>& names) const {
    // Otherwise a lone "#" is the first column's name.
    const bool mark_is_extra_cell = names.front() == "#" && (delimiter_ == ' ' || names.size() > width_);
    if (mark_is_extra_cell) names.erase(names.begin());
    if (!names.empty() && names.front().starts_with("# ")) names.front().erase(0, 2);
  }

  /// Whether the rows' first cells are quoted, words or rising whole numbers.
  bool starts_with_row_labels() const {
    // Under a single name, rising numbers may as well be the whole parts of "1,5" and "2,5". In one or two
    // rows they may be the thousands of "1,200".
    const bool numbers_can_be_labels = width_ > 2 && (delimiter_ != ',' || rows_.size() > 2);
    Index previous = -1;
    for (const Record& row : rows_) {
      if (row.cells.size() != width_ || row.starts_with_quote || !is_number(row.cells.front())) continue;
      const Index label = parse_number<Index>(row.cells.front()).value_or(-1);
      if (!numbers_can_be_labels || label <= previous) return false;
      previous = label;
    }
    return true;
  }

  /// A column of data with no name is named by its position among the columns of data.
  std::vector<TableLayout::Place> name_places() const {
    using Use = TableLayout::Use;
    std::vector<TableLayout::Place> places;
    std::size_t data_columns = 0;
    for (std::size_t column = 0; column < width_; ++column) {
      const std::string name = header_ ? header_->cells[column] : "";
      // pandas and R put row labels in a first column with no name; pandas reads that back as "Unnamed: 0".
      const bool is_named = !name.empty() && !name.starts_with("Unnamed: ");
      if (is_named) {
        places.push_back({name, Use::data});
        ++data_columns;
      } else if (is_blank_column(column)) {
        places.push_back({"index", Use::blank});
      } else if (header_ && (column == 0 || name.starts_with("Unnamed: 0"))) {
        places.push_back({"index", Use::row_labels});
      } else {
        places.push_back({std::to_string(++data_columns), Use::data});
      }
    }
    return places;
  }

  bool is_blank_column(std::size_t column) const {
    return std::all_of(rows_.begin(), rows_.end(), [&](const Record& row) {
      return column >= row.cells.size() || row.cells[column].empty();
    });
  }

  const Path& path_;
  char delimiter_;
  std::optional<Record> header_;
  std::vector<Record> rows_;
  std::vector<Record> rows_with_comments_;
  std::vector<Record> titles_;
  std::optional<Index> units_line_;
  std::size_t width_ = 0;
};

}  // namespace posta::detail

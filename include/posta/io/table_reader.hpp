#pragma once

#include <optional>
#include <string>
#include <vector>

#include "posta/core/function_ref.hpp"
#include "posta/io/record_stream.hpp"
#include "posta/io/table_column.hpp"
#include "posta/io/table_layout.hpp"

namespace posta::detail {

/// Some rows of a table.
struct TableContent {
  Path path;
  bool has_header = true;
  std::vector<Column> columns{};
  /// Where each row starts in the file. Empty for an array.
  std::vector<Index> lines{};
  /// In an array, how many rows came before these.
  Index first_row = 0;
  /// The lines of totals and notes that were found below the last row.
  std::vector<Index> footer{};
  /// As far as the file shows them.
  std::optional<char> delimiter{};
  std::optional<char> decimal{};
  /// As the user gave it.
  std::optional<bool> day_first{};
};

/// What a reader knows of a file beforehand, from the user's other arguments or from a model.
struct TableHints {
  std::vector<std::string> names{};
  /// If the file has this delimiter, it has this decimal mark unless it shows otherwise.
  std::optional<char> delimiter{};
  std::optional<char> decimal{};
};

/// Reads delimited text a stretch of rows at a time.
class TableReader {
 public:
  TableReader(const Path& path, ByteSource source, const TableOptions& options, TableHints hints = {})
      : path_(path),
        records_(path, std::move(source), options.delimiter, options.decimal == ','),
        decimal_(options.decimal),
        day_first_(options.day_first) {
    if (decimal_ && decimal_ != '.' && decimal_ != ',')
      fail("read_table: the decimal mark must be '.' or ','");
    if (hints.delimiter == records_.delimiter()) hinted_decimal_ = hints.decimal;
    for (std::string& name : hints.names) name = plain_name(name);
    layout_ = LayoutFinder(path_, options, records_.delimiter(), first_records(), hints.names).layout();
    std::reverse(layout_.rows.begin(), layout_.rows.end());
    for (const auto& place : layout_.places) columns_.emplace_back(place.name, decimal_);
  }

  const std::vector<TableLayout::Place>& places() const { return layout_.places; }

  /// The next rows, and none at the end. `see` is shown each as the file has it.
  TableContent read(Index most_rows, FunctionRef<void(const Record&)> see) {
    TableContent content{.path = path_,
                         .has_header = layout_.header.has_value(),
                         .delimiter = records_.delimiter(),
                         .day_first = day_first_};
    while (std::ssize(content.lines) < most_rows) {
      std::optional<Record> row = next_row();
      if (!row) {
        for (const Record& note : std::exchange(held_, {})) content.footer.push_back(note.line);
        break;
      }
      const bool is_footer = held_.size() < 20 && could_be_footer(*row);
      held_.push_back(std::move(*row));
      if (is_footer) continue;
      for (Record& own : held_) {
        add(own);
        content.lines.push_back(own.line);
        see(own);
      }
      held_.clear();
    }
    content.decimal = usual_decimal();
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      Column column = columns_[i].take(content.decimal);
      if (layout_.places[i].use == TableLayout::Use::data) content.columns.push_back(std::move(column));
    }
    return content;
  }

 private:
  std::vector<Record> first_records() {
    std::vector<Record> first;
    for (std::size_t cells = 0; first.size() < 1000 && (cells < 200'000 || first.size() < 20);) {
      std::optional<Record> record = records_.next();
      if (!record) break;
      cells += record->cells.size();
      first.push_back(std::move(*record));
    }
    return first;
  }

  /// Files that were joined end to end repeat their header.
  std::optional<Record> next_row() {
    while (true) {
      std::optional<Record> row = layout_.rows.empty() ? records_.next() : std::move(layout_.rows.back());
      if (!layout_.rows.empty()) layout_.rows.pop_back();
      if (!row) return row;
      const bool repeats_header =
          layout_.header && row->cells == layout_.header->cells && is_text(row->cells.back());
      if (!is_comment(*row) && !repeats_header) return row;
    }
  }

  /// A row of totals or a note, unless ordinary rows follow it.
  bool could_be_footer(const Record& row) const {
    const auto is_filled = [](const std::string& cell) { return !cell.empty(); };
    const auto first = std::find_if(row.cells.begin(), row.cells.end(), is_filled);
    if (rows_seen_ == 0 || columns_.size() == 1 || is_digit(first->front()) || !is_text(*first)) return false;
    std::string label = plain_name(*first);
    if (label.ends_with(':')) label.pop_back();
    for (const char* total : {"total", "totals", "grandtotal", "sum", "mean", "average"}) {
      if (label == total && first - row.cells.begin() < 2) return true;
    }
    return std::none_of(first + 1, row.cells.end(), is_filled) &&
           (row.follows_blank_row || row.cells.size() == 1 || !held_.empty());
  }

  void add(Record& row) {
    const std::size_t width = columns_.size();
    while (row.cells.size() > width && row.cells.back().empty()) row.cells.pop_back();
    if (row.cells.size() != width)
      fail_in(path_, "line ", row.line, " has ", row.cells.size(), " cells where the table has ", width,
              " columns");
    for (std::size_t i = 0; i < width; ++i) {
      const TableLayout::Use use = layout_.places[i].use;
      if (use == TableLayout::Use::data) columns_[i].add(row.cells[i], row.line);
      if (use == TableLayout::Use::blank && !row.cells[i].empty())
        fail_in(path_, "line ", row.line, " has a value in column ", i + 1,
                ", which began empty; give that column a name");
    }
    ++rows_seen_;
  }

  std::optional<char> usual_decimal() const {
    MarksSeen all;
    bool doubtful_comma = false;
    for (const ColumnReader& column : columns_) {
      all = {all.point || column.marks().point, all.comma || column.marks().comma};
      doubtful_comma = doubtful_comma || column.has_doubtful_comma();
    }
    if (decimal_ || all.any()) return decimal_ ? decimal_ : all.only();
    if (hinted_decimal_ || doubtful_comma || records_.delimiter() == ';') return hinted_decimal_;
    return '.';
  }

  Path path_;
  RecordStream records_;
  std::optional<char> decimal_;
  std::optional<bool> day_first_;
  std::optional<char> hinted_decimal_;
  /// Its rows wait their turn, the last first.
  TableLayout layout_;
  std::vector<ColumnReader> columns_;
  std::vector<Record> held_;
  Index rows_seen_ = 0;
};

}  // namespace posta::detail

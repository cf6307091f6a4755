#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "posta/core/function_ref.hpp"
#include "posta/core/warn.hpp"
#include "posta/csv/record_stream.hpp"
#include "posta/csv/table_footer.hpp"
#include "posta/csv/table_layout.hpp"

namespace posta::detail {

/// Lines that were not taken for rows.
struct PassedOver {
  std::string kind;
  /// The first few.
  std::vector<std::string> lines{};
  std::size_t count = 0;

  std::string message() const {
    return text("left out as ", kind, count == 1 ? ": line " : ": lines ", listing(lines, count));
  }
};

/// Some rows of a table.
struct TableContent {
  Path path;
  bool has_header = true;
  std::vector<Column> columns{};
  /// Where each row starts in the file. Empty for an array.
  std::vector<Index> lines{};
  /// In an array, how many rows came before these.
  Index first_row = 0;
  /// Counted over all of the file so far, not only these rows.
  std::vector<PassedOver> passed_over{};
  bool has_row_labels = false;
  /// The delimiter and the decimal mark, as far as the file shows them.
  std::optional<char> delimiter{};
  std::optional<char> decimal{};
  /// As the user gave it.
  std::optional<bool> day_first{};

  void tell_what_was_passed_over() const {
    for (const PassedOver& some : passed_over) tell(text("note: ", path.string(), ": ", some.message()));
  }
};

/// What a reader knows of a file beforehand, from the user's other arguments or from a model.
struct TableHints {
  std::vector<std::string> names{};
  std::set<std::string> categories{};
  /// If the file has this delimiter, it has this decimal mark unless it shows otherwise.
  std::optional<char> delimiter{};
  std::optional<char> decimal{};
};

/// Reads delimited text a stretch of rows at a time.
class TableReader {
 public:
  TableReader(const Path& path, ByteSource source, const TableOptions& options, const TableHints& hints = {})
      : path_(path),
        records_(path, std::move(source),
                 [&](std::string_view start) { return delimiter_of(start, options, hints); }),
        footer_(hints.categories),
        decimal_(options.decimal),
        day_first_(options.day_first) {
    if (decimal_ && decimal_ != '.' && decimal_ != ',')
      fail("read_table: the decimal mark must be '.' or ','");
    if (hints.delimiter == records_.delimiter()) hinted_decimal_ = hints.decimal;
    std::set<std::string> known_names;
    for (const std::string& name : hints.names) known_names.insert(plain_name(name));
    layout_ = LayoutFinder(path_, options, records_.delimiter(), first_records(), known_names).layout();
    for (const Record& title : layout_.titles) pass_over("a title or a comment", title.line);
    std::reverse(layout_.rows.begin(), layout_.rows.end());
    if (layout_.units_line) pass_over("units", *layout_.units_line);
    for (const auto& place : layout_.places) columns_.emplace_back(place.name, decimal_);
  }

  const std::vector<TableLayout::Place>& places() const { return layout_.places; }

  /// The next rows, and none at the end. `see` is called with each row as the file has it.
  TableContent read(Index most_rows, FunctionRef<void(const Record&)> see) {
    TableContent content{.path = path_,
                         .has_header = layout_.header.has_value(),
                         .delimiter = records_.delimiter(),
                         .day_first = day_first_};
    while (std::ssize(content.lines) < most_rows) {
      std::optional<Record> row = next_row();
      if (!row) {
        for (const Record& note : std::exchange(possible_footer_, {}))
          pass_over("totals or notes", note.line);
        break;
      }
      const bool could_be_footer = possible_footer_.size() < most_footer_rows &&
                                   footer_.could_be_footer(*row, columns_, !possible_footer_.empty());
      possible_footer_.push_back(std::move(*row));
      if (could_be_footer) continue;
      // This row is data, so the rows held back above it were data too.
      for (Record& data_row : possible_footer_) {
        add(data_row);
        content.lines.push_back(data_row.line);
        see(data_row);
      }
      last_row_ = std::move(possible_footer_.back());
      possible_footer_.clear();
    }
    content.decimal = usual_decimal();
    content.passed_over = passed_over_;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      Column column = columns_[i].take(content.decimal);
      if (layout_.places[i].use == TableLayout::Use::data) content.columns.push_back(std::move(column));
      if (layout_.places[i].use == TableLayout::Use::row_labels) content.has_row_labels = true;
    }
    return content;
  }

 private:
  static constexpr std::size_t most_footer_rows = 20;

  static char delimiter_of(std::string_view start, const TableOptions& options, const TableHints& hints) {
    if (options.delimiter) return *options.delimiter;
    // If the whole first line is a known name, there is one column, and blanks belong to its cells.
    const std::string first_line(trim(start.substr(0, start.find_first_of("\r\n"))));
    const char found = detect_delimiter(start, options.decimal == ',');
    const bool one_column =
        found == ' ' && is_text(first_line) && !NameIndex(hints.names).matching(first_line).empty();
    return one_column ? '\t' : found;
  }

  void pass_over(const char* kind, Index line) {
    auto same = std::ranges::find(passed_over_, kind, &PassedOver::kind);
    if (same == passed_over_.end()) same = passed_over_.insert(same, {kind});
    if (same->count++ < most_listed) same->lines.push_back(std::to_string(line));
  }

  /// Enough records to find the layout from, and fewer of a wide table.
  std::vector<Record> first_records() {
    constexpr std::size_t fewest_records = 20;
    constexpr std::size_t most_records = 1000;
    constexpr std::size_t enough_cells = 200'000;
    std::vector<Record> first;
    std::size_t cells = 0;
    while (first.size() < fewest_records || (first.size() < most_records && cells < enough_cells)) {
      std::optional<Record> record = records_.next();
      if (!record) break;
      cells += record->cells.size();
      first.push_back(std::move(*record));
    }
    return first;
  }

  /// `layout_.rows` holds the records read ahead, reversed so that `pop_back` gives the next.
  std::optional<Record> next_record() {
    if (layout_.rows.empty()) return records_.next();
    Record record = std::move(layout_.rows.back());
    layout_.rows.pop_back();
    return record;
  }

  std::optional<Record> next_row() {
    while (true) {
      std::optional<Record> row = next_record();
      if (!row) return row;
      // Files that were joined end to end repeat their header.
      const bool repeats_header =
          layout_.header && row->cells == layout_.header->cells && is_text(row->cells.back());
      if (layout_.skips_as_comment(*row)) {
        pass_over("a comment", row->line);
      } else if (repeats_header) {
        pass_over("the header again", row->line);
      } else if (subtotals_.is_subtotal(*row, last_row_)) {
        pass_over("subtotals", row->line);
      } else {
        return row;
      }
    }
  }

  void add(Record& row) {
    const std::size_t width = columns_.size();
    while (row.cells.size() > width && row.cells.back().empty()) row.cells.pop_back();
    if (row.cells.size() != width)
      fail_in(path_, "line ", row.line, " has ", counted(row.cells.size(), "cell"), " where the table has ",
              counted(width, "column"));
    for (std::size_t i = 0; i < width; ++i) {
      const TableLayout::Use use = layout_.places[i].use;
      if (use == TableLayout::Use::data) columns_[i].add(row.cells[i], row.line);
      if (use == TableLayout::Use::blank && !row.cells[i].empty())
        fail_in(path_, "line ", row.line, " has a value in column ", i + 1,
                ", which began empty; give that column a name");
    }
    if (row.follows_blank_row) pass_over("empty", row.line - 1);
  }

  /// The file's decimal mark, for the columns that show none of their own. Empty if it cannot be told.
  std::optional<char> usual_decimal() const {
    if (decimal_) return decimal_;
    MarksSeen seen;
    for (const ColumnReader& column : columns_) {
      if (column.marks().point) seen.point = true;
      if (column.marks().comma) seen.comma = true;
    }
    if (seen.any()) return seen.only();
    if (hinted_decimal_) return hinted_decimal_;
    if (may_have_decimal_commas()) return std::nullopt;
    return '.';
  }

  bool may_have_decimal_commas() const {
    const char delimiter = records_.delimiter();
    if (delimiter == ';') return true;
    return std::any_of(columns_.begin(), columns_.end(), [&](const ColumnReader& column) {
      // Where commas delimit, points are decimal.
      return column.has_ambiguous_comma() || (delimiter != ',' && column.points_look_like_grouping());
    });
  }

  Path path_;
  RecordStream records_;
  FooterJudge footer_;
  SubtotalJudge subtotals_;
  Record last_row_{};
  std::optional<char> decimal_;
  std::optional<bool> day_first_;
  std::optional<char> hinted_decimal_;
  TableLayout layout_;
  std::vector<ColumnReader> columns_;
  /// Rows held back until a row of data, or the end of the file, shows what they are.
  std::vector<Record> possible_footer_;
  std::vector<PassedOver> passed_over_;
};

}  // namespace posta::detail

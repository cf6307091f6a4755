#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "posta/csv/column_warnings.hpp"
#include "posta/data/dataset.hpp"

namespace posta {

/// One column's name, or a list of them.
class Columns {
 public:
  Columns() = default;
  Columns(const char* name) : names_{name} {}
  Columns(const std::string& name) : names_{name} {}
  Columns(std::initializer_list<std::string> names) : names_(names) {}
  Columns(std::vector<std::string> names) : names_(std::move(names)) {}

  const std::vector<std::string>& names() const { return names_; }

 private:
  std::vector<std::string> names_;
};

/// A column in memory. NaN and "" are gaps, and text is read as a file's cells are.
struct TableColumn {
  /// Empty for every column of a table that has no header.
  std::string name{};
  std::variant<std::vector<double>, std::vector<std::string>> cells{};
};

namespace detail {

struct TableAccess;

inline void add_number(Column& column, double value) {
  std::isfinite(value) ? column.add(value) : column.add(exact_text(value));
}

/// As in a file, one column's cells may show the decimal mark of the others.
inline std::vector<Column> columns_of(const std::vector<TableColumn>& given) {
  std::vector<ColumnReader> readers;
  MarksSeen seen;
  for (const auto& [name, cells] : given) {
    auto& reader = readers.emplace_back(name.empty() ? text(readers.size() + 1) : name, std::nullopt);
    if (const auto* words = std::get_if<std::vector<std::string>>(&cells)) {
      for (const std::string& cell : *words) reader.add(std::string(trim(cell)), 0);
    }
    seen = {seen.point || reader.marks().point, seen.comma || reader.marks().comma};
  }
  std::vector<Column> columns;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const bool is_in_doubt = !seen.any() && readers[i].has_ambiguous_euros();
    Column& column = columns.emplace_back(
        readers[i].take(is_in_doubt ? std::nullopt : std::optional(seen.only().value_or('.'))));
    if (!column.problem.empty())
      column.problem = text("column '", column.name,
                            "': its marks could be decimal or group thousands; give it as numbers");
    if (const auto* numbers = std::get_if<std::vector<double>>(&given[i].cells)) {
      for (const double value : *numbers) add_number(column, value);
    }
  }
  return columns;
}

inline TableContent content_of(const Tensor<double>& numbers, const std::vector<std::string>& names) {
  const Index width = numbers.rank() == 2 ? numbers.shape(1) : 1;
  if (numbers.rank() < 1 || numbers.rank() > 2 || (!names.empty() && std::ssize(names) != width))
    fail<ShapeError>("Table: ", numbers.shape(), " is not [rows, ",
                     names.empty() ? "columns" : text(names.size()), ']');
  TableContent content{.path = "the table", .has_header = !names.empty()};
  for (Index position = 0; position < width; ++position) {
    auto& column =
        content.columns.emplace_back(names.empty() ? std::to_string(position + 1) : names[position]);
    for (Index row = 0; row < numbers.shape(0); ++row)
      add_number(column, numbers.data()[(row * width) + position]);
  }
  return content;
}

}  // namespace detail

/// Named columns. Without a header they are named "1", "2" and so on. A name is matched exactly if it can be,
/// and otherwise in any case and with any blanks, dots, dashes and underscores.
class Table {
 public:
  explicit Table(detail::TableContent content) : content_(std::move(content)) {
    if (content_.columns.empty()) detail::fail_in(content_.path, "the table has no columns");
    for (const auto& column : content_.columns) names_.push_back(column.name);
    index_ = detail::NameIndex(names_);
  }

  /// From numbers [rows, columns], in which NaN is a missing value.
  explicit Table(const Values& numbers, const std::vector<std::string>& names = {})
      : Table(detail::content_of(numbers.tensor(), names)) {}

  static Table of_columns(const std::vector<TableColumn>& columns) {
    detail::TableContent content{.path = "the table", .columns = detail::columns_of(columns)};
    content.has_header =
        std::ranges::any_of(columns, [](const TableColumn& one) { return !one.name.empty(); });
    for (const detail::Column& column : content.columns) {
      if (column.size() != content.columns.front().size())
        detail::fail<ShapeError>("Table: column '", column.name, "' has ",
                                 detail::counted(column.size(), "row"), " and the first has ",
                                 content.columns.front().size());
    }
    return Table(std::move(content));
  }

  Index rows() const { return content_.columns.front().size(); }
  const std::vector<std::string>& names() const { return names_; }

  /// The inputs that `dataset` takes by default: to read a second table's in the same order.
  std::vector<std::string> names_except(const Columns& targets) const {
    return names_of(all_except(find_all(targets)));
  }

  bool contains(const std::string& name) const { return !index_.matching(name).empty(); }

  /// [rows, columns]. Text or a missing value among them is an error that names its line.
  Tensor<double> values(const Columns& columns) const { return values_of(find_all(columns)); }

  /// By default the target is the last column, and the inputs are all the others.
  TensorDataset dataset(const Columns& targets = {}, const Columns& inputs = {}) const {
    const Picked outputs =
        targets.names().empty() ? Picked{names_.size() - 1} : find_all(targets, inputs.names());
    const Picked features = inputs.names().empty() ? all_except(outputs) : find_all(inputs, targets.names());
    if (features.empty()) detail::fail_in(content_.path, "no column is left to be an input");
    TensorDataset data(values_of(features), values_of(outputs));
    warn_of_odd_values(features, outputs);
    if (content_.has_header) data.set_names(names_of(features), names_of(outputs));
    return data;
  }

 private:
  using Picked = std::vector<std::size_t>;
  friend struct detail::TableAccess;

  POSTA_COMPILED_ONCE std::size_t find(const std::string& name) const {
    const Picked found = index_.matching(name);
    if (found.empty())
      detail::fail_in(content_.path, "no column is named '", name, "'; ", detail::name_advice(names_, name),
                      content_.has_header || content_.lines.empty()
                          ? ""
                          : ". If the first row names them, set TableOptions::header");
    if (found.size() > 1) detail::fail_in(content_.path, found.size(), " columns are named '", name, "'");
    return found.front();
  }

  /// A column that is spelt otherwise may stand in for a name, but not if it is another of these names or of
  /// the `others`.
  POSTA_COMPILED_ONCE Picked find_all(const Columns& columns,
                                      const std::vector<std::string>& others = {}) const {
    const std::vector<std::string>& wanted = columns.names();
    Picked found;
    for (const std::string& name : wanted) found.push_back(find(name));
    if (names_of(found) == wanted) return found;

    std::set<std::string> exact(wanted.begin(), wanted.end());
    exact.insert(others.begin(), others.end());
    std::map<std::string, std::string> stands_for;
    std::vector<std::string> doubtful;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      const std::string& name = names_[found[i]];
      if (name == wanted[i]) continue;
      if (exact.contains(name))
        detail::fail_in(content_.path, "no column is named '", wanted[i], "', and '", name,
                        "' is another one");
      const auto [earlier, is_first] = stands_for.emplace(name, wanted[i]);
      if (is_first ? detail::may_differ_in_meaning(name, wanted[i]) : earlier->second != wanted[i])
        doubtful.push_back(detail::text('\'', name, "' as '", wanted[i], is_first ? "'" : "' too"));
    }
    if (!doubtful.empty())
      detail::warn(content_.path.string(), ": reading the column ", detail::listing(doubtful));
    return found;
  }

  POSTA_COMPILED_ONCE void warn_of_odd_values(const Picked& inputs, const Picked& targets) const {
    for (const std::size_t i : inputs) detail::warn_of_odd_values(content_, content_.columns[i], false);
    for (const std::size_t i : targets) detail::warn_of_odd_values(content_, content_.columns[i], true);
  }

  std::vector<std::string> names_of(const Picked& columns) const {
    std::vector<std::string> names;
    for (const std::size_t column : columns) names.push_back(names_[column]);
    return names;
  }

  Picked all_except(const Picked& excluded) const {
    std::vector<bool> is_excluded(names_.size());
    for (const std::size_t column : excluded) is_excluded[column] = true;
    Picked others;
    for (std::size_t column = 0; column < names_.size(); ++column) {
      if (!is_excluded[column]) others.push_back(column);
    }
    return others;
  }

  const detail::Column& usable(std::size_t position) const {
    const detail::Column& column = content_.columns[position];
    if (!column.problem.empty()) detail::fail_in(content_.path, column.problem);
    return column;
  }

  std::string place(Index row) const { return detail::places_of(content_, {&row, 1}); }

  [[noreturn]] void refuse_as_number(const detail::Column& column, Index row,
                                     std::string_view advice = "") const {
    using detail::text;
    const std::string_view cell = column.words(row);
    std::string cause = text('\'', cell.substr(0, 40), "' is not a finite number", advice);
    if (detail::is_missing(cell))
      cause = "the value is missing" + (cell.empty() ? "" : text(" ('", cell, "')"));
    if (!content_.has_header && !content_.lines.empty() && row == 0 && detail::is_word(cell))
      cause += "; if that line names the columns, use words for all or set TableOptions::header";
    detail::fail_in(content_.path, place(row), ", column '", column.name, "': ", cause);
  }

  POSTA_COMPILED_ONCE Tensor<double> values_of(const Picked& columns) const {
    auto values = Tensor<double>::empty({rows(), std::ssize(columns)});
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const detail::Column& column = usable(columns[i]);
      if (const std::string mixed = detail::describe_mixed_units(column); !mixed.empty())
        detail::warn(content_.path.string(), ": ", mixed);
      for (Index row = 0; row < column.size(); ++row) {
        if (!column.is_number(row)) refuse_as_number(column, row);
        values.data()[(row * columns.size()) + i] = column.number(row);
      }
    }
    return values;
  }

  detail::TableContent content_;
  std::vector<std::string> names_;
  detail::NameIndex index_;
};

namespace detail {

/// For code that reads more than numbers.
struct TableAccess {
  const Table& table;

  const TableContent& content() const { return table.content_; }
  std::size_t find(const std::string& name) const { return table.find(name); }
  std::vector<std::size_t> matching(const std::string& name) const { return table.index_.matching(name); }
  std::vector<std::size_t> find_all(const std::vector<std::string>& names,
                                    const std::vector<std::string>& others) const {
    return table.find_all(names, others);
  }
  const Column& usable(std::size_t position) const { return table.usable(position); }
  std::string place(Index row) const { return table.place(row); }
  [[noreturn]] void refuse_as_number(const Column& column, Index row, std::string_view advice = "") const {
    table.refuse_as_number(column, row, advice);
  }
};

/// Calls `use` for each stretch of about `rows` rows.
POSTA_COMPILED_ONCE void read_chunks(const Path& path, Index rows, const TableOptions& options,
                                     FunctionRef<void(Table&)> use) {
  const OpenFile file = open_to_read(path);
  TableReader reader(path, [&](std::size_t count) { return read_bytes(file.get(), path, count); }, options);
  for (bool first = true;; first = false) {
    Table chunk(reader.read(rows, [](const Record& /*row*/) {}));
    if (chunk.rows() == 0 && !first) return TableAccess{chunk}.content().tell_what_was_passed_over();
    use(chunk);
  }
}

}  // namespace detail

/// Reads delimited text as spreadsheets, pandas, R and NumPy save it; docs/files.md lists the forms. Lines
/// that are not data are named on standard error.
inline Table read_table(const std::filesystem::path& path, const TableOptions& options = {}) {
  std::optional<Table> all;
  detail::read_chunks(path, std::numeric_limits<Index>::max(), options,
                      [&](Table& table) { all = std::move(table); });
  return std::move(*all);  // NOLINT(bugprone-unchecked-optional-access): there is always a first chunk
}

/// The same in bounded memory: calls `use(table)` for each stretch of about `rows` rows, in order.
template <std::invocable<const Table&> Use>
void read_table_chunks(const std::filesystem::path& path, Index rows, Use use,
                       const TableOptions& options = {}) {
  if (rows < 1) detail::fail("read_table_chunks: rows must be at least 1, not ", rows);
  detail::read_chunks(path, rows, options, [&](const Table& chunk) { use(chunk); });
}

}  // namespace posta

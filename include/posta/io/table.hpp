#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "posta/data/dataset.hpp"
#include "posta/io/table_parser.hpp"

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

/// Named columns of numbers. Without a header they are named "1", "2" and so on. A name is matched exactly
/// if it can be, and otherwise in any case.
class Table {
 public:
  Index rows() const { return std::ssize(columns_.front().values); }

  std::vector<std::string> names() const {
    std::vector<std::string> all;
    all.reserve(columns_.size());
    for (const auto& column : columns_) all.push_back(column.name);
    return all;
  }

  /// The inputs that `dataset` takes by default: to read a second table's in the same order.
  std::vector<std::string> names_except(const Columns& targets) const {
    std::vector<std::string> others;
    for (const auto* column : all_except(find_all(targets))) others.push_back(column->name);
    return others;
  }

  bool contains(const std::string& name) const { return !matches(name).empty(); }

  /// [rows, columns]. Text or a missing value among them is an error that names its line.
  Tensor<double> values(const Columns& columns) const { return values_of(find_all(columns)); }

  /// By default the target is the last column, and the inputs are all the others.
  TensorDataset dataset(const Columns& targets = {}, const Columns& inputs = {}) const {
    const Picked outputs = targets.names().empty() ? Picked{&columns_.back()} : find_all(targets);
    const Picked features = inputs.names().empty() ? all_except(outputs) : find_all(inputs);
    if (features.empty()) detail::fail_in(path_, "no column is left to be an input");
    return {values_of(features), values_of(outputs)};
  }

 private:
  using Picked = std::vector<const detail::Column*>;

  friend Table read_table(const std::filesystem::path& path, const TableOptions& options);

  Table(std::filesystem::path path, std::vector<detail::Column> columns)
      : path_(std::move(path)), columns_(std::move(columns)) {
    if (columns_.empty()) detail::fail_in(path_, "the table has no columns");
  }

  Picked matches(const std::string& name) const {
    Picked exact;
    Picked loose;
    for (const auto& column : columns_) {
      if (column.name == name) exact.push_back(&column);
      if (detail::lowercase(column.name) == detail::lowercase(name)) loose.push_back(&column);
    }
    return exact.empty() ? loose : exact;
  }

  const detail::Column* find(const std::string& name) const {
    const Picked found = matches(name);
    if (found.empty())
      detail::fail_in(path_, "no column is named '", name, "'; the columns are ",
                      detail::join(names(), ", "));
    if (found.size() > 1) detail::fail_in(path_, found.size(), " columns are named '", name, "'");
    return found.front();
  }

  Picked find_all(const Columns& columns) const {
    Picked found;
    for (const std::string& name : columns.names()) found.push_back(find(name));
    return found;
  }

  Picked all_except(const Picked& excluded) const {
    Picked others;
    for (const auto& column : columns_) {
      if (std::count(excluded.begin(), excluded.end(), &column) == 0) others.push_back(&column);
    }
    return others;
  }

  Tensor<double> values_of(const Picked& columns) const {
    auto values = Tensor<double>::empty({rows(), std::ssize(columns)});
    for (Index position = 0; const detail::Column* column : columns) {
      if (!column->problem.empty()) detail::fail_in(path_, column->problem);
      as_matrix(values).col(position++) = Eigen::Map<const Eigen::VectorXd>(column->values.data(), rows());
    }
    return values;
  }

  std::filesystem::path path_;
  std::vector<detail::Column> columns_;
};

/// Reads delimited text as spreadsheets, pandas, R and NumPy save it; docs/files.md lists the forms.
inline Table read_table(const std::filesystem::path& path, const TableOptions& options = {}) {
  return {path, detail::TableParser(path, options).columns()};
}

}  // namespace posta

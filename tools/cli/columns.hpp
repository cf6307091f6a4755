#pragma once

#include <iostream>
#include <posta/csv/csv.hpp>
#include <posta/posta.hpp>
#include <string>
#include <vector>

#include "flags.hpp"

// The columns that a saved model reads from a table, and those that its predictions fill.
namespace cli {

using Names = std::vector<std::string>;

inline std::string listed(const Names& names) {
  return posta::detail::printable(posta::detail::join(names, ", "));
}

/// Whether each column's values lie, on average, within a few deviations of the training data's mean.
inline bool are_like_training_data(const posta::Table& table, const Names& columns,
                                   const posta::Units& units) {
  const auto values = reshape(table.values(columns), {-1, std::ssize(units.scale)});
  return amax(mean(abs(units.standardize(values)), 0)).item() < 4;
}

/// The table's columns that are a model's inputs, in the model's order: by name where both have names, and
/// otherwise by position among the columns of numbers.
template <class T>
Names input_columns(const posta::Model<T>& model, const posta::Table& table) {
  const auto& content = posta::detail::TableAccess{table}.content();
  const posta::Index count = model.input_shape().size();
  Names columns;
  if (content.has_header && std::ssize(model.input_names()) == count) {
    for (const std::size_t position :
         posta::detail::TableAccess{table}.find_all(model.input_names(), model.target_names()))
      columns.push_back(table.names()[position]);
    return columns;
  }
  for (const auto& column : content.columns) {
    bool has_number = false;
    for (posta::Index row = 0; row < column.size() && !has_number; ++row) has_number = column.is_number(row);
    if (has_number || std::ssize(content.columns) == count) columns.push_back(column.name);
  }
  const posta::Index found = std::ssize(columns);
  columns.resize(std::min(found, count));
  // The other columns need not be targets, nor last: row numbers come first, and would shift every input.
  const bool ends_with_targets = found == count + model.target_shape().size() &&
                                 are_like_training_data(table, columns, model.input_units());
  if (found != count && !ends_with_targets) {
    throw posta::FileError(text(content.path.string(), ": it has ", posta::detail::counted(found, "column"),
                                " of numbers, and ", content.has_header ? "the model" : "it",
                                " has no names to match them by; give only the model's ",
                                posta::detail::counted(count, "input"), ", in order"));
  }
  if (content.has_header || std::ssize(content.columns) != count)
    std::cerr << "note: the inputs are taken by position, from the columns " << listed(columns) << '\n';
  return columns;
}

template <class T>
posta::Tensor<double> inputs_for(const posta::Model<T>& model, const posta::Table& table,
                                 const Names& columns) {
  return reshape(table.values(columns), posta::Shape{table.rows()} + model.input_shape());
}

/// A model's own names for its `count` outputs, or else target, or target1, target2 and so on.
inline Names output_names(const Names& saved, posta::Index count) {
  if (std::ssize(saved) == count) return saved;
  Names names;
  for (posta::Index output = 1; output <= count; ++output)
    names.push_back(count == 1 ? "target" : text("target", output));
  return names;
}

inline std::string csv_line(const Names& cells) {
  std::string line;
  for (const std::string& cell : cells) line += posta::detail::csv_cell(cell) + ',';
  line.back() = '\n';
  return line;
}

/// A prediction as CSV: some columns for each target in turn, and then perhaps the row's novelty.
class PredictionColumns {
 public:
  PredictionColumns(const Names& targets, const posta::Prediction& prediction,
                    const posta::Interval& interval)
      : targets_(targets),
        parts_{{"_mean", prediction.mean},
               {"_sigma", prediction.sigma},
               {"_lower", interval.lower},
               {"_upper", interval.upper}} {}

  /// `values` has the mean's shape, as novelty has.
  void add(const std::string& ending, const posta::Tensor<double>& values) {
    parts_.emplace_back(ending, values);
  }
  void add_novelty(const posta::Tensor<double>& novelty) { novelty_ = novelty; }

  Names names() const {
    Names names;
    for (const std::string& target : targets_) {
      for (const auto& [ending, values] : parts_) names.push_back(target + ending);
    }
    if (novelty_.defined()) names.emplace_back("novelty");
    return names;
  }

  std::string line(posta::Index row) const {
    const posta::Index first = row * std::ssize(targets_);
    std::string line;
    for (posta::Index i = first; i < first + std::ssize(targets_); ++i) {
      for (const auto& [ending, values] : parts_) line += posta::detail::plain_text(values.data()[i]) += ',';
    }
    if (novelty_.defined()) line += posta::detail::plain_text(novelty_.data()[first]) += ',';
    line.back() = '\n';
    return line;
  }

 private:
  Names targets_;
  std::vector<std::pair<std::string, posta::Tensor<double>>> parts_;
  posta::Tensor<double> novelty_;
};

/// Counts what is further from the training data than 99% of the held-out data was.
class UnusualCount {
 public:
  /// Each row or pixel has that many outputs.
  void add(const posta::Prediction& prediction, posta::Index outputs) {
    for (posta::Index i = 0; prediction.novelty.defined() && i < prediction.novelty.size(); i += outputs) {
      unusual_ += prediction.novelty.data()[i] > 0.99 ? 1 : 0;
      ++all_;
    }
  }

  /// On standard error, if there are any. `what` is such as "row".
  void tell(const std::string& what, const std::string& advice = "") const {
    if (unusual_ == 0) return;
    std::cerr << "note: " << unusual_ << " of " << posta::detail::counted(all_, what)
              << (unusual_ == 1 ? " is" : " are")
              << " unusual: further from the training data than 99% of the held-out data was" << advice
              << '\n';
  }

 private:
  posta::Index unusual_ = 0;
  posta::Index all_ = 0;
};

}  // namespace cli

#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string>

#include "posta/core/device.hpp"
#include "posta/csv/table.hpp"

namespace posta {

/// Trades time for quality.
enum class TableEffort : std::uint8_t { low, normal, high };

struct TableFitOptions {
  /// By default the last column.
  Columns targets{};
  /// `ignore`, `categorical` and `numeric` overrule how a column would be read.
  Columns ignore{};
  Columns categorical{};
  Columns numeric{};

  /// Each member is trained without a fold of its own. With fewer than 5 members there are still 5 folds.
  Index members = 5;
  /// Of the longest training run. By default it grows with the rows.
  std::optional<Index> steps{};
  std::uint64_t seed = 0;
  Device device = Device::cpu;

  /// Keeps a fifth of the rows, up to 10,000, out of training, to give intervals with a guarantee.
  bool conformal = false;
  /// The level of the model's intervals, unless another is asked for.
  double level = 0.95;

  /// Receives an account of how each column was read, before training starts, and the warnings that
  /// would otherwise go to standard error.
  std::ostream* log = nullptr;
  /// Shows a bar on standard error.
  bool progress = false;

  /// A column, such as the patient, whose groups of rows stay in one fold. The model is then judged and
  /// calibrated for new groups. It is no input, unless it is also named as `categorical` or `numeric`.
  std::string group{};
  /// A column of dates or numbers. The model is then chosen, judged and calibrated from the past to the
  /// future.
  std::string time{};
  /// Sigma grows away from the training rows, of which the model keeps a summary.
  bool novelty = true;
  /// Columns to take as written: -999 is a number, wild targets stay, a target gets no logarithm, and
  /// spellings are never merged.
  Columns literal{};
  /// A column of sample weights: a row of weight 2 counts as much as two of weight 1, and 0 leaves it out.
  std::string weight{};
  TableEffort effort = TableEffort::normal;
  /// Told the share of the work that is done, from any of its threads but one at a time. An exception from
  /// it ends the fit.
  std::function<void(double)> on_progress{};
};

}  // namespace posta

#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "posta/tabular/blend.hpp"
#include "posta/tabular/recipe.hpp"
#include "posta/uncertainty/calibration_fit.hpp"

// Training one network of one candidate on one fold of a table.
namespace posta::detail {

/// Gives rows' inputs in chunks, so that wide ones take little memory.
inline void for_each_chunk(const Dataset& data, std::span<const Index> rows,
                           FunctionRef<void(const Tensor<double>&)> use) {
  while (!rows.empty()) {
    const std::size_t count = std::min<std::size_t>(rows.size(), 512);
    use(data.batch(rows.first(count), Random()).inputs);
    rows = rows.subspan(count);
  }
}

template <class T>
Prediction predict_rows(const Fitted<T>& model, const Dataset& data, std::span<const Index> rows) {
  std::vector<Prediction> parts;
  for_each_chunk(data, rows,
                 [&](const Tensor<double>& inputs) { parts.push_back(model.predict_calibrated(inputs)); });
  return joined(parts);
}

/// Adds row `i` of a prediction, which is for the table's `row`, where its targets are not missing.
inline void add_row(HeldOutPoints& points, const Prediction& raw, Index i, const TrainingTable& table,
                    Index row, const Separation& separation = {}) {
  const Index count = std::ssize(points);
  for (Index target = 0; target < count; ++target) {
    if (const double truth = table.targets().data()[(row * count) + target]; !std::isnan(truth))
      points[target].push_back(point_at(raw, (i * count) + target, truth, separation));
  }
}

template <class T>
struct Snapshot {
  std::vector<NamedTensor<T>> weights;
  /// For its lesson's validation rows.
  Prediction prediction;
};

/// A run has `epochs_of_run`, and a snapshot after each of these. Noisy tables are learnt early.
inline constexpr std::array<Index, 12> snapshot_epochs{1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 28, 32};
inline constexpr Index epochs_of_run = snapshot_epochs.back();

/// What a network learns from, and is judged by.
struct Lesson {
  TrainingTable table;
  Survey units;
  const std::vector<Index>& rows;
  std::vector<Index> validation;

  /// The sum over the targets of the logarithm of their root squared error.
  double log_error(const Prediction& prediction) const {
    HeldOutPoints points(table.targets().shape(1));
    for (Index i = 0; const Index row : validation) add_row(points, prediction, i++, table, row);
    double total = 0;
    for (const auto& of_target : points) {
      double squares = std::numeric_limits<double>::min();
      for (const HeldOutPoint& point : of_target) squares += point.squared_error();
      total += std::log(squares) / 2;
    }
    return total;
  }
};

/// With its bins placed among the lesson's own rows.
inline TableMlp network_for(const Lesson& lesson, TableMlp network) {
  if (network.binned == 0) return network;
  const Tensor<double> inputs =
      lesson.units.input.scaler.standardize<double>(lesson.table.some_inputs(lesson.rows));
  network.ramps = ramps_for(inputs, network.ramps.inputs, network.bins);
  return network;
}

template <class T>
Fitted<T> untrained(const TableMlp& network, const Survey& units, const Method<T>& method,
                    std::uint64_t seed) {
  Fitted<T> model{.input = units.input, .target = units.target};
  model.learner = learner_of(network, method, model.network_spec(seed));
  return model;
}

/// Ends with the snapshot `last`, or without that once the best is long past. `advance` is called
/// `epochs_of_run` times.
template <class T>
std::vector<Snapshot<T>> teach(const Lesson& lesson, const Candidate& candidate, const Method<T>& method,
                               std::optional<std::size_t> last, FunctionRef<void()> advance) {
  FitOptions options = candidate.options;
  const Index steps_in_epoch = ceil_div(candidate.steps, epochs_of_run);
  const Index epochs = ceil_div(candidate.steps, steps_in_epoch);
  options.epochs = epochs;
  options.keep_best = false;
  options.calibrate = false;
  std::atomic<bool> stop = false;
  options.stop = &stop;

  Fitted<T> model = untrained(network_for(lesson, candidate.network), lesson.units, method, options.seed);
  std::vector<Snapshot<T>> snapshots;
  double least_error = infinity;
  Index best_epoch = 0;
  options.on_epoch = [&](const Epoch& epoch) {
    advance();
    if (epoch.number < std::min(snapshot_epochs.at(snapshots.size()), epochs)) return;
    snapshots.push_back(
        {clone_all(model.learner->weights()), predict_rows(model, lesson.table, lesson.validation)});
    const double error = lesson.log_error(snapshots.back().prediction);
    if (error < least_error - 0.001) std::tie(least_error, best_epoch) = std::pair(error, epoch.number);
    const bool overfits = epoch.number >= 3 * best_epoch && error > least_error + 0.02;
    stop = last ? snapshots.size() > *last : overfits || epoch.number >= 4 * (best_epoch + 1);
  };
  const Subset training(lesson.table, lesson.table.to_train_on(lesson.rows));
  // The trainer's own validation would only repeat the snapshots'.
  const Subset one_row(lesson.table, {lesson.validation.front()});
  const History history =
      Trainer<T>(model, training, one_row, options, lesson.units, alone(), {steps_in_epoch, true}).run();
  for (Index skipped = std::ssize(history.epochs); skipped < epochs_of_run; ++skipped) advance();
  return snapshots;
}

}  // namespace posta::detail

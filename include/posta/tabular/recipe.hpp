#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "posta/methods/annealing.hpp"
#include "posta/tabular/table_network.hpp"
#include "posta/tabular/training_table.hpp"
#include "posta/train/options.hpp"

// The networks that are tried on a table. `smooth` suits simulators and spectra, `binned` fine detail,
// `sparse` thresholds and useless columns, `brief` much noise, and `additive` and `linear` few rows.
namespace posta::detail {

/// One way to train a network.
struct Candidate {
  std::string name;
  TableMlp network;
  Index steps;
  FitOptions options;
  Clock clock = Clock::held;
  /// The power of the rows by which the steps grow.
  double growth = 0.5;

  Candidate with(Clock other) const {
    Candidate changed = *this;
    changed.clock = other;
    return changed;
  }

  Candidate times(double of_steps, double of_width = 1) const {
    Candidate changed = *this;
    changed.steps = std::lround(std::ceil(of_steps * static_cast<double>(steps)));
    for (Index& width : changed.network.hidden) width = std::lround(of_width * static_cast<double>(width));
    return changed;
  }
};

/// For 1,000 rows. The longest come first, so that the short ones fill idle threads.
inline std::vector<Candidate> usual_candidates(TableEffort effort, bool has_clock) {
  const auto soap = [](Index batch, double decay) {
    return FitOptions{.batch_size = batch, .weight_decay = decay};
  };
  const auto adamw = [](double lr, double decay) {
    return FitOptions{
        .batch_size = 64, .lr = lr, .optimizer = OptimizerKind::adamw, .beta2 = 0.95, .weight_decay = decay};
  };
  const Candidate smooth{"smooth", {.hidden = {32, 32, 32}, .gate_rate = 1}, 10'000, soap(64, 0), Clock::held,
                         0.3};
  const Candidate binned{
      "binned", {.hidden = {48, 48, 48}, .dropout = 0.02, .bins = 48, .gate_rate = 5}, 1700, soap(96, 0.05)};
  const Candidate sparse{"sparse",
                         {.hidden = {64, 64, 64}, .dropout = 0.1, .bins = 64, .gate_rate = 10},
                         2000,
                         adamw(0.006, 0.3)};
  const Candidate brief{"brief", {.hidden = {64, 64}, .dropout = 0.15}, 400, adamw(0.01, 0.5)};
  const Candidate additive{"additive", {.bins = 16, .gate_rate = 5, .clip = 3}, 400, adamw(0.01, 0.01)};
  const Candidate linear{"linear", {.gate_rate = 5}, 600, adamw(0.01, 0.01)};

  std::vector<Candidate> all{sparse, binned, smooth, brief, additive, linear};
  if (effort == TableEffort::low)
    all = {binned.times(0.12), smooth.times(0.025), brief.times(0.2), additive.times(0.4), linear.times(0.2)};
  if (effort == TableEffort::high) {
    for (Candidate longer : {smooth.times(3, 2), binned.times(2, 2), sparse.times(2, 2)}) {
      longer.name += " and wide";
      all.insert(all.begin(), longer);
    }
  }
  if (!has_clock) return all;
  for (const Candidate& candidate : std::vector(all)) {
    if (!candidate.name.starts_with(sparse.name)) all.push_back(candidate.with(Clock::ignored));
  }
  // Only a straight line may follow a clock into the future.
  all.push_back(linear.with(Clock::followed));
  return all;
}

/// Past 16,000 rows, wider layers and batches serve better than more steps.
inline Candidate sized_for(const Candidate& usual, Index rows) {
  const double thousands = static_cast<double>(rows) / 1000;
  Candidate sized =
      usual.times(std::pow(std::clamp(thousands, 0.1, 16.0), usual.growth), rows < 100'000 ? 1 : 2);
  sized.options.batch_size *= std::clamp<Index>(std::lround(std::cbrt(thousands / 16)), 1, 4);
  if (rows < 500) sized.options.batch_size /= 2;
  sized.network.bins = std::min(usual.network.bins, std::max<Index>(rows / 16, 16));
  return sized;
}

/// A method that sets the dropout needs hidden layers to put it in.
inline std::vector<Candidate> candidates_for(const TrainingTable& table, const std::vector<Index>& rows,
                                             const TableFitOptions& options, bool method_sets_dropout) {
  std::vector<Candidate> all = usual_candidates(options.effort, table.has_clock());
  if (method_sets_dropout)
    std::erase_if(all, [](const Candidate& one) { return one.network.hidden.empty(); });
  for (Candidate& candidate : all) candidate = sized_for(candidate, std::ssize(rows));
  const Index longest = std::ranges::max(all, {}, &Candidate::steps).steps;
  const Index given = options.steps.value_or(longest);
  const Tensor<double> binned = worth_binning(table.some_inputs(rows));
  for (Candidate& candidate : all) {
    candidate.steps = std::min(given, std::max(candidate.steps, candidate.steps * given / longest));
    // An early snapshot is taken at a high rate, whose noise the average removes.
    candidate.options.average_decay = std::clamp(1 - (20 / static_cast<double>(candidate.steps)), 0.0, 0.995);
    TableMlp& network = candidate.network;
    if (method_sets_dropout) network.dropout = 0;
    // Many inputs get fewer bins each, or none.
    network.bins =
        std::min(network.bins, std::max<Index>(8 * network.bins / std::max<Index>(binned.size(), 1), 4));
    if (binned.size() == 0 || binned.size() > 500) network.bins = 0;
    if (network.bins == 0) continue;
    // SOAP's own work grows with the inputs.
    if (candidate.options.optimizer == OptimizerKind::soap && binned.size() > 48)
      candidate = candidate.times(0.5);
    network.binned = binned.size();
    network.ramps.inputs = binned;
  }
  return all;
}

}  // namespace posta::detail

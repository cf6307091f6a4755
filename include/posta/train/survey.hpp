#pragma once

#include <cmath>
#include <span>
#include <string>

#include "posta/data/split.hpp"
#include "posta/train/agreement.hpp"
#include "posta/train/fitted.hpp"

// Checks data before it reaches a network.

namespace posta::detail {

/// `split` is "training" or "validation".
inline void check_batch(const char* split, const Batch& batch, std::span<const Index> rows, const Side& input,
                        const Side& target) {
  const std::string inputs = std::string("fit: the ") + split + " inputs";
  const std::string targets = std::string("fit: the ") + split + " targets";
  input.require_fits(inputs, batch.inputs.shape());
  target.require_fits(targets, batch.targets.shape());
  if (batch.inputs.shape(0) != std::ssize(rows) || batch.targets.shape(0) != std::ssize(rows)) {
    fail<ShapeError>(inputs, ' ', batch.inputs.shape(), " and targets ", batch.targets.shape(),
                     " are not the ", rows.size(), " rows asked for");
  }
  require_finite(inputs, batch.inputs, {}, rows);
  require_finite(targets, batch.targets, batch.mask, rows);
}

/// `side` is "input" or "target".
inline Scaler choose_scaler(const char* side, const Scaler& of_data, bool standardize, const Units& given) {
  const Index channels = of_data.channels();
  if (given.offset.empty() && given.scale.empty()) return standardize ? of_data : Scaler::identity(channels);
  if (!standardize) fail("fit: ", side, "_units are given, but standardize_", side, "s is false");
  if (std::ssize(given.offset) != channels || std::ssize(given.scale) != channels) {
    fail<ShapeError>("fit: ", side, "_units have ", given.offset.size(), " offsets and ", given.scale.size(),
                     " scales for ", channels, " channels");
  }
  for (Index channel = 0; channel < channels; ++channel) {
    if (!std::isfinite(given.offset[channel] + given.scale[channel]) || given.scale[channel] <= 0)
      fail("fit: ", side, "_units need a finite offset and a positive scale in channel ", channel);
  }
  return {given.offset, given.scale};
}

/// What one pass over a data set shows.
struct Survey {
  Side input;
  Side target;
  /// The number of target values that the mask keeps.
  double targets = 0;
  /// Of every channel, standardised or not. They tell a checkpoint's data from other data.
  Scaler moments{};
  /// About the RMSE of the training targets' mean on the validation split, in the channel where it is
  /// largest.
  double constant_error = infinity;
};

/// Checks every row against `expected`, or without that against the first row. Ranks take turns.
inline Survey survey(const char* split, const Dataset& data, const FitOptions& options, Ranks& ranks,
                     const Survey* expected = nullptr) {
  if (data.size() < 1) fail<DataError>("fit: the ", split, " split is empty");
  Survey found = expected != nullptr ? *expected : Survey();
  const auto side_of = [](const Tensor<double>& batch) {
    return Side{.shape = axes_of(batch.shape(), 1), .scaler = Scaler::identity(channels_of(batch.shape()))};
  };
  const auto examine = [&](const Batch& batch, std::span<const Index> rows) {
    const std::vector<Index> numbers = source_rows(data, rows);
    if (!batch.inputs.defined() || !batch.targets.defined() || batch.inputs.size() == 0) {
      fail<DataError>("fit: row ", numbers.front(), " of the ", split, " split has no input or no target");
    }
    if (expected == nullptr && rows.front() == 0)
      found = {.input = side_of(batch.inputs), .target = side_of(batch.targets)};
    check_batch(split, batch, numbers, found.input, found.target);
  };
  if (expected == nullptr && ranks.rank() > 0)
    for_each_batch(data, options.batch_size, options.seed, {.stride = data.size()}, examine);
  ScalerFitter inputs;
  ScalerFitter targets;
  for_each_batch(data, options.batch_size, options.seed, {ranks.rank(), ranks.size()},
                 [&](const Batch& batch, std::span<const Index> rows) {
                   examine(batch, rows);
                   inputs.add(batch.inputs);
                   targets.add(batch.targets, batch.mask);
                 });
  inputs.pool(ranks, found.input.scaler.channels());
  targets.pool(ranks, found.target.scaler.channels());
  found.targets = targets.count();
  if (found.targets == 0)
    fail<DataError>("fit: the ", split, " split is empty: it has no targets, or its mask keeps none");
  found.moments = inputs.scaler();
  found.moments.append(targets.scaler());
  found.input.scaler =
      choose_scaler("input", inputs.scaler(), options.standardize_inputs, options.input_units);
  found.target.scaler =
      choose_scaler("target", targets.scaler(), options.standardize_targets, options.target_units);
  return found;
}

/// The training split's survey, with the validation split's moments after its own.
inline Survey survey_splits(const Dataset& train, const Dataset& validation, const FitOptions& options,
                            Ranks& ranks, const Survey* expected = nullptr) {
  if (!options.groups.empty() || !options.times.empty())
    fail("fit: groups and times choose the validation rows, and here those are given; pass them to split");
  require_same_task(ranks, train, validation, options);
  Survey found = survey("training", train, options, ranks, expected);
  const Scaler held_out = survey("validation", validation, options, ranks, &found).moments;
  found.constant_error = 0;
  for (Index i = found.input.scaler.channels(); i < held_out.channels(); ++i) {
    const double spread = std::max(held_out.scale[i], found.moments.scale[i]);
    found.constant_error =
        std::max(found.constant_error, std::hypot(spread, held_out.offset[i] - found.moments.offset[i]));
  }
  found.moments.append(held_out);
  for (const Dataset* data : {&train, &validation}) {
    const auto* named = dynamic_cast<const TensorDataset*>(&source_of(*data));
    if (named == nullptr) continue;
    if (found.input.names.empty()) found.input.names = named->input_names();
    if (found.target.names.empty()) found.target.names = named->target_names();
  }
  return found;
}

}  // namespace posta::detail

#pragma once

#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "posta/train/resume.hpp"

// A checkpoint is a model file that also has, in its metadata:
//   posta.options.*  What `resume` compares: the options, training_rows, validation_rows, precision, and in
//                    version 2 any custom_optimizer.
//   posta.run.*      step, best_epoch, keep_best, patience, checkpoint_every, and the switches of calibration
//                    and repeats.
// and as tensors under posta.run:
//   best.NAME        The best epoch's weights.
//   average.NAME     In version 2, with `average_decay`: the weights that training goes on from, beside
//                    average.posta.updates and .swapped.
//   optimizer.NAME.  exp_avg and exp_avg_sq, in the weight's shape and for SOAP in its bases; SGD's
//                    momentum_buffer; SOAP's axisN.covariance and .basis; or a custom optimiser's state.
//   optimizer.phase  SOAP's place in its cycle of refreshes.
//   optimizer.scalars  F64 [6]: the rate, steps, skipped steps, a working value, and the last gradient's norm
//                    and clip factor.
//   optimizerN.*     The same for an ensemble's member N, from 1.
//   history          F64 [epochs, 9]: `Epoch`'s fields from `step` to `sigma_scale`.
//   watch            F64 [3]: steps, the epoch's sum of losses, and the first step that was not finite, or 0.
//   data.offset, .scale  Moments of the training and validation data, by which other data is noticed.
namespace posta::detail {

template <class T>
std::vector<NamedTensor<T>> clone_all(std::vector<NamedTensor<T>> tensors) {
  for (auto& named : tensors) named.tensor = named.tensor.clone();
  return tensors;
}

template <class T>
void copy_all(const std::vector<NamedTensor<T>>& from, const std::vector<NamedTensor<T>>& to) {
  for (std::size_t i = 0; i < from.size(); ++i) to[i].tensor.copy_from(from[i].tensor);
}

/// What a run has besides its model and optimiser. Random draws and schedules follow from the step.
template <class T>
struct RunState {
  /// From `run_settings`.
  Settings options;
  Scaler data_moments;
  Index step = 0;
  /// Filled by `WatchStep`.
  Tensor<double> watch;
  History history{};
  std::vector<NamedTensor<T>> best_weights;
  /// Checkpoints are written with it swapped in, so that they open as the model that was validated.
  std::optional<WeightAverage<T>> average;
};

inline constexpr Index history_columns = std::ssize(epoch_figures) + 1;

inline Tensor<double> history_to_tensor(const History& history) {
  std::vector<double> values;
  for (const Epoch& epoch : history.epochs) {
    values.push_back(static_cast<double>(epoch.step));
    for (const auto& [name, figure] : epoch_figures) values.push_back(epoch.*figure);
  }
  return {{std::ssize(history.epochs), history_columns}, values};
}

inline History read_history(const SafeTensors& file, Index steps_per_epoch, Index step) {
  const Index epochs = step / steps_per_epoch;
  if (epochs > file.shape("posta.run.history").size()) fail("its step is beyond its history");
  const auto table =
      get_columns(file, "posta.run.history", 9,
                  Tensor<double>::full({epochs, history_columns}, std::numeric_limits<double>::quiet_NaN()));
  History history{.best_epoch = read_setting<Index>(file.metadata, "posta.run.best_epoch")};
  if (history.best_epoch < std::min<Index>(epochs, 1) || history.best_epoch > epochs)
    fail("its best epoch is not in its history");
  for (Index row = 0; row < epochs; ++row) {
    Epoch& epoch = history.epochs.emplace_back(Epoch{.number = row + 1, .step = (row + 1) * steps_per_epoch});
    for (Index column = 1; const auto& [name, figure] : epoch_figures) epoch.*figure = table(row, column++);
  }
  return history;
}

inline std::string optimizer_prefix(Index member) {
  return member == 0 ? "posta.run.optimizer." : text("posta.run.optimizer", member, '.');
}

template <class T>
void save_checkpoint(const Path& path, const Fitted<T>& model, const RunState<T>& run) {
  SafeTensors file = to_model_file(model);
  overlay(file.metadata, run.options);
  write_setting(file.metadata, "posta.run.step", run.step);
  write_setting(file.metadata, "posta.run.best_epoch", run.history.best_epoch);
  store_scaler(file, "posta.run.data", run.data_moments);
  file.put("posta.run.watch", run.watch);
  file.put("posta.run.history", history_to_tensor(run.history));
  store(file, "posta.run.best.", run.best_weights);
  if (run.average) store(file, "posta.run.average.", *run.average);
  for (Index i = 0; const auto* optimizer : model.learner->optimizers())
    store(file, optimizer_prefix(i++), *optimizer);
  file.save(path);
}

/// Forgetting to ask for `resume` must not cost the earlier run.
inline void set_aside_earlier_checkpoint(const Path& path) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored))
    write_file(path.string() + ".previous", read_file(path));
}

/// Builds that round differently may fit scalers that differ in their last bits.
inline bool nearly_equal(const Scaler& saved, const Scaler& current) {
  for (Index channel = 0; channel < current.channels(); ++channel) {
    const double offset = current.offset[channel];
    const double scale = current.scale[channel];
    const double gap = std::abs(saved.offset[channel] - offset) + std::abs(saved.scale[channel] - scale);
    if (gap > (1e-9 * scale) + (1e-13 * std::abs(offset))) return false;
  }
  return true;
}

inline void require_same_data(const SafeTensors& file, const Side& input, const Side& target,
                              const Scaler& moments) {
  const auto same_side = [&](const std::string& key, const Side& current) {
    const Side saved = read_side(file, key);
    return saved.shape == current.shape && nearly_equal(saved.scaler, current.scaler);
  };
  const bool same = same_side("posta.input", input) && same_side("posta.target", target) &&
                    nearly_equal(read_scaler(file, "posta.run.data", moments.channels()), moments);
  if (!same) fail("it is of another run: it was trained or validated on other data, or in other units");
}

template <class T>
void load_checkpoint(const Path& path, Index steps_per_epoch, Fitted<T>& model, RunState<T>& run,
                     Ranks& ranks) {
  const SafeTensors file = open_checkpoint(path, ranks);
  reading(file, [&] {
    require_same_run(file.metadata, run.options, options_key);
    for (const char* key : {"posta.architecture", method_key})
      require_same_run(file.metadata, model.recipe, key);
    if (const Index members = saved_members(file.metadata); members != model.members())
      refuse_other_run({"members", text(members), text(model.members())});
    require_same_data(file, model.input, model.given_target(), run.data_moments);
    run.step = read_setting<Index>(file.metadata, "posta.run.step");
    if (run.step < 0) fail("its step is negative");
    run.history = read_history(file, steps_per_epoch, run.step);
    run.watch.copy_from(get_columns(file, "posta.run.watch", 3, run.watch));
    restore(file, "posta.run.best.", run.best_weights);
    if (run.average) restore(file, "posta.run.average.", *run.average);
    for (Index i = 0; auto* optimizer : model.learner->optimizers())
      restore(file, optimizer_prefix(i++), *optimizer);
    restore_weights(file, model.learner->weights());
  });
}

}  // namespace posta::detail

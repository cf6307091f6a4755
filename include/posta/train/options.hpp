#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "posta/core/device.hpp"
#include "posta/core/settings.hpp"
#include "posta/nn/units.hpp"
#include "posta/tensor/row_labels.hpp"
#include "posta/train/history.hpp"

namespace posta {

enum class OptimizerKind : std::uint8_t { adamw, adam, sgd, soap, muon };

struct FitOptions {
  /// By default as many as make 5,000 steps, and at least 10. With 0, `fit` only calibrates.
  std::optional<Index> epochs{};
  /// The most rows in a batch. An epoch's batches are as equal as they can be.
  Index batch_size = 32;
  /// The peak of a cosine schedule. SOAP takes twice this, so that one rate suits it and Adam.
  double lr = 5e-3;
  Index warmup_steps = 0;
  OptimizerKind optimizer = OptimizerKind::soap;
  /// Beta1, or SGD's momentum. While this and `beta2` are both left as they are, SOAP and Muon use their own.
  double momentum = 0.9;
  double beta2 = 0.999;
  double weight_decay = 0.01;
  /// 0 turns clipping off.
  double max_grad_norm = 1;
  std::uint64_t seed = 0;
  /// Above 1, an ensemble of networks that start from different weights. By default 5 for the methods that
  /// are ensembles, and otherwise 1.
  std::optional<Index> members{};
  /// Parts of the network to leave as they are, such as "trunk" or "trunk.0.weight".
  std::vector<std::string> freeze{};

  bool standardize_inputs = true;
  bool standardize_targets = true;
  /// If given, these take the place of the training data's means and deviations.
  Units input_units{};
  Units target_units{};
  /// The share of rows held out when `fit` is given no validation set.
  double validation = 0.1;
  /// Ends with the best epoch's weights instead of the last's.
  bool keep_best = true;
  /// Stops after this many epochs without a new best; 0 never does.
  Index patience = 0;
  /// Multiplies sigma by the factor that the validation data asks for. Without it, `novelty` and
  /// `calibrate_shape` are off too.
  bool calibrate = true;

  Device device = Device::cpu;
  /// Whether a GPU replays each step as a CUDA graph. By default it does if the network `is_replayable()`.
  std::optional<bool> replay{};
  /// Shows a bar on standard error.
  bool progress = false;
  std::function<void(const Epoch&)> on_epoch{};
  /// Once this is true, the run ends after its current step and writes its checkpoint.
  const std::atomic<bool>* stop = nullptr;

  /// A file to keep the run's state in.
  std::filesystem::path checkpoint{};
  Index checkpoint_every = 1;
  /// Goes on from `checkpoint`. Options, and fields of the architecture and the method, that are left at
  /// their defaults take the checkpoint's values; the others must match them.
  bool resume = false;
  /// Text of your own, which the checkpoints and the model keep as `Model::metadata()`.
  std::map<std::string, std::string> metadata{};

  /// Sigma grows away from the training data, of which the model keeps a summary.
  bool novelty = true;
  /// Each output's distribution takes the shape of its validation errors, and its targets' bounds.
  bool calibrate_shape = true;
  /// As in `SplitOptions`, for a `fit` that holds out its own validation rows.
  RowLabels groups{};
  RowLabels times{};
  bool keep_repeats_together = true;
  /// Above 0, a `WeightAverage` of this decay stands for each epoch but the last. By default 0.999 with
  /// SOAP and Muon, and otherwise 0.
  std::optional<double> average_decay{};
  /// Told the share of the steps that is done, after each. An exception from it ends the fit.
  std::function<void(double)> on_progress{};
};

namespace detail {

template <>
inline constexpr std::array enum_names<OptimizerKind>{"adamw", "adam", "sgd", "soap", "muon"};

/// The options that shape the steps, and so must not change when a run resumes. The epochs are settled
/// elsewhere.
template <>
struct Fields<FitOptions> {
  static void each(auto& self, const auto& visit) {
    visit("batch_size", self.batch_size);
    visit("lr", self.lr);
    visit("warmup_steps", self.warmup_steps);
    visit("optimizer", self.optimizer);
    visit("momentum", self.momentum);
    visit("beta2", self.beta2);
    visit("weight_decay", self.weight_decay);
    visit("max_grad_norm", self.max_grad_norm);
    visit("seed", self.seed);
    visit("standardize_inputs", self.standardize_inputs);
    visit("standardize_targets", self.standardize_targets);
    visit("average_decay", self.average_decay, IfAbsent{0.0});
  }
};

inline void check(const FitOptions& options) {
  const auto require_count = [](const char* name, Index value, Index least) {
    require_within("fit", name, static_cast<double>(value), static_cast<double>(least), 1e9);
  };
  require_count("epochs", options.epochs.value_or(0), 0);
  require_count("batch_size", options.batch_size, 1);
  require_count("warmup_steps", options.warmup_steps, 0);
  require_count("patience", options.patience, 0);
  require_count("checkpoint_every", options.checkpoint_every, 1);
  require_within("fit", "lr", options.lr, 0);
  require_within("fit", "average_decay", options.average_decay.value_or(0), 0, 1);
  if (options.resume && options.checkpoint.empty()) fail("fit: resume needs the path of a checkpoint");
  if (options.device == Device::cuda) accelerator();
}

}  // namespace detail
}  // namespace posta

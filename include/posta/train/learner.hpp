#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "posta/nn/network.hpp"
#include "posta/optim/adam.hpp"
#include "posta/optim/muon.hpp"
#include "posta/optim/schedule.hpp"
#include "posta/optim/sgd.hpp"
#include "posta/optim/soap.hpp"
#include "posta/optim/weight_average.hpp"
#include "posta/train/options.hpp"

namespace posta {

class Dataset;

/// What a method predicts: a `Prediction` in the network's units, on its device.
template <class T = float>
struct Estimate : Gaussian<T> {
  Estimate(Gaussian<T> gaussian) : Gaussian<T>(std::move(gaussian)) {}
  Estimate(Tensor<T> centre, Tensor<T> deviation, Tensor<T> epistemic = {})
      : Gaussian<T>{std::move(centre), std::move(deviation)}, epistemic_sigma(std::move(epistemic)) {}

  /// Optional: the part of sigma that more data would remove.
  Tensor<T> epistemic_sigma;
  /// Optional, for one number a sample: [rows, 1, 199]. They may cross.
  Tensor<T> quantiles;
};

namespace detail {

template <class T>
using NetworkFactory = std::function<std::unique_ptr<Network<T>>(const NetworkSpec&)>;

template <class T>
using OptimizerFactory =
    std::function<std::unique_ptr<Optimizer<T>>(std::vector<NamedTensor<T>>, const FitOptions&)>;

/// Standardised, on the device.
template <class T>
struct ReadyBatch {
  Tensor<T> inputs;
  Tensor<T> targets;
  Tensor<T> mask;
  Share share{};
  /// Where ranks divide a batch: this one's fraction of the targets.
  Tensor<T> fraction{};

  /// From means over this share's targets to those over the batch's, without history.
  Tensor<T> mean_of_all(const Tensor<T>& means) const {
    if (share.ranks == nullptr) return means.detach();
    Tensor<T> total = means.detach() * fraction;
    share.add_others(total);
    return total;
  }
};

/// A network's output, checked against the targets.
template <class T>
Gaussian<T> fitted_to(const Tensor<T>& targets, Gaussian<T> output) {
  require_same_shape("the network's output", "mean", output.mean.shape(), "target", targets.shape());
  require_same_shape("the network's output", "sigma", output.sigma.shape(), "target", targets.shape());
  return output;
}

struct Budget {
  Index steps;
  /// The number of target values in the training set.
  double targets;
};

template <class T>
struct Fitted;

template <class T>
using NoiseSearch = void (*)(const Fitted<T>& model, const Dataset& validation, const FitOptions&, Ranks&);

/// Validation between epochs is quick: a method that samples then draws only a few times.
enum class Effort : std::uint8_t { quick, full };

/// What a method makes: it owns its networks and optimisers, and takes the steps.
template <class T>
class Learner {
 public:
  virtual ~Learner() = default;

  /// Of an ensemble, the first member's.
  virtual const Network<T>& network() const = 0;
  virtual std::vector<NamedTensor<T>> weights() const = 0;
  virtual void to(Device device) = 0;
  virtual Estimate<T> predict(const Tensor<T>& inputs, Effort effort) const = 0;
  /// Whether a row's prediction is the same among any other rows, and on any thread.
  virtual bool predicts_rows_apart() const = 0;
  virtual bool is_differentiable() const { return true; }

  /// An empty factory leaves the choice to `FitOptions`.
  virtual void use_optimizer(const OptimizerFactory<T>& factory) = 0;
  virtual bool has_own_optimizer() const = 0;
  /// Begins a run with fresh optimisers.
  virtual void start(const FitOptions& options, const Budget& budget) = 0;
  /// Throws if the network does not suit the method. `example()` makes a batch of inputs.
  virtual void check(const std::function<Tensor<T>()>& /*example*/) const {}
  virtual std::vector<Optimizer<T>*> optimizers() = 0;
  /// During a run: whether the network, the method and the optimiser all allow a GPU to replay steps.
  virtual bool is_replayable() const = 0;
  /// Puts this step's rate, temperatures and random key on the device, and notes them in `epoch`.
  virtual void schedule(Index step, Epoch& epoch) = 0;
  /// Returns this rank's part of the loss. It only launches kernels, so that it can be replayed.
  virtual Tensor<T> step(const ReadyBatch<T>& batch) = 0;
  /// The weights that are a level of noise, to be chosen on validation data when training ends.
  virtual std::vector<Tensor<T>> open_noise_levels() const { return {}; }
  virtual bool noise_is_in_inputs() const { return false; }
  /// Null unless the method has such levels, so that other programs do not compile the search.
  virtual NoiseSearch<T> noise_search() const { return nullptr; }
  /// Has each of up to `ranks` teams of ranks train its own networks, and returns how many teams that takes.
  virtual int spread(int /*rank*/, int /*ranks*/) { return 1; }
  /// Brings every rank up to date with the other teams' networks and optimisers.
  virtual void collect(Ranks& /*ranks*/) {}
  /// Frees what `start` made.
  virtual void finish() = 0;
};

/// Fills in the defaults that depend on the optimiser, so that a checkpoint records them.
inline FitOptions for_its_optimizer(FitOptions options, bool is_users_own) {
  const bool works_on_matrices =
      !is_users_own && (options.optimizer == OptimizerKind::soap || options.optimizer == OptimizerKind::muon);
  if (!options.average_decay) options.average_decay = works_on_matrices ? WeightAverageOptions().decay : 0;
  // Adam's usual betas would cost them much of their lead.
  if (works_on_matrices && options.momentum == AdamOptions().beta1 && options.beta2 == AdamOptions().beta2) {
    options.momentum = SoapOptions().beta1;
    options.beta2 = SoapOptions().beta2;
  }
  return options;
}

template <class T>
std::unique_ptr<Optimizer<T>> make_optimizer(std::vector<NamedTensor<T>> parameters,
                                             const FitOptions& options, Index steps) {
  if (options.optimizer == OptimizerKind::sgd) {
    return std::make_unique<Sgd<T>>(std::move(parameters),
                                    SgdOptions{.momentum = options.momentum,
                                               .weight_decay = options.weight_decay,
                                               .max_grad_norm = options.max_grad_norm});
  }
  if (options.optimizer == OptimizerKind::soap) {
    // SOAP learns every direction at one pace, noise too. Adam's steps find a strong, simple signal first.
    const Index start = std::min<Index>(steps / 10, 100);
    return std::make_unique<Soap<T>>(std::move(parameters),
                                     SoapOptions{.beta1 = options.momentum,
                                                 .beta2 = options.beta2,
                                                 .weight_decay = options.weight_decay,
                                                 .max_grad_norm = options.max_grad_norm,
                                                 .precondition_start = start});
  }
  if (options.optimizer == OptimizerKind::muon) {
    return std::make_unique<Muon<T>>(std::move(parameters),
                                     MuonOptions{.momentum = options.momentum,
                                                 .beta2 = options.beta2,
                                                 .weight_decay = options.weight_decay,
                                                 .max_grad_norm = options.max_grad_norm});
  }
  const AdamOptions adam{.beta1 = options.momentum,
                         .beta2 = options.beta2,
                         .weight_decay = options.weight_decay,
                         .max_grad_norm = options.max_grad_norm};
  if (options.optimizer == OptimizerKind::adam) return std::make_unique<Adam<T>>(std::move(parameters), adam);
  return std::make_unique<AdamW<T>>(std::move(parameters), adam);
}

}  // namespace detail
}  // namespace posta

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "posta/nn/network.hpp"
#include "posta/optim/adam.hpp"
#include "posta/optim/schedule.hpp"
#include "posta/optim/sgd.hpp"
#include "posta/train/options.hpp"

namespace posta {

/// The default method, defined in methods/annealing.hpp.
struct Annealing;

namespace detail {

template <class T>
using NetworkFactory = std::function<std::unique_ptr<Network<T>>(const NetworkSpec&)>;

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

struct Budget {
  Index steps;
  /// The number of target values in the training set.
  double targets;
};

/// A `Prediction` in the network's units, on its device. The quantiles may cross.
template <class T>
struct Estimate : Gaussian<T> {
  Tensor<T> epistemic_sigma{};
  Tensor<T> quantiles{};
};

/// Validation between epochs is quick: a method that samples then draws only a few times.
enum class Effort : std::uint8_t { quick, full };

/// What a method makes: it owns its networks and optimisers, and takes the steps.
template <class T>
class Learner {
 public:
  virtual ~Learner() = default;

  /// The first, if it has several.
  virtual const Network<T>& network() const = 0;
  virtual std::vector<NamedTensor<T>> weights() const = 0;
  virtual void to(Device device) = 0;
  virtual Estimate<T> predict(const Tensor<T>& inputs, Effort effort) const = 0;
  virtual bool is_differentiable() const { return true; }

  /// Begins a run with fresh optimisers.
  virtual void start(const FitOptions& options, const Budget& budget) = 0;
  /// Throws if the network does not suit the method. `example()` makes a batch of inputs.
  virtual void check(const std::function<Tensor<T>()>& /*example*/) const {}
  virtual std::vector<Optimizer<T>*> optimizers() = 0;
  /// Puts this step's rate, temperatures and random key on the device, and notes them in `epoch`.
  virtual void schedule(Index step, Epoch& epoch) = 0;
  /// Returns this rank's part of the loss. It only launches kernels, so that it can be replayed.
  virtual Tensor<T> step(const ReadyBatch<T>& batch) = 0;
  /// Those of the weights that are a level of noise, to be chosen on validation data when training ends.
  virtual std::vector<Tensor<T>> open_noise_levels() const { return {}; }
  virtual bool noise_is_in_inputs() const { return false; }
  /// Has each of up to `ranks` teams of ranks train its own networks, and returns how many teams that takes.
  virtual int spread(int /*rank*/, int /*ranks*/) { return 1; }
  /// Brings every rank up to date with the other teams' networks and optimisers.
  virtual void collect(Ranks& /*ranks*/) {}
  /// Frees what `start` made.
  virtual void finish() = 0;
};

template <class T>
std::unique_ptr<Optimizer<T>> make_optimizer(std::vector<NamedTensor<T>> parameters,
                                             const FitOptions& options) {
  if (options.optimizer == OptimizerKind::sgd) {
    return std::make_unique<Sgd<T>>(std::move(parameters),
                                    SgdOptions{.momentum = options.momentum,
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

/// Writes a built-in method or architecture under `key`, so that a file can rebuild it.
template <class Choice>
void write_choice(Settings& settings, const std::string& key, const Choice& choice) {
  if constexpr (HasFields<Choice>) {
    settings[key] = Fields<Choice>::name;
    write_setting(settings, key, choice);
  } else {
    settings[key] = "custom";
  }
}

/// Specialised for each method: `make(method, factory, spec)` returns its learner.
template <class Choice>
struct LearnerOf;

struct MethodAccess;

}  // namespace detail

/// Any method, for choosing one at run time. `Annealing`, `Nll` and the rest convert to it.
template <class T = float>
class Method {
 public:
  template <class Choice = Annealing>
    requires detail::HasFields<Choice>
  Method(const Choice& choice = {})
      : make_learner_([choice](const detail::NetworkFactory<T>& factory, const NetworkSpec& spec) {
          return detail::LearnerOf<Choice>::make(choice, factory, spec);
        }) {
    detail::write_choice(settings_, "posta.method", choice);
    if constexpr (requires { detail::Fields<Choice>::usual_members; })
      usual_members_ = detail::Fields<Choice>::usual_members;
  }

  /// As `--method` and model files spell it.
  const std::string& name() const { return settings_.at("posta.method"); }

 private:
  friend struct detail::MethodAccess;

  std::function<std::unique_ptr<detail::Learner<T>>(const detail::NetworkFactory<T>&, const NetworkSpec&)>
      make_learner_;
  detail::Settings settings_;
  Index usual_members_ = 1;
};

namespace detail {

struct MethodAccess {
  static const Settings& settings(const auto& method) { return method.settings_; }
  static const auto& learner_maker(const auto& method) { return method.make_learner_; }
  static Index usual_members(const auto& method) { return method.usual_members_; }
};

}  // namespace detail
}  // namespace posta

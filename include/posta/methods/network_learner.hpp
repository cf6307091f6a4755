#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "posta/nn/freeze.hpp"
#include "posta/ops/reduce.hpp"
#include "posta/train/method.hpp"
#include "posta/uncertainty/loss.hpp"

namespace posta::detail {

/// A method's own parameters and buffers.
template <class T>
struct MethodState : Module<T> {
  using Module<T>::add_buffer;
  using Module<T>::add_module;
  using Module<T>::add_parameter;
};

/// What every method shares: one network, and one optimiser on a cosine schedule. A method adds its loss.
template <class T>
class NetworkLearner : public Learner<T> {
 public:
  const Network<T>& network() const final { return *network_; }

  std::vector<NamedTensor<T>> weights() const final {
    auto all = network_->state_dict();
    for (const auto& [name, tensor, file_axes] : state_.state_dict())
      all.push_back({"posta.method." + name, tensor, file_axes});
    return all;
  }

  void to(Device device) final {
    network_->to(device);
    try {
      state_.to(device);
    } catch (...) {
      network_->to(device_);
      throw;
    }
    device_ = device;
  }

  Estimate<T> predict(const Tensor<T>& inputs, Effort /*effort*/) const override {
    return {network_->forward(inputs, Context())};
  }

  bool predicts_rows_apart() const override { return network_->is_thread_safe(); }

  bool is_replayable() const override {
    return network_->is_replayable() && run_->optimizer->is_replayable();
  }
  void use_optimizer(const OptimizerFactory<T>& factory) final { own_optimizer_ = factory; }
  bool has_own_optimizer() const final { return own_optimizer_ != nullptr; }

  void start(const FitOptions& options, const Budget& budget) override {
    run_ = std::make_unique<Run>(*this, options, budget);
  }

  std::vector<Optimizer<T>*> optimizers() final { return {run_->optimizer.get()}; }

  void schedule(Index step, Epoch& epoch) override {
    epoch.lr = run_->lr(step);
    run_->optimizer->set_lr(run_->lr_factor * epoch.lr);
    run_->context.set_step(step);
  }

  Tensor<T> step(const ReadyBatch<T>& batch) final {
    ContextAccess::share(run_->context) = batch.share;
    Tensor<T> value = loss(batch, run_->context);
    ContextAccess::intervene(run_->context, nullptr);
    run_->optimizer->zero_grad();
    if (batch.share.ranks == nullptr) {
      value.backward();
    } else {
      value = value * batch.fraction;
      std::vector<Tensor<T>> leaves;
      for (const auto& parameter : run_->parameters) leaves.push_back(parameter.tensor);
      batch.share.ranks->backward(value, leaves);
    }
    OptimizerAccess::team(*run_->optimizer) = batch.share.ranks;
    run_->optimizer->step();
    return value;
  }

  void finish() final {
    if (run_) run_->optimizer->zero_grad();
    run_.reset();
  }

 protected:
  explicit NetworkLearner(std::unique_ptr<Network<T>> network) : network_(std::move(network)) {}

  /// An intervention that the loss puts in the context lasts for this step.
  virtual Tensor<T> loss(const ReadyBatch<T>& batch, Context& context) const = 0;

  MethodState<T>& state() { return state_; }
  Device device() const { return device_; }
  /// The budget and the parameters exist only during a run.
  const Budget& budget() const { return run_->budget; }
  const std::vector<NamedTensor<T>>& parameters() const { return run_->parameters; }

  Gaussian<T> fitted_to(const ReadyBatch<T>& batch, const Context& context) const {
    return detail::fitted_to(batch.targets, network_->forward(batch.inputs, context));
  }

  /// A pass that changes nothing, to see whether the network heeds an intervention.
  void try_out(Intervention& intervention, const Tensor<T>& inputs) const {
    const NoGradGuard no_grad;
    Context context(Mode::sample, 0, device_);
    ContextAccess::intervene(context, &intervention);
    network_->forward(inputs, context);
  }

 private:
  struct Run {
    Run(const NetworkLearner& learner, const FitOptions& options, const Budget& planned)
        : freeze(learner.network(), options.freeze),
          parameters(trainable(learner.weights())),
          optimizer(learner.has_own_optimizer() ? learner.own_optimizer_(parameters, options)
                                                : make_optimizer(parameters, options, planned.steps)),
          budget(planned),
          lr{.lr = options.lr, .steps = planned.steps, .warmup_steps = options.warmup_steps},
          lr_factor(options.optimizer == OptimizerKind::soap && !learner.has_own_optimizer() ? 2 : 1),
          context(Mode::train, options.seed, options.device) {}

    Freeze<T> freeze;
    std::vector<NamedTensor<T>> parameters;
    std::unique_ptr<Optimizer<T>> optimizer;
    Budget budget;
    CosineSchedule lr;
    /// SOAP's best rate is two to four times Adam's, and programs are written with Adam's in mind.
    double lr_factor;
    Context context;
  };

  std::unique_ptr<Network<T>> network_;
  MethodState<T> state_;
  Device device_ = Device::cpu;
  OptimizerFactory<T> own_optimizer_;
  std::unique_ptr<Run> run_;
};

/// The mean of a loss for each target that the batch's mask keeps.
template <class T>
Tensor<T> mean_over(const ReadyBatch<T>& batch, const Tensor<T>& losses) {
  return sum(losses * mean_weights(batch.targets, batch.mask));
}

/// For each element, without the constant.
template <class T>
Tensor<T> gaussian_nll(const Tensor<T>& residual, const Tensor<T>& sigma) {
  return log(sigma) + (0.5 * square(residual / sigma));
}

/// The `LearnerOf` a method whose learner is made from its options, a network and the network's spec.
template <template <class> class Kind>
struct MadeAs {
  template <class T>
  static std::unique_ptr<Learner<T>> make(const auto& method, const NetworkFactory<T>& factory,
                                          const NetworkSpec& spec) {
    return std::make_unique<Kind<T>>(method, factory(spec), spec);
  }
};

}  // namespace posta::detail

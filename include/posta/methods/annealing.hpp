#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "posta/train/method.hpp"
#include "posta/uncertainty/loss.hpp"
#include "posta/uncertainty/prior.hpp"

namespace posta {

/// Posterior annealing: the Gaussian NLL plus two terms whose temperatures fall as training goes.
struct Annealing {
  /// Of the squared error.
  TemperatureSchedule t2{};
  /// Of the squared gap between sigma and the absolute error.
  TemperatureSchedule t3{};
  Prior prior{};
  /// Divides each step's loss by 1 + max(T2, T3). The minimiser is the same, but Adam is spared the huge
  /// early gradients. Without it, the loss is Equation 4 as printed.
  bool divide_loss = true;
  /// Keeps the T3 term from moving the mean.
  bool detach_residual = false;
};

namespace detail {

template <>
struct Fields<Annealing> {
  static constexpr const char* name = "posta";

  static void each(auto& self, const auto& visit) {
    visit("t2", self.t2);
    visit("t3", self.t3);
    visit("prior", self.prior);
    visit("divide_loss", self.divide_loss);
    visit("detach_residual", self.detach_residual);
  }
};

template <class T>
class AnnealingLearner final : public Learner<T> {
 public:
  AnnealingLearner(const Annealing& method, std::unique_ptr<Network<T>> network)
      : method_(method), network_(std::move(network)) {}

  const Network<T>& network() const override { return *network_; }
  std::vector<NamedTensor<T>> weights() const override { return network_->state_dict(); }
  void to(Device device) override { network_->to(device); }
  Gaussian<T> predict(const Tensor<T>& inputs) const override { return network_->forward(inputs, Context()); }

  void start(const FitOptions& options, const Budget& budget) override {
    run_ = std::make_unique<Run>(network_->parameters(), options, budget);
  }

  Optimizer<T>& optimizer() override { return *run_->optimizer; }

  void schedule(Index step, Epoch& epoch) override {
    epoch.lr = run_->lr(step);
    epoch.t2 = method_.t2(step, run_->budget.steps);
    epoch.t3 = method_.t3(step, run_->budget.steps);
    run_->optimizer->set_lr(epoch.lr);
    run_->t2.fill(static_cast<T>(epoch.t2));
    run_->t3.fill(static_cast<T>(epoch.t3));
    run_->loss_factor.fill(static_cast<T>(method_.divide_loss ? 1 / (1 + std::max(epoch.t2, epoch.t3)) : 1));
    run_->context.set_step(step);
  }

  Tensor<T> step(const ReadyBatch<T>& batch) override {
    const auto [mean, sigma] = network_->forward(batch.inputs, run_->context);
    Tensor<T> loss = annealed_loss<T>(mean, sigma, batch.targets, run_->t2, run_->t3,
                                      {.mask = batch.mask, .detach_residual = method_.detach_residual});
    if (method_.prior.kind != Prior::Kind::uniform)
      loss = loss + (method_.prior.penalty(run_->parameters) / run_->budget.targets);
    loss = loss * run_->loss_factor;
    run_->optimizer->zero_grad();
    loss.backward();
    run_->optimizer->step();
    return loss;
  }

  void finish() override {
    run_->optimizer->zero_grad();
    run_.reset();
  }

 private:
  struct Run {
    Run(std::vector<NamedTensor<T>> trained, const FitOptions& options, const Budget& planned)
        : parameters(std::move(trained)),
          optimizer(make_optimizer(parameters, options)),
          budget(planned),
          lr{.lr = options.lr, .steps = planned.steps, .warmup_steps = options.warmup_steps},
          context(Mode::train, options.seed, options.device),
          t2(Tensor<T>::zeros({}, options.device)),
          t3(t2.clone()),
          loss_factor(t2.clone()) {}

    std::vector<NamedTensor<T>> parameters;
    std::unique_ptr<Optimizer<T>> optimizer;
    Budget budget;
    CosineSchedule lr;
    Context context;
    Tensor<T> t2;
    Tensor<T> t3;
    Tensor<T> loss_factor;
  };

  Annealing method_;
  std::unique_ptr<Network<T>> network_;
  std::unique_ptr<Run> run_;
};

template <>
struct LearnerOf<Annealing> {
  template <class T>
  static std::unique_ptr<Learner<T>> make(const Annealing& method, const NetworkFactory<T>& factory,
                                          const NetworkSpec& spec) {
    return std::make_unique<AnnealingLearner<T>>(method, factory(spec));
  }
};

}  // namespace detail
}  // namespace posta

#pragma once

#include <memory>

#include "posta/methods/network_learner.hpp"
#include "posta/uncertainty/prior.hpp"

namespace posta {

/// Posterior annealing: the Gaussian NLL plus two terms whose temperatures fall as training goes.
struct Annealing {
  /// Of the squared error. It ends warm, or the easiest targets would outweigh the rest. The cap keeps it
  /// from drowning sigma's gradient in noisy data.
  TemperatureSchedule t2{.start = 100, .end = 30, .cap = 0.3};
  /// Of the squared gap between sigma and the absolute error. It is off until it is given a start.
  TemperatureSchedule t3{.start = 0};
  Prior prior{};
  /// Divides each step's loss by 1 + max(T2, T3). The minimiser is the same, but the optimiser is spared the
  /// huge early gradients. Without it, the loss is Equation 4 as printed.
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
class AnnealingLearner final : public NetworkLearner<T> {
 public:
  AnnealingLearner(const Annealing& method, std::unique_ptr<Network<T>> network, const NetworkSpec& /*spec*/)
      : NetworkLearner<T>(std::move(network)), method_(method) {}

  void start(const FitOptions& options, const Budget& budget) override {
    NetworkLearner<T>::start(options, budget);
    for (const double cap : {method_.t2.cap, method_.t3.cap}) require_within("temperature", "cap", cap, 0);
    for (Tensor<T>* scalar : {&t2_, &t3_}) *scalar = Tensor<T>::zeros({}, options.device);
  }

  void schedule(Index step, Epoch& epoch) override {
    NetworkLearner<T>::schedule(step, epoch);
    epoch.t2 = method_.t2(step, this->budget().steps);
    epoch.t3 = method_.t3(step, this->budget().steps);
    t2_.fill(static_cast<T>(epoch.t2));
    t3_.fill(static_cast<T>(epoch.t3));
  }

 private:
  Tensor<T> loss(const ReadyBatch<T>& batch, Context& context) const override {
    const auto [mean, sigma] = this->network()(batch.inputs, context);
    const Tensor<T> t2 = capped(t2_, method_.t2.cap, mean, batch);
    const Tensor<T> t3 = capped(t3_, method_.t3.cap, mean, batch);
    Tensor<T> total = annealed_loss<T>(mean, sigma, batch.targets, t2, t3,
                                       {.mask = batch.mask, .detach_residual = method_.detach_residual});
    if (method_.prior.kind != Prior::Kind::uniform)
      total = total + (method_.prior.penalty(this->parameters()) / this->budget().targets);
    return method_.divide_loss ? total * map("fit", math::LossFactor{}, t2, t3) : total;
  }

  static Tensor<T> capped(const Tensor<T>& temperature, double cap, const Tensor<T>& mean,
                          const ReadyBatch<T>& batch) {
    if (cap == 0) return temperature;
    const Tensor<T> weights = mean_weights(batch.targets, batch.mask);
    const Tensor<T> error = sum_of_map("fit", math::WeightedSquaredError{}, mean, batch.targets, weights);
    return map("fit", math::CappedTemperature{cap}, temperature, batch.mean_of_all(error));
  }

  Annealing method_;
  Tensor<T> t2_;
  Tensor<T> t3_;
};

template <>
struct LearnerOf<Annealing> : MadeAs<AnnealingLearner> {};

}  // namespace detail
}  // namespace posta

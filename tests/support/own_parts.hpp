#pragma once

#include <posta/posta.hpp>
#include <vector>

// What a user would write. Only public names may appear here.
namespace test {

/// `BetaNll{.beta = 0.25}`.
inline constexpr auto beta_nll = [](const auto& output, const auto& targets) {
  const auto variance = square(output.sigma);
  return pow(variance.detach(), 0.25) * 0.5 * (log(variance) + (square(output.mean - targets) / variance));
};

/// `OptimizerKind::sgd`.
template <class T>
class OwnSgd : public posta::CustomOptimizer<T> {
 public:
  OwnSgd(std::vector<posta::NamedTensor<T>> trained, const posta::FitOptions& options)
      : posta::CustomOptimizer<T>(std::move(trained), options.lr),
        momentum_(options.momentum),
        decay_(options.weight_decay) {
    for (const auto& parameter : this->parameters())
      velocities_.push_back(this->add_state(parameter.name + ".velocity", parameter.tensor.shape()));
  }

 private:
  void update(const std::vector<posta::ParameterGradient<T>>& gradients,
              const posta::Tensor<T>& lr) override {
    for (const auto& [index, weight, gradient] : gradients) {
      const posta::Tensor<T>& velocity = velocities_[index];
      velocity.copy_from((momentum_ * velocity) + gradient + (decay_ * weight));
      weight.copy_from(weight - (lr * velocity));
    }
  }

  double momentum_;
  double decay_;
  std::vector<posta::Tensor<T>> velocities_;
};

template <class T>
posta::Method<T> with_own_sgd(const posta::Method<T>& method) {
  return method.with_optimizer([](auto parameters, const posta::FitOptions& options) {
    return OwnSgd<T>(std::move(parameters), options);
  });
}

/// A method with all that one can have: a parameter, a schedule and its own prediction. Sigma is the
/// network's times a learned factor, and the loss moves from the squared error to the NLL.
template <class T>
class Widening : public posta::CustomMethod<T> {
 public:
  explicit Widening(posta::NetworkSpec spec)
      : log_factor_(this->add_parameter("log_factor",
                                        posta::Tensor<T>::uniform({spec.target_shape[-1]}, spec.random))) {}

  void schedule(posta::Index step, posta::Index steps) override {
    progress_ = static_cast<double>(step) / static_cast<double>(steps);
  }

  posta::Tensor<T> losses(const posta::Network<T>& network, const posta::Tensor<T>& inputs,
                          const posta::Tensor<T>& targets, const posta::Context& context) const override {
    const auto [mean, raw] = network(inputs, context);
    const posta::Tensor<T> sigma = raw * exp(log_factor_);
    return ((1 - progress_) * square(mean - targets)) +
           (progress_ * (log(sigma) + (0.5 * square((mean - targets) / sigma))));
  }

  posta::Estimate<T> predict(const posta::Network<T>& network,
                             const posta::Tensor<T>& inputs) const override {
    const auto [mean, raw] = network(inputs, {});
    return {mean, raw * exp(log_factor_), 0.5 * raw * exp(log_factor_)};
  }

 private:
  const posta::Tensor<T>& log_factor_;
  double progress_ = 0;
};

template <class T>
posta::Method<T> widening() {
  return {"widening", [](const posta::NetworkSpec& spec) { return Widening<T>(spec); }};
}

}  // namespace test

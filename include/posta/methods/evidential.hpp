#pragma once

#include <vector>

#include "posta/methods/custom.hpp"

namespace posta {

/// Deep evidential regression (Amini et al., 2020): one pass gives a normal-inverse-gamma distribution over
/// each target's mean and variance, and with it a split of sigma into noise and doubt. That split is a
/// heuristic.
/// The data fixes only their Student t, so the doubt follows from the penalty, and need not grow away from
/// the data. Intervals are those of a Gaussian with the t's variance.
struct Evidential {
  /// The weight of the penalty on evidence for a wrong mean. With 0, the loss is a Student t's NLL.
  double penalty = 0.01;
};

namespace detail {

/// The network gives gamma as its mean and the root of beta as its sigma, and a small head gives nu and
/// alpha. It uses only public names, as a user's method would.
template <class T>
class EvidentialMethod final : public CustomMethod<T> {
 public:
  EvidentialMethod(const Evidential& options, NetworkSpec spec)
      : penalty_(options.penalty),
        channels_(spec.target_shape[-1]),
        row_size_(spec.input_shape.rank() == 1 && spec.target_shape.rank() == 1 ? spec.input_shape[0] : 0),
        hidden_(this->add_module("hidden", Linear<T>((2 * channels_) + row_size_, width, spec.random))),
        last_(this->add_module("last", Linear<T>(width, 2 * channels_, spec.random))) {}

  Tensor<T> losses(const Network<T>& network, const Tensor<T>& inputs, const Tensor<T>& targets,
                   const Context& context) const override {
    const auto [gamma, nu, alpha, beta] = evidence(network(inputs, context), inputs);
    const Tensor<T> error = targets - gamma;
    const Tensor<T> omega = 2 * beta * (1 + nu);
    // The paper's Equation 8, less its constant, and arranged so that no two large logarithms cancel.
    const Tensor<T> nll = (0.5 * log(omega / nu)) + ((alpha + 0.5) * log(1 + (nu * square(error) / omega))) -
                          log_gamma_ratio(alpha);
    return nll + (penalty_ * abs(error) * ((2 * nu) + alpha));
  }

  Estimate<T> predict(const Network<T>& network, const Tensor<T>& inputs) const override {
    const auto [gamma, nu, alpha, beta] = evidence(network(inputs, Context()), inputs);
    const Tensor<T> noise = beta / (alpha - 1);
    return {gamma, sqrt(noise + (noise / nu)), sqrt(noise / nu)};
  }

  bool is_replayable() const override { return true; }

 private:
  static constexpr Index width = 32;
  /// Keeps the variances, which divide by nu and by alpha - 1, finite.
  static constexpr double floor = 1e-3;

  struct Evidence {
    Tensor<T> gamma;
    Tensor<T> nu;
    Tensor<T> alpha;
    Tensor<T> beta;
  };

  /// The head sees the network's output, and for a table the row too.
  Evidence evidence(const Gaussian<T>& output, const Tensor<T>& inputs) const {
    Scratch<Tensor<T>> features{output.mean, log(output.sigma)};
    if (row_size_ > 0) features.push_back(inputs.to(output.mean.device()));
    const Tensor<T> positive =
        softplus(last_(hidden_(concatenated<T>(features, -1), {.activation = Activation::tanh}))) + floor;
    return {output.mean, slice(positive, -1, 0, channels_), 1 + slice(positive, -1, channels_, 2 * channels_),
            square(output.sigma)};
  }

  /// log Γ(a + ½) - log Γ(a), to within 1e-7 for a of 1 or more: the asymptotic series at a + 3, brought back
  /// by Γ(x + 1) = x Γ(x).
  static Tensor<T> log_gamma_ratio(const Tensor<T>& a) {
    const Tensor<T> inverse = 1 / (a + 3);
    const Tensor<T> squared = square(inverse);
    const Tensor<T> series = inverse * ((squared * ((1.0 / 192) - (squared / 640))) - 0.125);
    return series + log(a / (a + 0.5) * ((a + 1) / (a + 1.5)) * ((a + 2) / (a + 2.5)) / sqrt(inverse));
  }

  double penalty_;
  Index channels_;
  Index row_size_;
  const Linear<T>& hidden_;
  const Linear<T>& last_;
};

template <>
struct Fields<Evidential> {
  static constexpr const char* name = "evidential";

  static void each(auto& self, const auto& visit) { visit("penalty", self.penalty); }
};

template <>
struct LearnerOf<Evidential> {
  template <class T>
  static std::unique_ptr<Learner<T>> make(const Evidential& method, const NetworkFactory<T>& factory,
                                          const NetworkSpec& spec) {
    require_within("evidential", "penalty", method.penalty, 0);
    return custom_learner(factory(spec), EvidentialMethod<T>(method, spec_for_method(spec)));
  }
};

}  // namespace detail
}  // namespace posta

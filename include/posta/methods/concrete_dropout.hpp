#pragma once

#include <cmath>
#include <vector>

#include "posta/methods/network_learner.hpp"
#include "posta/methods/sampling.hpp"

namespace posta {

/// Concrete dropout (Gal et al., 2017): training by the NLL with soft masks, through which each dropout layer
/// learns its probability. The variance is the head's, plus the spread of passes.
/// It leaves out the term in the weights' norm, which the authors' length scale makes negligible. Weight
/// decay draws the probabilities slightly towards 0.5. A pass may have 128 dropout layers.
struct ConcreteDropout {
  double initial_probability = 0.1;
  Index passes = 20;
};

namespace detail {

template <>
struct Fields<ConcreteDropout> {
  static constexpr const char* name = "concrete-dropout";

  static void each(auto& self, const auto& visit) {
    visit("initial_probability", self.initial_probability);
    visit("passes", self.passes);
  }
};

/// For one pass. Sites are numbered as the pass reaches them.
template <class T>
struct DropSoftly final : DropoutPolicy<T> {
  static constexpr Index most_sites = 128;

  explicit DropSoftly(const Tensor<T>& of_sites) : logits(of_sites) {}

  Tensor<T> apply(const Tensor<T>& x, const Shape& mask_shape, const Context& context) override {
    const Index site = std::ssize(channels);
    if (site == most_sites) fail("concrete-dropout: a pass may have at most ", most_sites, " dropout layers");
    channels.push_back(static_cast<T>(x.shape(-1)));
    const Tensor<T> logit = slice(logits, 0, site, site + 1);
    const double temperature = mask_shape == x.shape() ? 0.1 : 2.0 / 3;
    const Tensor<T> kept =
        sigmoid((logit + draw(Distribution::logistic, mask_shape, x, context)) * (-1 / temperature));
    return x * (kept / sigmoid(-logit));
  }

  /// Minus the masks' entropy, for each channel.
  Tensor<T> penalty() const {
    const Tensor<T> used = slice(logits, 0, 0, std::ssize(channels));
    return sum(((sigmoid(used) * used) - softplus(used)) *
               constant_on(used.device(), Tensor<T>(used.shape(), channels)));
  }

  const Tensor<T>& logits;
  Scratch<T> channels;
};

template <class T>
class ConcreteDropoutLearner final : public NetworkLearner<T> {
 public:
  ConcreteDropoutLearner(const ConcreteDropout& method, std::unique_ptr<Network<T>> network,
                         const NetworkSpec& /*spec*/)
      : NetworkLearner<T>(std::move(network)),
        passes_(method.passes),
        logits_(this->state().add_parameter("logits", Tensor<T>::empty({DropSoftly<T>::most_sites}))) {
    require_within("concrete-dropout", "initial_probability", method.initial_probability, 1e-6, 1);
    require_passes("concrete-dropout", method.passes);
    logits_.fill(static_cast<T>(std::log(method.initial_probability / (1 - method.initial_probability))));
  }

  void check(const std::function<Tensor<T>()>& example) const override {
    DropSoftly<T> policy(logits_);
    this->try_out(policy, example());
    require_sites("concrete-dropout", std::ssize(policy.channels));
  }

  bool predicts_rows_apart() const override { return false; }

  Estimate<T> predict(const Tensor<T>& inputs, Effort effort) const override {
    return mix_draws<T>(passes_, effort, this->device(), [&](Index /*pass*/, Context& context) {
      DropSoftly<T> policy(logits_);
      ContextAccess::intervene(context, &policy);
      return Estimate<T>{this->network()(inputs, context)};
    });
  }

 private:
  Tensor<T> loss(const ReadyBatch<T>& batch, Context& context) const override {
    DropSoftly<T> policy(logits_);
    ContextAccess::intervene(context, &policy);
    const auto [mean, sigma] = this->fitted_to(batch, context);
    return mean_over(batch, gaussian_nll(mean - batch.targets, sigma)) +
           (policy.penalty() / this->budget().targets);
  }

  Index passes_;
  const Tensor<T>& logits_;
};

template <>
struct LearnerOf<ConcreteDropout> : MadeAs<ConcreteDropoutLearner> {};

}  // namespace detail
}  // namespace posta

#pragma once

#include "posta/methods/point_learner.hpp"
#include "posta/methods/sampling.hpp"
#include "posta/nn/dropout.hpp"

namespace posta {

/// Monte Carlo dropout (Gal and Ghahramani, 2016): training by squared error, and a variance that is the
/// spread of passes with dropout on, plus that of a constant noise.
/// Unlike the authors' code, it has weight decay for the length-scale term, and never drops an input.
struct McDropout {
  /// At each of the network's dropout layers, in place of their own.
  double probability = 0.05;
  Index passes = 32;
  /// The noise's sigma, in standardised units. 0 chooses it on validation data.
  double noise = 0;
};

namespace detail {

template <>
struct Fields<McDropout> {
  static constexpr const char* name = "dropout";

  static void each(auto& self, const auto& visit) {
    visit("probability", self.probability);
    visit("passes", self.passes);
    visit("noise", self.noise);
  }
};

template <class T>
struct DropEverywhere final : DropoutPolicy<T> {
  explicit DropEverywhere(double rate) : probability(rate) {}

  Tensor<T> apply(const Tensor<T>& x, const Shape& mask_shape, const Context& context) override {
    ++sites;
    return drop(x, mask_shape, probability, context);
  }

  double probability;
  Index sites = 0;
};

template <class T>
class McDropoutLearner final : public PointLearner<T> {
 public:
  McDropoutLearner(const McDropout& method, std::unique_ptr<Network<T>> network, const NetworkSpec& /*spec*/)
      : PointLearner<T>("dropout", std::move(network), method.noise, 1), method_(method) {
    require_within("dropout", "probability", method.probability, 0, 1);
    require_passes("dropout", method.passes);
  }

  void check(const std::function<Tensor<T>()>& example) const override {
    DropEverywhere<T> policy(method_.probability);
    this->try_out(policy, example());
    require_sites("dropout", policy.sites);
  }

  bool predicts_rows_apart() const override { return false; }

  Estimate<T> predict(const Tensor<T>& inputs, Effort effort) const override {
    DropEverywhere<T> policy(method_.probability);
    return mix_draws<T>(method_.passes, effort, this->device(), [&](Index /*pass*/, Context& context) {
      ContextAccess::intervene(context, &policy);
      return this->with_noise(this->network()(inputs, context).mean, this->noise());
    });
  }

 private:
  Tensor<T> loss(const ReadyBatch<T>& batch, Context& context) const override {
    DropEverywhere<T> policy(method_.probability);
    ContextAccess::intervene(context, &policy);
    Tensor<T> error = this->half_squared_error(batch, context);
    this->follow(batch, error);
    return error;
  }

  McDropout method_;
};

template <>
struct LearnerOf<McDropout> : MadeAs<McDropoutLearner> {};

}  // namespace detail
}  // namespace posta

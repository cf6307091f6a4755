#pragma once

#include <algorithm>
#include <map>
#include <string>

#include "posta/methods/point_learner.hpp"

namespace posta {

/// An anchored ensemble (Pearce et al., 2020): each member is trained by squared error and drawn towards its
/// own draw from the prior. The variance is the members' spread, plus that of a constant noise.
/// A member's anchor is its own initial weights times `prior_scale`.
struct AnchoredEnsemble {
  /// The prior is the distribution of the network's initial weights, widened by this factor.
  double prior_scale = 2;
  /// The noise's sigma, in standardised units. 0 follows the training error, and in the end chooses it on
  /// validation data.
  double noise = 0;
};

namespace detail {

template <>
struct Fields<AnchoredEnsemble> {
  static constexpr const char* name = "anchored-ensemble";
  static constexpr Index usual_members = 5;

  static void each(auto& self, const auto& visit) {
    visit("prior_scale", self.prior_scale);
    visit("noise", self.noise);
  }
};

template <class T>
class AnchoredLearner final : public PointLearner<T> {
 public:
  AnchoredLearner(const AnchoredEnsemble& method, std::unique_ptr<Network<T>> network,
                  const NetworkSpec& /*spec*/)
      : PointLearner<T>("anchored-ensemble", std::move(network), method.noise, 1) {
    require_within("anchored-ensemble", "prior_scale", method.prior_scale, 1e-6);
    for (const auto& [name, tensor, file_axes] : this->network().parameters()) {
      const Tensor<T> initial = tensor.detach().to(Device::cpu);
      // Weights that start at a constant, as a norm's do, get a prior of sigma 1 about it.
      const bool drawn =
          std::ranges::adjacent_find(initial.values(), std::not_equal_to()) != initial.values().end();
      const Tensor<T> anchor = drawn ? initial * method.prior_scale : initial;
      const Tensor<T> variance = drawn ? mean(square(anchor)) : Tensor<T>::ones({});
      anchors_[name] = {&this->state().add_buffer("anchor." + name, anchor, file_axes),
                        &this->state().add_buffer("prior_variance." + name, variance)};
    }
  }

  Estimate<T> predict(const Tensor<T>& inputs, Effort /*effort*/) const override {
    return this->with_noise(this->network()(inputs, Context()).mean, this->noise());
  }

 private:
  struct Anchor {
    const Tensor<T>* values;
    const Tensor<T>* variance;
  };

  Tensor<T> loss(const ReadyBatch<T>& batch, Context& context) const override {
    const Tensor<T> error = this->half_squared_error(batch, context);
    this->follow(batch, error);
    Tensor<T> distance = constant_like(error, 0);
    for (const auto& parameter : this->parameters()) {
      const Anchor& anchor = anchors_.at(parameter.name);
      distance = distance + (sum(square(parameter.tensor - *anchor.values)) / *anchor.variance);
    }
    return error + (distance * square(this->noise()) / (2 * this->budget().targets));
  }

  std::map<std::string, Anchor> anchors_;
};

template <>
struct LearnerOf<AnchoredEnsemble> : MadeAs<AnchoredLearner> {};

}  // namespace detail
}  // namespace posta

#pragma once

#include <memory>
#include <utility>

#include "posta/methods/network_learner.hpp"

namespace posta::detail {

/// Runs a `CustomMethod`, whether a user's or a built-in one.
template <class T>
class CustomLearner final : public NetworkLearner<T> {
 public:
  template <class Own>
  CustomLearner(std::unique_ptr<Network<T>> network, Own method)
      : NetworkLearner<T>(std::move(network)), method_(this->state().add_module("own", std::move(method))) {}

  Estimate<T> predict(const Tensor<T>& inputs, Effort /*effort*/) const override {
    return method_.predict(this->network(), inputs);
  }

  bool is_replayable() const override {
    return NetworkLearner<T>::is_replayable() && method_.is_replayable();
  }

  void schedule(Index step, Epoch& epoch) override {
    NetworkLearner<T>::schedule(step, epoch);
    method_.schedule(step, this->budget().steps);
  }

 private:
  Tensor<T> loss(const ReadyBatch<T>& batch, Context& context) const override {
    const Tensor<T> losses = method_.losses(this->network(), batch.inputs, batch.targets, context);
    // A sum or mean could not be masked, nor shared among ranks.
    if (!losses.defined() || losses.shape() != batch.targets.shape()) {
      fail<ShapeError>("fit: the loss has shape ", losses.shape(), " and the targets ", batch.targets.shape(),
                       "; return one loss for each target, and fit takes their mean");
    }
    return mean_over(batch, batch.mask.defined() ? where(batch.mask, losses, 0) : losses);
  }

  CustomMethod<T>& method_;
};

template <class T, class Own>
std::unique_ptr<Learner<T>> custom_learner(std::unique_ptr<Network<T>> network, Own method) {
  return std::make_unique<CustomLearner<T>>(std::move(network), std::move(method));
}

}  // namespace posta::detail

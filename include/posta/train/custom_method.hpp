#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "posta/train/learner.hpp"

namespace posta {

/// Derive from this for a method of your own. The parameters and buffers that it registers are trained, moved
/// and saved with the network's. All values are in standardised units, with channels last.
template <class T = float>
class CustomMethod : public Module<T> {
 public:
  /// One for each target, in the targets' shape. `fit` takes the mean of those that the mask keeps.
  virtual Tensor<T> losses(const Network<T>& network, const Tensor<T>& inputs, const Tensor<T>& targets,
                           const Context& context) const = 0;

  virtual Estimate<T> predict(const Network<T>& network, const Tensor<T>& inputs) const {
    return network(inputs, Context());
  }

  /// Called before each step, counted from 0. Whatever follows from the step alone needs no saving.
  virtual void schedule(Index /*step*/, Index /*steps*/) {}

  /// Whether `losses` queues the same work in each step, with no C++ number that changes, so that `fit` may
  /// replay it on a GPU.
  virtual bool is_replayable() const { return false; }
};

namespace detail {

template <class T>
using Loss = std::function<Tensor<T>(const Gaussian<T>& output, const Tensor<T>& targets)>;

/// A method that is only a loss on the network's own output.
template <class T>
class LossMethod final : public CustomMethod<T> {
 public:
  explicit LossMethod(Loss<T> loss, bool replayable = false)
      : loss_(std::move(loss)), replayable_(replayable) {}

  Tensor<T> losses(const Network<T>& network, const Tensor<T>& inputs, const Tensor<T>& targets,
                   const Context& context) const override {
    return loss_(fitted_to(targets, network(inputs, context)), targets);
  }

  bool is_replayable() const override { return replayable_; }

 private:
  Loss<T> loss_;
  bool replayable_;
};

/// Defined in methods/custom.hpp.
template <class T, class Own>
std::unique_ptr<Learner<T>> custom_learner(std::unique_ptr<Network<T>> network, Own method);

}  // namespace detail
}  // namespace posta

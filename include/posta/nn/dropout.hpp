#pragma once

#include "posta/nn/module.hpp"
#include "posta/ops/arithmetic.hpp"

namespace posta {

namespace detail {

template <class T>
Tensor<T> drop(const Tensor<T>& x, const Shape& mask_shape, double probability, const Context& context) {
  const Index first = ContextAccess::share(context).before(mask_shape.size());
  return x * ContextAccess::draw<DropoutMask>("Dropout", context, x, mask_shape, first, probability);
}

}  // namespace detail

/// Unless predicting, zeroes each element with `probability` and scales the rest to keep the mean.
/// The methods that sample by dropout act at these layers with their own probability, so even a layer of
/// probability 0 is worth having.
template <class T = float>
class Dropout : public Layer<T> {
 public:
  explicit Dropout(double probability) : probability_(probability) {
    detail::require_within("Dropout", "the probability", probability, 0, 1);
  }

  Tensor<T> forward(const Tensor<T>& x, const Context& context) const override {
    if (context.mode() == Mode::predict) return x;
    if (auto* policy = detail::ContextAccess::intervention<detail::DropoutPolicy<T>>(context))
      return policy->apply(x, mask_shape(x.shape()), context);
    return probability_ == 0 ? x : detail::drop(x, mask_shape(x.shape()), probability_, context);
  }

 private:
  virtual Shape mask_shape(const Shape& input) const { return input; }

  double probability_;
};

/// `Dropout` for whole channels of each sample of [batch, ..., channels]: PyTorch's `Dropout1d` and
/// `Dropout2d`.
template <class T = float>
class ChannelDropout : public Dropout<T> {
 public:
  explicit ChannelDropout(double probability) : Dropout<T>(probability) {}

 private:
  Shape mask_shape(const Shape& input) const override {
    Shape shape = input;
    for (int axis = 1; axis < shape.rank() - 1; ++axis) shape[axis] = 1;
    return shape;
  }
};

}  // namespace posta

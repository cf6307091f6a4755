#pragma once

#include "posta/nn/module.hpp"
#include "posta/ops/arithmetic.hpp"

namespace posta {

/// Unless predicting, zeroes each element with `probability` and scales the rest to keep the mean.
template <class T = float>
class Dropout : public Layer<T> {
 public:
  explicit Dropout(double probability) : probability_(probability) {
    detail::require_within("Dropout", "the probability", probability, 0, 1);
  }

  Tensor<T> forward(const Tensor<T>& x, const Context& context) const override {
    if (context.mode() == Mode::predict || probability_ == 0) return x;
    const auto mask =
        Tensor<T>::empty(mask_shape(x.shape()), detail::common_device("Dropout", x, context.step_key_));
    detail::launch_each(
        x.device(), mask.size(),
        detail::DropoutMask<T>{context.step_key_.data(), context.sites_used_++, probability_, mask.data()});
    return x * mask;
  }

 private:
  virtual Shape mask_shape(const Shape& input) const { return input; }

  double probability_;
};

/// The same for whole channels of each sample of [batch, ..., channels]: PyTorch's `Dropout1d` and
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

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
    const auto mask = Tensor<T>::empty(x.shape(), detail::common_device("Dropout", x, context.step_key_));
    detail::launch_each(
        x.device(), x.size(),
        detail::DropoutMask<T>{context.step_key_.data(), context.sites_used_++, probability_, mask.data()});
    return x * mask;
  }

 private:
  double probability_;
};

}  // namespace posta

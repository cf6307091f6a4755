#pragma once

#include <cmath>

#include "posta/nn/allowance.hpp"
#include "posta/nn/module.hpp"
#include "posta/ops/fusion.hpp"

namespace posta::detail {

/// A layer that takes a `Fusion`.
template <class T>
class FusingLayer : public Layer<T> {
 public:
  Tensor<T> forward(const Tensor<T>& x, const Context& context) const final { return fused(x, context, {}); }

  Tensor<T> operator()(const Tensor<T>& x, const Context& context, const Fusion<T>& fusion = {}) const {
    return fused(x, context, fusion);
  }

 protected:
  virtual Tensor<T> fused(const Tensor<T>& x, const Context& context, const Fusion<T>& fusion) const = 0;

 private:
  Tensor<T> forward_activated(const Tensor<T>& x, const Context& context, Activation activation) const final {
    return fused(x, context, {.activation = activation});
  }
};

/// A fusing layer that acts alike in every mode, and so can be called without a context.
template <class T>
class ModelessLayer : public FusingLayer<T> {
 public:
  using FusingLayer<T>::operator();

  Tensor<T> operator()(const Tensor<T>& x, const Fusion<T>& fusion = {}) const {
    return this->fused(x, Context(), fusion);
  }
};

/// Checks the shape of a new layer's weight.
inline Shape weight_shape(const char* layer, const Shape& shape) {
  if (std::any_of(shape.begin(), shape.end(), [](Index extent) { return extent < 1; })) {
    fail<ShapeError>(layer, ": sizes must be positive, not ", shape);
  }
  WeightAllowance::charge(layer, shape);
  return shape;
}

/// A layer whose weight is [..., in, out], with an optional bias [out]. Both start as PyTorch's do.
template <class T>
class AffineLayer : public ModelessLayer<T> {
 public:
  const Tensor<T>& weight() const { return *weight_; }
  /// Undefined if the layer has none.
  const Tensor<T>& bias() const { return bias_ != nullptr ? *bias_ : no_bias_; }

  /// With each output channel multiplied by `scale`, and then `shift` added. It costs a pass over the weight.
  Tensor<T> rescaled(const Tensor<T>& x, const Tensor<T>& scale, const Tensor<T>& shift,
                     Activation activation) const {
    return apply(x, weight() * scale, bias().defined() ? (bias() * scale) + shift : shift,
                 {.activation = activation});
  }

 protected:
  [[gnu::noinline]] AffineLayer(const char* layer, const Shape& shape, std::vector<int> file_axes,
                                bool has_bias, Random& random) {
    const Index fan_in = checked_size(weight_shape(layer, shape)) / shape[file_axes.front()];
    const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
    weight_ = &this->add_parameter("weight", Tensor<T>::uniform(shape, random, -bound, bound),
                                   std::move(file_axes));
    if (has_bias)
      bias_ = &this->add_parameter("bias", Tensor<T>::uniform({shape[-1]}, random, -bound, bound));
  }

 private:
  virtual Tensor<T> apply(const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias,
                          const Fusion<T>& fusion) const = 0;

  Tensor<T> fused(const Tensor<T>& x, const Context& /*context*/, const Fusion<T>& fusion) const final {
    return apply(x, weight(), bias(), fusion);
  }

  Tensor<T>* weight_ = nullptr;
  Tensor<T>* bias_ = nullptr;
  Tensor<T> no_bias_;
};

}  // namespace posta::detail

#pragma once

#include "posta/kernels/activation.hpp"
#include "posta/tensor/autograd.hpp"

namespace posta {

/// What a linear, convolution or norm does to its result before returning it: activation(result) + residual.
template <class T>
struct Fusion {
  Activation activation = Activation::none;
  /// Undefined, or of the result's shape.
  Tensor<T> residual{};
};

namespace detail {

template <class T>
void require_residual_shape(const char* operation, const Fusion<T>& fusion, const Shape& result) {
  if (fusion.residual.defined())
    require_same_shape(operation, "residual", fusion.residual.shape(), "the result", result);
}

/// The output of a product with an epilogue. It keeps what the activation's gradient needs, and no more.
template <class T>
class FusedProduct {
 public:
  FusedProduct(const char* operation, const Shape& shape, const Tensor<T>& x, const Tensor<T>& weight,
               const Tensor<T>& bias, const Fusion<T>& fusion)
      : operation_(operation),
        x_(&x),
        weight_(&weight),
        bias_(&bias),
        fusion_(&fusion),
        output_(Tensor<T>::empty(shape, common_device(operation, x, weight, bias, fusion.residual))) {
    if (bias.defined()) require_same_shape(operation, "bias", bias.shape(), "an output row", {shape[-1]});
    require_residual_shape(operation, fusion, shape);
    if (fusion.activation == Activation::none || !is_recorded(x, weight, bias)) return;
    // ReLU's slope is the same function of its output as of its input.
    const bool output_serves = fusion.activation == Activation::relu && !fusion.residual.defined();
    if (!output_serves) pre_activation_ = Tensor<T>::empty(shape, x.device());
  }

  T* output() const { return output_.data(); }

  Epilogue<T> epilogue() const {
    return {data_or_null(*bias_), fusion_->activation, data_or_null(fusion_->residual),
            data_or_null(pre_activation_)};
  }

  /// The output with its history. `product_rule` gets the bare product's gradient, for input 0 (x) and
  /// input 1 (the weight).
  template <class Rule>
  Tensor<T> recorded(Rule product_rule) const {
    const Activation activation = fusion_->activation;
    const Tensor<T>& slope_source =
        pre_activation_.defined() || activation == Activation::none ? pre_activation_ : output_;
    auto rule = [product_rule = std::move(product_rule), activation, slope_source](const Tensor<T>& gradient,
                                                                                   auto& to) {
      to.give(3, gradient);
      if (!to.wants(0) && !to.wants(1) && !to.wants(2)) return;
      const Tensor<T> of_product = through_activation(activation, gradient, slope_source);
      if (to.wants(2)) to.give_summed(2, of_product);
      product_rule(of_product, to);
    };
    return record(operation_, output_, {*x_, *weight_, *bias_, fusion_->residual}, std::move(rule));
  }

 private:
  static Tensor<T> through_activation(Activation activation, Tensor<T> gradient, Tensor<T> saved) {
    with_activation(activation, [&]<class Function>(Function function) {
      if (Function::slope_from_output && activation != Activation::relu)
        saved = map("backward", function, saved);
      gradient = map("backward", math::Chain<Function>{function}, gradient, saved);
    });
    return gradient;
  }

  const char* operation_;
  const Tensor<T>* x_;
  const Tensor<T>* weight_;
  const Tensor<T>* bias_;
  const Fusion<T>* fusion_;
  Tensor<T> output_;
  Tensor<T> pre_activation_;
};

}  // namespace detail
}  // namespace posta

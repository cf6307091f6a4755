#pragma once

#include <cstdint>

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

/// The output of a product with an epilogue. Only what the activation's gradient needs is kept beside it.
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
    const bool slope_from_output = fusion.activation == Activation::relu && !fusion.residual.defined();
    if (!slope_from_output) slope_ = empty_like(output_);
  }

  T* output() const { return output_.data(); }

  Epilogue<T> epilogue() const {
    return {data_or_null(*bias_), fusion_->activation, data_or_null(fusion_->residual), data_or_null(slope_)};
  }

  /// The output with its history. `launch_weight(x, prologue_pass, output)` must launch the kernel for the
  /// weight's gradient, and `launch_input(weight, gradient, addend, output)` the one for the input's.
  template <class LaunchWeight, class LaunchInput>
  Tensor<T> recorded(LaunchWeight launch_weight, LaunchInput launch_input) {
    if (!is_recorded(*x_, *weight_, *bias_, fusion_->residual)) return std::move(output_);
    const bool saved_relu = fusion_->activation == Activation::relu && !slope_.defined();
    enum : std::uint8_t { input, weight, bias, residual };
    auto rule = [launch_weight, launch_input, x = x_->detach(), w = weight_->detach(), saved_relu,
                 saved = saved_relu ? output_ : slope_](const Tensor<T>& gradient, auto& to) {
      to.give(residual, gradient);
      if (!to.wants(input) && !to.wants(weight) && !to.wants(bias)) return;
      const auto allocate_if_wanted = [&](std::size_t which) {
        return to.wants(which) ? Tensor<T>::empty(to.shape(which), gradient.device()) : Tensor<T>();
      };
      const Tensor<T> of_product = saved.defined() ? reuse_or_allocate(gradient) : Tensor<T>();
      Tensor<T> of_input = allocate_if_wanted(input);
      Tensor<T> of_weight = allocate_if_wanted(weight);
      Tensor<T> of_bias = allocate_if_wanted(bias);
      const ProloguePass<T> prologue_pass{
          {data_or_null(saved), saved_relu, data_or_null(of_product), data_or_null(of_bias)},
          gradient.data(),
          row_count(gradient.shape()),
          gradient.shape(-1)};
      if (to.wants(weight)) {
        launch_weight(x, prologue_pass, of_weight.data());
      } else {
        launch(gradient.device(), prologue_pass);
      }
      if (to.wants(input))
        launch_input(w, prologue_pass.result(), data_or_null(to.take_back(input)), of_input.data());
      to.give(input, std::move(of_input));
      to.give(weight, std::move(of_weight));
      to.give(bias, std::move(of_bias));
    };
    return record(operation_, std::move(output_), {*x_, *weight_, *bias_, fusion_->residual},
                  std::move(rule));
  }

 private:
  const char* operation_;
  const Tensor<T>* x_;
  const Tensor<T>* weight_;
  const Tensor<T>* bias_;
  const Fusion<T>* fusion_;
  Tensor<T> output_;
  Tensor<T> slope_;
};

}  // namespace detail
}  // namespace posta

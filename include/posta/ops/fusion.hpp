#pragma once

#include <cstdint>

#include "posta/kernels/activation.hpp"
#include "posta/ops/contraction.hpp"
#include "posta/ops/unary.hpp"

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

/// A `Fusion` as separate steps.
template <class T>
Tensor<T> finish(const char* operation, const Tensor<T>& result, const Fusion<T>& fusion) {
  require_residual_shape(operation, fusion, result.shape());
  const Tensor<T> y = activate(result, fusion.activation);
  return fusion.residual.defined() ? y + fusion.residual : y;
}

/// `traced`, for a product that `compute` gives without its fusion.
template <class T>
[[gnu::cold, gnu::noinline]] Tensor<T> traced(const char* operation, Arguments arguments,
                                              const Fusion<T>& fusion,
                                              std::type_identity_t<FunctionRef<Tensor<T>()>> compute) {
  return finish(operation, traced<T>(operation, arguments, compute), fusion);
}

/// A form for `contract` whose three kernels can take an epilogue, an addend and a prologue.
template <class Kernels>
struct FusableProduct {
  Kernels kernels;
  std::array<Shape, 3> shapes;

  template <class T>
  Tensor<T> operator()(std::size_t open, const Triple<T>& operands) const {
    const auto& [x, weight, y] = operands;
    Tensor<T> result = empty_operand(shapes, open, operands);
    const Device device = result.device();
    if (open == output_operand) launch(device, kernels.forward(x.data(), weight.data(), result.data(), {}));
    if (open == input_operand)
      launch(device, kernels.backward_input(weight.data(), y.data(), nullptr, result.data()));
    if (open == weight_operand)
      launch(device, kernels.backward_weight(x.data(), prologue_pass<T>({}, y), result.data()));
    return result;
  }

  template <class T>
  static ProloguePass<T> prologue_pass(const Prologue<T>& prologue, const Tensor<T>& gradient) {
    return {prologue, gradient.data(), row_count(gradient.shape()), gradient.shape(-1)};
  }
};

/// The rule of `fused_product`.
template <class T, class Kernels>
struct FusedProductRule {
  enum : std::uint8_t { input, weight, bias, residual };

  const char* operation;
  Kernels kernels;
  Tensor<T> x;
  Tensor<T> w;
  /// The activation's slope or a ReLU's output, as in a `Prologue`.
  Tensor<T> saved;
  bool saved_relu;

  void operator()(const Tensor<T>& gradient, InputGradients<T>& to) const {
    to.give(residual, gradient);
    if (!to.wants(input) && !to.wants(weight) && !to.wants(bias)) return;
    if (to.records()) return give_recorded(gradient, to);
    const auto allocate_if_wanted = [&](std::size_t which) {
      return to.wants(which) ? Tensor<T>::empty(to.shape(which), gradient.device()) : Tensor<T>();
    };
    const Tensor<T> of_product = saved.defined() ? reuse_or_allocate(gradient) : Tensor<T>();
    Tensor<T> of_input = allocate_if_wanted(input);
    Tensor<T> of_weight = allocate_if_wanted(weight);
    Tensor<T> of_bias = allocate_if_wanted(bias);
    const ProloguePass<T> prologue_pass = FusableProduct<Kernels>::template prologue_pass<T>(
        {data_or_null(saved), saved_relu, data_or_null(of_product), data_or_null(of_bias)}, gradient);
    const Tensor<T> addend = to.wants(input) ? to.take_back(input) : Tensor<T>();
    const auto for_weight = kernels.backward_weight(x.data(), prologue_pass, data_or_null(of_weight));
    const auto for_input = kernels.backward_input(w.data(), prologue_pass.result(), data_or_null(addend),
                                                  data_or_null(of_input));
    const Device device = gradient.device();
    if (to.wants(weight)) {
      to.wants(input) ? launch(device, for_weight, for_input) : launch(device, for_weight);
    } else {
      launch(device, prologue_pass);
      if (to.wants(input)) launch(device, for_input);
    }
    to.give(input, std::move(of_input));
    to.give(weight, std::move(of_weight));
    to.give(bias, std::move(of_bias));
  }

  void give_recorded(const Tensor<T>& gradient, InputGradients<T>& to) const {
    if (saved.defined()) to.refuse_to_record();
    const FusableProduct<Kernels> form{kernels, {x.shape(), w.shape(), gradient.shape()}};
    if (to.wants(input))
      to.give(input,
              contract(operation, form, input_operand, Triple<T>{{{}, to.input(weight, w), gradient}}));
    if (to.wants(weight))
      to.give(weight,
              contract(operation, form, weight_operand, Triple<T>{{to.input(input, x), {}, gradient}}));
    if (to.wants(bias)) to.give_summed(bias, gradient);
  }
};

/// A product of `shape` with an epilogue. Only what the activation's gradient needs is kept beside it.
template <class T, class Kernels>
Tensor<T> fused_product(const char* operation, const Kernels& kernels, const Shape& shape, const Tensor<T>& x,
                        const Tensor<T>& weight, const Tensor<T>& bias, const Fusion<T>& fusion) {
  const auto& [activation, residual] = fusion;
  const bool needs_slope = activation != Activation::none && is_recorded(x, weight, bias);
  if (needs_slope && second_order)
    return finish(operation, fused_product<T>(operation, kernels, shape, x, weight, bias, {}), fusion);
  auto output = Tensor<T>::empty(shape, common_device(operation, x, weight, bias, residual));
  if (bias.defined()) require_same_shape(operation, "bias", bias.shape(), "an output row", {shape[-1]});
  require_residual_shape(operation, fusion, shape);
  // ReLU's slope is the same function of its output as of its input.
  const bool saves_relu = needs_slope && activation == Activation::relu && !residual.defined();
  const Tensor<T> slope = needs_slope && !saves_relu ? empty_like(output) : Tensor<T>();
  launch(x.device(),
         kernels.forward(x.data(), weight.data(), output.data(),
                         {data_or_null(bias), activation, data_or_null(residual), data_or_null(slope)}));
  if (!is_recorded(x, weight, bias, residual)) return output;
  FusedProductRule<T, Kernels> rule{
      operation, kernels, x.detach(), weight.detach(), saves_relu ? output : slope, saves_relu};
  return record(operation, std::move(output), {x, weight, bias, residual}, std::move(rule));
}

}  // namespace detail
}  // namespace posta

#pragma once

#include <array>
#include <cstdint>

#include "posta/core/settings.hpp"
#include "posta/kernels/unary.hpp"

namespace posta {

/// The functions that a layer can apply as it writes its output. Their parameters are PyTorch's defaults.
enum class Activation : std::uint8_t { none, relu, leaky_relu, elu, gelu, silu, tanh, sigmoid, softplus };

namespace detail {

template <>
inline constexpr std::array enum_names<Activation>{"none", "relu", "leaky_relu", "elu",     "gelu",
                                                   "silu", "tanh", "sigmoid",    "softplus"};

/// Calls `use` with the activation's functor, unless there is none.
template <class Use>
POSTA_HOST_DEVICE void with_activation(Activation activation, const Use& use) {
  switch (activation) {
    case Activation::none: return;
    case Activation::relu: return use(math::Relu{});
    case Activation::leaky_relu: return use(math::LeakyRelu{});
    case Activation::elu: return use(math::Elu{});
    case Activation::gelu: return use(math::Gelu{});
    case Activation::silu: return use(math::Silu{});
    case Activation::tanh: return use(math::Tanh{});
    case Activation::sigmoid: return use(math::Sigmoid{});
    case Activation::softplus: return use(math::Softplus{});
  }
}

/// The end of a product: output = activation(product + bias) + residual. Any pointer may be null.
template <class T>
struct Epilogue {
  const T* bias = nullptr;
  Activation activation = Activation::none;
  const T* residual = nullptr;
  /// Receives the activation's slope, for backward.
  T* slope = nullptr;
};

/// An epilogue in reverse: the gradient of its output becomes those of the product and the bias.
template <class T>
struct Prologue {
  /// The activation's slope, or with `saved_relu` a ReLU's output. Null without an activation.
  const T* saved = nullptr;
  bool saved_relu = false;
  /// Receives the product's gradient if `saved` is set, for the input's kernel in the same launch or after a
  /// `ProloguePass`. It may alias the incoming gradient.
  T* of_product = nullptr;
  /// Null if the bias wants no gradient.
  T* bias_gradient = nullptr;
};

/// Applies a prologue to a gradient [rows, columns]. Launched alone only when the weight wants no gradient,
/// since the kernel for the weight's gradient includes this pass.
template <class T>
struct ProloguePass {
  Prologue<T> prologue;
  const T* gradient;
  Index rows;
  Index columns;

  /// Where the product's gradient is afterwards.
  const T* result() const { return prologue.saved == nullptr ? gradient : prologue.of_product; }
};

}  // namespace detail
}  // namespace posta

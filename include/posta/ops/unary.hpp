#pragma once

#include "posta/kernels/activation.hpp"
#include "posta/kernels/unary.hpp"
#include "posta/ops/recorded_map.hpp"

namespace posta {
namespace detail {

/// `saved` is what the function's slope takes.
template <class T, class Function>
Tensor<T> chain(const char* operation, const Function& function, const Tensor<T>& gradient,
                const Tensor<T>& saved, const InputGradients<T>& to) {
  return recorded_map(operation, math::Chain<Function>{function}, gradient,
                      math::slope_from_output<Function> ? to.output(saved) : to.input(0, saved));
}

/// Gives `y` the history of `function(x)`.
template <class T, class Function>
Tensor<T> record_unary(const char* operation, const Function& function, const Tensor<T>& x, Tensor<T> y) {
  if (!is_recorded(x)) return y;
  const Tensor<T> saved = math::slope_from_output<Function> ? y : x.detach();
  return record(operation, y, {x}, [=](const Tensor<T>& gradient, auto& to) {
    to.give(0, chain(operation, function, gradient, saved, to));
  });
}

template <class T, class Function>
Tensor<T> unary(const char* operation, const Function& function, const Tensor<T>& x) {
  return record_unary(operation, function, x, map(operation, function, x));
}

}  // namespace detail

// clang-format off
template <class T> Tensor<T> exp(const Tensor<T>& x)      { return detail::unary("exp", detail::math::Exp{}, x); }
template <class T> Tensor<T> log(const Tensor<T>& x)      { return detail::unary("log", detail::math::Log{}, x); }
template <class T> Tensor<T> sqrt(const Tensor<T>& x)     { return detail::unary("sqrt", detail::math::Sqrt{}, x); }
template <class T> Tensor<T> square(const Tensor<T>& x)   { return detail::unary("square", detail::math::Square{}, x); }
template <class T> Tensor<T> abs(const Tensor<T>& x)      { return detail::unary("abs", detail::math::Abs{}, x); }
template <class T> Tensor<T> sin(const Tensor<T>& x)      { return detail::unary("sin", detail::math::Sin{}, x); }
template <class T> Tensor<T> cos(const Tensor<T>& x)      { return detail::unary("cos", detail::math::Cos{}, x); }
template <class T> Tensor<T> tanh(const Tensor<T>& x)     { return detail::unary("tanh", detail::math::Tanh{}, x); }
template <class T> Tensor<T> sigmoid(const Tensor<T>& x)  { return detail::unary("sigmoid", detail::math::Sigmoid{}, x); }
template <class T> Tensor<T> softplus(const Tensor<T>& x) { return detail::unary("softplus", detail::math::Softplus{}, x); }
template <class T> Tensor<T> relu(const Tensor<T>& x)     { return detail::unary("relu", detail::math::Relu{}, x); }
template <class T> Tensor<T> gelu(const Tensor<T>& x)     { return detail::unary("gelu", detail::math::Gelu{}, x); }
template <class T> Tensor<T> silu(const Tensor<T>& x)     { return detail::unary("silu", detail::math::Silu{}, x); }
// clang-format on

template <class T>
Tensor<T> leaky_relu(const Tensor<T>& x, double negative_slope = 0.01) {
  return detail::unary("leaky_relu", detail::math::LeakyRelu{negative_slope}, x);
}

template <class T>
Tensor<T> elu(const Tensor<T>& x, double alpha = 1) {
  return detail::unary("elu", detail::math::Elu{alpha}, x);
}

/// Either bound may be infinite.
template <class T>
Tensor<T> clamp(const Tensor<T>& x, double low, double high) {
  if (!(low <= high))
    detail::fail("clamp: the lower bound ", low, " is not at or below the upper bound ", high);
  return detail::unary("clamp", detail::math::Clamp{low, high}, x);
}

/// An activation chosen at run time.
template <class T>
Tensor<T> activate(const Tensor<T>& x, Activation activation) {
  if (activation == Activation::none) return x;
  Tensor<T> y;
  Tensor<T> saved;
  detail::with_activation(activation, [&]<class Function>(Function function) {
    y = detail::map("activate", function, x);
    saved = detail::math::slope_from_output<Function> ? y : x.detach();
  });
  // One rule for all activations is less to compile than one for each.
  return detail::record("activate", y, {x}, [=](const Tensor<T>& gradient, auto& to) {
    Tensor<T> slopes;
    detail::with_activation(activation, [&](auto function) {
      slopes = detail::chain("activate", function, gradient, saved, to);
    });
    to.give(0, std::move(slopes));
  });
}

}  // namespace posta

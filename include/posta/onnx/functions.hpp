#pragma once

#include <functional>
#include <numbers>

#include "posta/kernels/binary.hpp"
#include "posta/kernels/encoding.hpp"
#include "posta/onnx/value.hpp"
#include "posta/tensor/trace.hpp"

// Functions of elements. The kernels' own functors write most of them, by running on values of the graph.
namespace posta::detail::onnx {

/// Runtimes have Erf only for floats, and it is rough in the tails. Doubles take Abramowitz and Stegun's
/// 26.2.17, which is within 1e-7.
inline Value normal_cdf(const Value& z) {
  if (z.type == Type::float32) return (node("Erf", {z / std::numbers::sqrt2}) + 1) * 0.5;
  const Value t = 1 / (1 + (0.2316419 * abs(z)));
  Value series = 1.330274429 * t;
  for (const double term : {-1.821255978, 1.781477937, -0.356563782, 0.319381530})
    series = (series + term) * t;
  const Value tail = math::normal_density(z) * series;
  return select(z < 0, tail, 1 - tail);
}

/// For levels up to a half: Abramowitz and Stegun's 26.2.23, and a step of Newton's method.
inline Value lower_normal_quantile(const Value& level) {
  const Value tail = max(level, 1e-30);
  const Value t = sqrt(-2 * log(tail));
  const Value z = ((2.515517 + (t * (0.802853 + (t * 0.010328)))) /
                   (1 + (t * (1.432788 + (t * (0.189269 + (t * 0.001308))))))) -
                  t;
  return z - ((normal_cdf(z) - tail) / math::normal_density(z));
}

// These too are only for floats in the runtimes.
inline Value sinh(const Value& x) { return (exp(x) - exp(-x)) / 2; }
inline Value asinh(const Value& x) { return select(x < 0, -1, 1) * log(abs(x) + sqrt(square(x) + 1)); }

template <class Function, class... Values>
Value written(const Function& function, const Values&... values) {
  return function(values...);
}

// Runtimes have these as one node, which they fuse with a product.
inline Value written(math::Relu /*function*/, const Value& x) { return node("Relu", {x}); }
inline Value written(math::Softplus function, const Value& x) {
  return node("Softplus", {x}) + function.floor;
}
inline Value written(math::Maximum /*function*/, const Value& a, const Value& b) { return max(a, b); }

using Elementwise = std::function<Value(const std::vector<Value>&)>;

/// Empty unless the argument is one of the `Functions`, each of `Count` values.
template <int Count, class... Functions>
Elementwise one_of(const Argument& argument) {
  Elementwise found;
  const auto take = [&](const auto* known) {
    if (known == nullptr) return;
    found = [function = *known](const std::vector<Value>& x) {
      if constexpr (Count == 1) return written(function, x[0]);
      if constexpr (Count == 2) return written(function, x[0], x[1]);
      if constexpr (Count == 3) return written(function, x[0], x[1], x[2]);
    };
  };
  (take(argument.as<Functions>()), ...);
  return found;
}

inline Elementwise elementwise(const Argument& argument) {
  using namespace math;
  if (auto found = one_of<1, Exp, Log, Sqrt, Square, Abs, Sin, Cos, Clamp, Tanh, Sigmoid, Relu, LeakyRelu,
                          Elu, Softplus, Gelu, Silu, SoftClip>(argument))
    return found;
  if (auto found =
          one_of<2, Add, Subtract, Multiply, Divide, Power, Maximum, Less, LessOrEqual, Equal>(argument))
    return found;
  return one_of<3, Where, Ramp>(argument);
}

}  // namespace posta::detail::onnx

#pragma once

#include <cmath>
#include <concepts>
#include <numbers>

#include "posta/core/config.hpp"

// Element functors are templates on a value `V`: a scalar, the CPU's vector of scalars, or a whole tensor.
// This is their vocabulary for scalars; cpu/simd.hpp and ops/recorded_map.hpp have the others'.

namespace posta::detail::math {

using std::abs;
using std::cos;
using std::exp;
using std::log;
using std::log1p;
using std::pow;
using std::sin;
using std::sqrt;
using std::tanh;

template <std::floating_point T>
POSTA_HOST_DEVICE T select(bool condition, T if_true, T if_false) {
  return condition ? if_true : if_false;
}

template <std::floating_point T>
POSTA_HOST_DEVICE bool is_nan(T x) {
  return std::isnan(x);
}

template <std::floating_point T>
POSTA_HOST_DEVICE T bounded_exp(T x) {
  return exp(x);
}

template <std::floating_point T>
POSTA_HOST_DEVICE T normal_cdf(T x) {
  return T(0.5) * std::erfc(-x / std::numbers::sqrt2_v<T>);
}

template <class V>
[[gnu::always_inline]] inline POSTA_HOST_DEVICE V logistic(V x) {
  return V(1) / (V(1) + bounded_exp(-x));
}

template <class V>
POSTA_HOST_DEVICE V normal_density(V x) {
  return V(std::numbers::inv_sqrtpi / std::numbers::sqrt2) * exp(V(-0.5) * x * x);
}

template <class V>
POSTA_HOST_DEVICE V indicator(auto condition) {
  return select(condition, V(1), V(0));
}

template <class V>
POSTA_HOST_DEVICE V sign(V x) {
  return indicator<V>(x > V(0)) - indicator<V>(x < V(0));
}

}  // namespace posta::detail::math

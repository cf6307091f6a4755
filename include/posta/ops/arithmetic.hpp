#pragma once

#include "posta/ops/operators.hpp"
#include "posta/ops/unary.hpp"

// Functions of two tensors, which broadcast by NumPy's rules.

namespace posta {

template <class T>
Tensor<T> pow(const Tensor<T>& base, const Tensor<T>& exponent) {
  namespace math = detail::math;
  auto rule = [x = base.detach(), y = exponent.detach()](const Tensor<T>& gradient, auto& to) {
    const auto chained = [&](auto slope) {
      return gradient * detail::recorded_map("pow", slope, to.input(0, x), to.input(1, y));
    };
    if (to.wants(0)) to.give_summed(0, chained(math::PowerSlopeInBase{}));
    if (to.wants(1)) to.give_summed(1, chained(math::PowerSlopeInExponent{}));
  };
  return detail::record("pow", detail::map("pow", math::Power{}, base, exponent), {base, exponent},
                        std::move(rule));
}

template <class T>
Tensor<T> pow(const Tensor<T>& base, double exponent) {
  return exponent == 2 ? square(base) : pow(base, detail::constant_like(base, exponent));
}

template <class T>
Tensor<T> pow(double base, const Tensor<T>& exponent) {
  return pow(detail::constant_like(exponent, base), exponent);
}

namespace detail {

template <class T>
Tensor<T> larger_of(const char* operation, const Tensor<T>& a, const Tensor<T>& b) {
  auto rule = [x = a.detach(), y = b.detach()](const Tensor<T>& gradient, auto& to) {
    // The factor is 1 where `a` is larger, and a half in a tie.
    const Tensor<T> of_a = gradient * (((x > y) + (x >= y)) * 0.5);
    if (to.wants(0)) to.give_summed(0, of_a);
    if (to.wants(1)) to.give_summed(1, gradient - of_a);
  };
  return record(operation, map(operation, math::Maximum{}, a, b), {a, b}, std::move(rule));
}

}  // namespace detail

/// NaN wins, and equal values share the gradient.
template <class T>
Tensor<T> maximum(const Tensor<T>& a, const Tensor<T>& b) {
  return detail::larger_of("maximum", a, b);
}

template <class T>
Tensor<T> minimum(const Tensor<T>& a, const Tensor<T>& b) {
  return -detail::larger_of("minimum", -a, -b);
}

}  // namespace posta

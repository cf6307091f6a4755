#pragma once

#include <cstdint>

#include "posta/kernels/binary.hpp"
#include "posta/tensor/autograd.hpp"

// The operators and `where`, which broadcast by NumPy's rules.

namespace posta {

template <class T>
Tensor<T> operator+(const Tensor<T>& a, const Tensor<T>& b) {
  return detail::added(a, b);
}

template <class T>
Tensor<T> operator*(const Tensor<T>& a, const Tensor<T>& b) {
  const auto product = detail::map("multiply", detail::math::Multiply{}, a, b);
  // Each factor is kept only if the other needs it.
  auto rule = [left = b.requires_grad() ? a.detach() : Tensor<T>(),
               right = a.requires_grad() ? b.detach() : Tensor<T>()](const Tensor<T>& gradient, auto& to) {
    if (to.wants(0)) to.give_summed(0, gradient * to.input(1, right));
    if (to.wants(1)) to.give_summed(1, gradient * to.input(0, left));
  };
  return detail::record("multiply", product, {a, b}, std::move(rule));
}

template <class T>
Tensor<T> operator-(const Tensor<T>& x) {
  return x * detail::constant_like(x, -1);
}

template <class T>
Tensor<T> operator-(const Tensor<T>& a, const Tensor<T>& b) {
  const auto difference = detail::map("subtract", detail::math::Subtract{}, a, b);
  return detail::record("subtract", difference, {a, b}, [](const Tensor<T>& gradient, auto& to) {
    if (to.wants(0)) to.give_summed(0, gradient);
    if (to.wants(1)) to.give_summed(1, -gradient);
  });
}

template <class T>
Tensor<T> operator/(const Tensor<T>& a, const Tensor<T>& b) {
  const auto quotient = detail::map("divide", detail::math::Divide{}, a, b);
  auto rule = [divisor = b.detach(), saved = b.requires_grad() ? quotient : Tensor<T>()](
                  const Tensor<T>& gradient, auto& to) {
    const Tensor<T> scaled = gradient / to.input(1, divisor);
    if (to.wants(0)) to.give_summed(0, scaled);
    if (to.wants(1)) to.give_summed(1, -(scaled * to.output(saved)));
  };
  return detail::record("divide", quotient, {a, b}, std::move(rule));
}

/// `a` where `condition` is not 0, and otherwise `b`.
template <class T>
Tensor<T> where(const Tensor<T>& condition, const Tensor<T>& a, const Tensor<T>& b) {
  const auto chosen = detail::map("where", detail::math::Where{}, condition, a, b);
  enum : std::uint8_t { a_input, b_input };
  auto rule = [mask = condition.detach()](const Tensor<T>& gradient, auto& to) {
    const Tensor<T> zero = detail::constant_like(gradient, 0);
    if (to.wants(a_input)) to.give_summed(a_input, where(mask, gradient, zero));
    if (to.wants(b_input)) to.give_summed(b_input, where(mask, zero, gradient));
  };
  return detail::record("where", chosen, {a, b}, std::move(rule));
}

template <class T>
Tensor<T> where(const Tensor<T>& condition, const Tensor<T>& a, double b) {
  return where(condition, a, detail::constant_like(a, b));
}

template <class T>
Tensor<T> where(const Tensor<T>& condition, double a, const Tensor<T>& b) {
  return where(condition, detail::constant_like(b, a), b);
}

// Comparisons give 1 or 0, and have no gradient.
// clang-format off
template <class T> Tensor<T> operator<(const Tensor<T>& a, const Tensor<T>& b)  { return detail::map("compare", detail::math::Less{}, a, b); }
template <class T> Tensor<T> operator<=(const Tensor<T>& a, const Tensor<T>& b) { return detail::map("compare", detail::math::LessOrEqual{}, a, b); }
template <class T> Tensor<T> operator>(const Tensor<T>& a, const Tensor<T>& b)  { return b < a; }
template <class T> Tensor<T> operator>=(const Tensor<T>& a, const Tensor<T>& b) { return b <= a; }
// clang-format on

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is an operator
#define POSTA_WITH_NUMBERS(op)                          \
  template <class T>                                    \
  Tensor<T> operator op(const Tensor<T>& a, double b) { \
    return a op detail::constant_like(a, b);            \
  }                                                     \
  template <class T>                                    \
  Tensor<T> operator op(double a, const Tensor<T>& b) { \
    return detail::constant_like(b, a) op b;            \
  }
// NOLINTEND(bugprone-macro-parentheses)
POSTA_WITH_NUMBERS(+)
POSTA_WITH_NUMBERS(-)
POSTA_WITH_NUMBERS(*)
POSTA_WITH_NUMBERS(/)
POSTA_WITH_NUMBERS(<)
POSTA_WITH_NUMBERS(<=)
POSTA_WITH_NUMBERS(>)
POSTA_WITH_NUMBERS(>=)
#undef POSTA_WITH_NUMBERS

}  // namespace posta

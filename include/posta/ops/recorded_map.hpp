#pragma once

#include <utility>

#include "posta/kernels/unary.hpp"
#include "posta/ops/operators.hpp"

namespace posta::detail {

// Defined in ops/unary.hpp, whose rules come back here.
template <class T, class Function>
Tensor<T> unary(const char* operation, const Function& function, const Tensor<T>& x);

/// A value on which an element functor runs as recorded ops, so that a slope's one formula also gives the
/// slope's own derivatives. It is a tensor, or a number that has yet to meet one.
template <class T>
class Recorded {
 public:
  explicit Recorded(double number) : number_(number) {}
  explicit Recorded(Tensor<T> tensor) : tensor_(std::move(tensor)) {}

  const Tensor<T>& tensor() const { return tensor_; }

  // clang-format off
  friend Recorded operator+(const Recorded& a, const Recorded& b) { return Recorded(a.beside(b) + b.beside(a)); }
  friend Recorded operator-(const Recorded& a, const Recorded& b) { return Recorded(a.beside(b) - b.beside(a)); }
  friend Recorded operator*(const Recorded& a, const Recorded& b) { return Recorded(a.beside(b) * b.beside(a)); }
  friend Recorded operator/(const Recorded& a, const Recorded& b) { return Recorded(a.beside(b) / b.beside(a)); }
  friend Recorded operator<(const Recorded& a, const Recorded& b) { return Recorded(a.beside(b) < b.beside(a)); }
  friend Recorded operator>(const Recorded& a, const Recorded& b) { return b < a; }
  friend Recorded pow(const Recorded& a, const Recorded& b)       { return Recorded(pow(a.beside(b), b.beside(a))); }

  friend Recorded operator-(const Recorded& x)  { return Recorded(-x.tensor_); }
  friend Recorded abs(const Recorded& x)        { return Recorded(abs(x.tensor_)); }
  friend Recorded exp(const Recorded& x)        { return Recorded(exp(x.tensor_)); }
  friend Recorded log(const Recorded& x)        { return Recorded(log(x.tensor_)); }
  friend Recorded sin(const Recorded& x)        { return Recorded(sin(x.tensor_)); }
  friend Recorded cos(const Recorded& x)        { return Recorded(cos(x.tensor_)); }
  friend Recorded tanh(const Recorded& x)       { return Recorded(tanh(x.tensor_)); }
  friend Recorded logistic(const Recorded& x)   { return Recorded(sigmoid(x.tensor_)); }
  friend Recorded normal_cdf(const Recorded& x) { return Recorded(unary("gelu", math::NormalCdf{}, x.tensor_)); }
  // clang-format on

  friend Recorded operator==(const Recorded& a, const Recorded& b) {
    return Recorded(map("compare", math::Equal{}, a.beside(b), b.beside(a)));
  }

  friend Recorded select(const Recorded& condition, const Recorded& a, const Recorded& b) {
    return Recorded(where(condition.tensor_, a.beside(condition), b.beside(condition)));
  }

 private:
  Tensor<T> beside(const Recorded& other) const {
    return tensor_.defined() ? tensor_ : constant_like(other.tensor_, number_);
  }

  Tensor<T> tensor_;
  double number_ = 0;
};

/// `map`, whose result has a history if an input has and the thread records. It then takes a pass for each of
/// the function's operations.
template <class Function, class T, class... Others>
Tensor<T> recorded_map(const char* operation, const Function& function, const Tensor<T>& first,
                       const Others&... others) {
  if (!is_recorded(first, others...)) return map(operation, function, first, others...);
  return function(Recorded<T>(first), Recorded<T>(others)...).tensor();
}

}  // namespace posta::detail

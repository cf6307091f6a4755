#pragma once

#include "posta/ops/arithmetic.hpp"
#include "posta/train/method.hpp"

namespace posta::detail {

/// `sum` may be undefined at first.
template <class T>
void grow(Tensor<T>& sum, const Tensor<T>& term) {
  sum = sum.defined() ? sum + term : term;
}

template <class T>
Tensor<T> with_levels(const Tensor<T>& x) {
  return reshape(x, x.shape() + Shape{1});
}

/// Its quantiles, in sigmas from its mean.
template <class T>
Tensor<T> shape_of(const Estimate<T>& estimate) {
  return (estimate.quantiles - with_levels(estimate.mean)) / with_levels(estimate.sigma);
}

template <class T>
void give_shape(Estimate<T>& estimate, const Tensor<T>& shape, double divisor = 1) {
  estimate.quantiles = with_levels(estimate.mean) + (with_levels(estimate.sigma) * shape / divisor);
}

/// The moments of an equal mixture of estimates, which come one at a time.
template <class T>
class Mixture {
 public:
  void add(const Estimate<T>& part) {
    // Squares about the first mean keep their precision where the means nearly agree.
    if (count_++ == 0) centre_ = part.mean.detach();
    const Tensor<T> offset = part.mean - centre_;
    grow(offsets_, offset);
    grow(squared_offsets_, offset * offset);
    grow(variances_, part.sigma * part.sigma);
    if (part.epistemic_sigma.defined())
      grow(epistemic_variances_, part.epistemic_sigma * part.epistemic_sigma);
    if (part.quantiles.defined()) grow(shapes_, shape_of(part));
  }

  /// Quantiles keep the parts' average shape, with the mixture's mean and sigma.
  Estimate<T> result() const {
    const Tensor<T> offset = offsets_ / count_;
    const Tensor<T> between = relu((squared_offsets_ / count_) - (offset * offset));
    Estimate<T> mixed{
        centre_ + offset, sqrt((variances_ / count_) + between),
        sqrt(epistemic_variances_.defined() ? (epistemic_variances_ / count_) + between : between)};
    if (shapes_.defined()) give_shape(mixed, shapes_, count_);
    return mixed;
  }

 private:
  double count_ = 0;
  Tensor<T> centre_;
  Tensor<T> offsets_;
  Tensor<T> squared_offsets_;
  Tensor<T> variances_;
  Tensor<T> epistemic_variances_;
  Tensor<T> shapes_;
};

}  // namespace posta::detail

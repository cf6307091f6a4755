#pragma once

#include "posta/ops/arithmetic.hpp"
#include "posta/train/method.hpp"

namespace posta::detail {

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
    if (part.quantiles.defined())
      grow(shapes_, (part.quantiles - with_levels(part.mean)) / with_levels(part.sigma));
  }

  /// Quantiles keep the parts' average shape, with the mixture's mean and sigma.
  Estimate<T> result() const {
    const Tensor<T> offset = offsets_ / count_;
    const Tensor<T> between = relu((squared_offsets_ / count_) - (offset * offset));
    Estimate<T> mixed{
        centre_ + offset, sqrt((variances_ / count_) + between),
        sqrt(epistemic_variances_.defined() ? (epistemic_variances_ / count_) + between : between)};
    if (shapes_.defined())
      mixed.quantiles = with_levels(mixed.mean) + (with_levels(mixed.sigma) * shapes_ / count_);
    return mixed;
  }

 private:
  static void grow(Tensor<T>& sum, const Tensor<T>& term) { sum = sum.defined() ? sum + term : term; }
  static Tensor<T> with_levels(const Tensor<T>& x) { return reshape(x, x.shape() + Shape{1}); }

  double count_ = 0;
  Tensor<T> centre_;
  Tensor<T> offsets_;
  Tensor<T> squared_offsets_;
  Tensor<T> variances_;
  Tensor<T> epistemic_variances_;
  Tensor<T> shapes_;
};

}  // namespace posta::detail

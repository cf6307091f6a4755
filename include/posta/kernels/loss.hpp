#pragma once

#include "posta/kernels/binary.hpp"

// Equation 4 of the paper for one element, and its derivatives. `weight` is the element's share of the
// result. Where `weight` is 0 the result is 0, even if the target is NaN.

namespace posta::detail::math {

struct AnnealedLoss {
  template <class V>
  POSTA_HOST_DEVICE V operator()(V mean, V sigma, V target, V t2, V t3, V weight) const {
    const V residual = mean - target;
    const V z = residual / sigma;
    const V gap = sigma - abs(residual);
    const V loss = log(sigma) + (V(0.5) * z * z) + (t2 * residual * residual) + (t3 * gap * gap);
    return Where{}(weight, weight * loss, V(0));
  }
};

struct AnnealedLossSlopeInMean {
  bool detach_residual;

  template <class V>
  POSTA_HOST_DEVICE V operator()(V mean, V sigma, V target, V t2, V t3, V weight, V gradient) const {
    const V residual = Where{}(weight, mean - target, V(0));
    const V pull = detach_residual ? V(0) : t3 * (residual - (sigma * sign(residual)));
    const V slope = (residual / sigma / sigma) + (V(2) * ((t2 * residual) + pull));
    return Where{}(weight, gradient * weight * slope, V(0));
  }
};

struct AnnealedLossSlopeInSigma {
  template <class V>
  POSTA_HOST_DEVICE V operator()(V mean, V sigma, V target, V /*t2*/, V t3, V weight, V gradient) const {
    const V residual = Where{}(weight, mean - target, V(0));
    const V z = residual / sigma;
    const V slope = ((V(1) - (z * z)) / sigma) + (V(2) * t3 * (sigma - abs(residual)));
    return Where{}(weight, gradient * weight * slope, V(0));
  }
};

struct WeightedSquaredError {
  template <class V>
  POSTA_HOST_DEVICE V operator()(V mean, V target, V weight) const {
    return Where{}(weight, weight * (mean - target) * (mean - target), V(0));
  }
};

struct CappedTemperature {
  double cap;

  template <class V>
  POSTA_HOST_DEVICE V operator()(V temperature, V squared_error) const {
    return temperature / Maximum{}(V(1), temperature * squared_error * squared_error / V(cap));
  }
};

struct LossFactor {
  template <class V>
  POSTA_HOST_DEVICE V operator()(V t2, V t3) const {
    return V(1) / (V(1) + Maximum{}(t2, t3));
  }
};

}  // namespace posta::detail::math

#pragma once

#include "posta/kernels/norm.hpp"
#include "posta/ops/arithmetic.hpp"
#include "posta/ops/fusion.hpp"

// What the normalisation layers share.

namespace posta::detail {

template <class T>
Tensor<T> mean_to(const Tensor<T>& x, const Shape& shape) {
  return summed_to(x, shape) / (static_cast<double>(x.size()) / static_cast<double>(shape.size()));
}

/// `x` with mean 0 and variance 1 along the axes where the shape of the statistics is 1.
template <class T>
Tensor<T> standardize(const char* operation, const Tensor<T>& x, const Shape& statistics, double eps) {
  if (runs_unfused(x)) {
    const Tensor<T> centred = x - mean_to(x, statistics);
    return centred / sqrt(mean_to(square(centred), statistics) + eps);
  }
  const Tensor<T> mean = mean_to(x.detach(), statistics);
  const Tensor<T> variance = mean_to(map(operation, math::SquaredDeviation{}, x, mean), statistics);
  const Tensor<T> inverse_sigma = 1 / sqrt(variance + eps);
  const Tensor<T> z = map(operation, math::Standardize{}, x, mean, inverse_sigma);
  auto rule = [operation, z, inverse_sigma](const Tensor<T>& gradient, auto& to) {
    to.refuse_to_record();
    const Shape& shape = inverse_sigma.shape();
    to.give(0, map(operation, math::StandardizeGradient{}, gradient, z, mean_to(gradient, shape),
                   mean_to(gradient * z, shape), inverse_sigma));
  };
  return record(operation, z, {x}, std::move(rule));
}

}  // namespace posta::detail

#pragma once

#include <vector>

#include "posta/ops/arithmetic.hpp"

namespace posta {

/// How each channel was standardised: a value in the data's units is offset + scale * the network's value.
/// Both vectors are empty for data that was not standardised.
struct Units {
  std::vector<double> offset{};
  std::vector<double> scale{};

  template <class T>
  Tensor<T> restore(const Tensor<T>& x) const {
    return scale.empty() ? x : (x * tensor_like(x, scale)) + tensor_like(x, offset);
  }
  template <class T>
  Tensor<T> standardize(const Tensor<T>& x) const {
    return scale.empty() ? x : (x - tensor_like(x, offset)) / tensor_like(x, scale);
  }

 private:
  template <class T>
  static Tensor<T> tensor_like(const Tensor<T>& x, const std::vector<double>& values) {
    return detail::constant_on(x.device(), Tensor<double>({std::ssize(values)}, values).to<T>());
  }
};

}  // namespace posta

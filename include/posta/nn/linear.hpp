#pragma once

#include "posta/nn/fusing_layer.hpp"
#include "posta/ops/matmul.hpp"

namespace posta {

struct LinearOptions {
  bool bias = true;
};

/// [..., in] to [..., out].
template <class T = float>
class Linear : public detail::AffineLayer<T> {
 public:
  Linear(Index in, Index out, Random& random, const LinearOptions& options = {})
      : detail::AffineLayer<T>("Linear", {in, out}, {1, 0}, options.bias, random) {}

 private:
  Tensor<T> apply(const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias,
                  const Fusion<T>& fusion) const override {
    return linear(x, weight, bias, fusion);
  }
};

}  // namespace posta

#pragma once

#include "posta/nn/fusing_layer.hpp"
#include "posta/ops/conv.hpp"

namespace posta {

struct Conv1dLayerOptions {
  Index stride = 1;
  Index padding = 0;
  Index dilation = 1;
  bool bias = true;
  Index groups = 1;
};

/// [batch, length, in] to [batch, new length, out].
template <class T = float>
class Conv1d : public detail::AffineLayer<T> {
 public:
  Conv1d(Index in, Index out, Index kernel_size, Random& random, const Conv1dLayerOptions& options = {})
      : detail::AffineLayer<T>(
            "Conv1d", {kernel_size, detail::channels_in_group("Conv1d", in, out, options.groups), out},
            {2, 1, 0}, options.bias, random),
        options_{.stride = options.stride,
                 .padding = options.padding,
                 .dilation = options.dilation,
                 .groups = options.groups} {}

 private:
  Tensor<T> apply(const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias,
                  const Fusion<T>& fusion) const override {
    return conv1d(x, weight, bias, options_, fusion);
  }

  Conv1dOptions options_;
};

}  // namespace posta

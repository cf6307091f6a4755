#pragma once

#include "posta/nn/fusing_layer.hpp"
#include "posta/ops/conv2d.hpp"
#include "posta/ops/norm.hpp"

namespace posta {

struct Conv2dLayerOptions {
  Sides stride = 1;
  Sides padding = 0;
  Sides dilation = 1;
  bool bias = true;
  Index groups = 1;
};

/// [batch, height, width, in] to [batch, new height, new width, out].
template <class T = float>
class Conv2d : public detail::AffineLayer<T> {
 public:
  Conv2d(Index in, Index out, Sides kernel_size, Random& random, const Conv2dLayerOptions& options = {})
      : detail::AffineLayer<T>("Conv2d",
                               {kernel_size.height, kernel_size.width,
                                detail::channels_in_group("Conv2d", in, out, options.groups), out},
                               {3, 2, 0, 1}, options.bias, random),
        options_{.stride = options.stride,
                 .padding = options.padding,
                 .dilation = options.dilation,
                 .groups = options.groups} {}

 private:
  Tensor<T> apply(const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias,
                  const Fusion<T>& fusion) const override {
    return conv2d(x, weight, bias, options_, fusion);
  }

  Conv2dOptions options_;
};

struct ConvTranspose2dLayerOptions {
  Sides stride = 1;
  Sides padding = 0;
  Sides output_padding = 0;
  Sides dilation = 1;
  bool bias = true;
};

template <class T = float>
class ConvTranspose2d : public detail::AffineLayer<T> {
 public:
  ConvTranspose2d(Index in, Index out, Sides kernel_size, Random& random,
                  const ConvTranspose2dLayerOptions& options = {})
      : detail::AffineLayer<T>("ConvTranspose2d", {kernel_size.height, kernel_size.width, in, out},
                               {2, 3, 0, 1}, options.bias, random),
        options_{.stride = options.stride,
                 .padding = options.padding,
                 .output_padding = options.output_padding,
                 .dilation = options.dilation} {}

 private:
  Tensor<T> apply(const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias,
                  const Fusion<T>& fusion) const override {
    return detail::finish("ConvTranspose2d", conv_transpose2d(x, weight, bias, options_), fusion);
  }

  ConvTranspose2dOptions options_;
};

}  // namespace posta

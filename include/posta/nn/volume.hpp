#pragma once

#include "posta/nn/fusing_layer.hpp"
#include "posta/ops/volume.hpp"

// Layers on volumes [batch, depth, height, width, channels].
namespace posta {

struct Conv3dLayerOptions {
  Sides3d stride = 1;
  Sides3d padding = 0;
  Sides3d dilation = 1;
  bool bias = true;
  Index groups = 1;
};

template <class T = float>
class Conv3d : public detail::AffineLayer<T> {
 public:
  Conv3d(Index in, Index out, Sides3d kernel_size, Random& random, const Conv3dLayerOptions& options = {})
      : detail::AffineLayer<T>("Conv3d",
                               {kernel_size.depth, kernel_size.height, kernel_size.width,
                                detail::channels_in_group("Conv3d", in, out, options.groups), out},
                               {4, 3, 0, 1, 2}, options.bias, random),
        options_{options.stride, options.padding, options.dilation, options.groups} {}

 private:
  Tensor<T> apply(const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias,
                  const Fusion<T>& fusion) const override {
    return conv3d(x, weight, bias, options_, fusion);
  }

  Conv3dOptions options_;
};

struct ConvTranspose3dLayerOptions {
  Sides3d stride = 1;
  Sides3d padding = 0;
  Sides3d output_padding = 0;
  Sides3d dilation = 1;
  bool bias = true;
};

template <class T = float>
class ConvTranspose3d : public detail::AffineLayer<T> {
 public:
  ConvTranspose3d(Index in, Index out, Sides3d kernel_size, Random& random,
                  const ConvTranspose3dLayerOptions& options = {})
      : detail::AffineLayer<T>("ConvTranspose3d",
                               {kernel_size.depth, kernel_size.height, kernel_size.width, in, out},
                               {3, 4, 0, 1, 2}, options.bias, random),
        options_{options.stride, options.padding, options.output_padding, options.dilation} {}

 private:
  Tensor<T> apply(const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias,
                  const Fusion<T>& fusion) const override {
    return detail::finish("ConvTranspose3d", conv_transpose3d(x, weight, bias, options_), fusion);
  }

  ConvTranspose3dOptions options_;
};

template <class T = float>
class MaxPool3d : public Layer<T> {
 public:
  explicit MaxPool3d(Sides3d kernel_size, const Pool3dOptions& options = {})
      : kernel_size_(kernel_size), options_(options) {}
  Tensor<T> forward(const Tensor<T>& x, const Context& /*context*/) const override {
    return max_pool3d(x, kernel_size_, options_);
  }

 private:
  Sides3d kernel_size_;
  Pool3dOptions options_;
};

template <class T = float>
class AvgPool3d : public Layer<T> {
 public:
  explicit AvgPool3d(Sides3d kernel_size, const Pool3dOptions& options = {})
      : kernel_size_(kernel_size), options_(options) {}
  Tensor<T> forward(const Tensor<T>& x, const Context& /*context*/) const override {
    return avg_pool3d(x, kernel_size_, options_);
  }

 private:
  Sides3d kernel_size_;
  Pool3dOptions options_;
};

}  // namespace posta

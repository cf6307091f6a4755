#pragma once

#include "posta/nn/module.hpp"
#include "posta/ops/resample.hpp"

// The ops that resize images, as layers for `Sequential`.
namespace posta {

template <class T = float>
class MaxPool2d : public Layer<T> {
 public:
  explicit MaxPool2d(Sides kernel_size, const PoolOptions& options = {})
      : kernel_size_(kernel_size), options_(options) {}
  Tensor<T> forward(const Tensor<T>& x, const Context& /*context*/) const override {
    return max_pool2d(x, kernel_size_, options_);
  }

 private:
  Sides kernel_size_;
  PoolOptions options_;
};

template <class T = float>
class AvgPool2d : public Layer<T> {
 public:
  explicit AvgPool2d(Sides kernel_size, const PoolOptions& options = {})
      : kernel_size_(kernel_size), options_(options) {}
  Tensor<T> forward(const Tensor<T>& x, const Context& /*context*/) const override {
    return avg_pool2d(x, kernel_size_, options_);
  }

 private:
  Sides kernel_size_;
  PoolOptions options_;
};

template <class T = float>
class Upsample : public Layer<T> {
 public:
  explicit Upsample(Index scale, Interpolation kind = Interpolation::nearest) : scale_(scale), kind_(kind) {}
  Tensor<T> forward(const Tensor<T>& x, const Context& /*context*/) const override {
    return upsample(x, scale_, kind_);
  }

 private:
  Index scale_;
  Interpolation kind_;
};

template <class T = float>
class PixelShuffle : public Layer<T> {
 public:
  explicit PixelShuffle(Index scale) : scale_(scale) {}
  Tensor<T> forward(const Tensor<T>& x, const Context& /*context*/) const override {
    return pixel_shuffle(x, scale_);
  }

 private:
  Index scale_;
};

}  // namespace posta

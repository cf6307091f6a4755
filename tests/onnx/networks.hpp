#pragma once

#include <functional>

#include "posta/posta.hpp"

// Users' own networks, which between them use every layer and op that can be exported.
namespace test {

using posta::Activation, posta::concat, posta::Index;
using Floats = posta::Tensor<float>;

/// Any function of the input that keeps its channels, and then a head.
class Wrapped : public posta::Network<> {
 public:
  Wrapped(std::function<Floats(const Floats&)> function, posta::NetworkSpec spec)
      : function_(std::move(function)),
        head_(add_module("head",
                         posta::GaussianHead(spec.input_shape[-1], spec.target_shape[-1], spec.random))) {}

  posta::Gaussian<float> forward(const Floats& x, const posta::Context& context) const override {
    return head_(function_(x), context);
  }

 private:
  std::function<Floats(const Floats&)> function_;
  const posta::GaussianHead<>& head_;
};

inline Floats every_function(const Floats& x) {
  const Floats a = sin(x) + cos(x) + tanh(x) + sigmoid(x) + softplus(x) + gelu(x) + silu(x) + elu(x, 0.5);
  const Floats b = leaky_relu(x, 0.2) + clamp(x, -0.5, 1) + log(1 + abs(x)) + sqrt(exp(-square(x)));
  const Floats c = where(x > 0.3, pow(2 + relu(x), 1.5), minimum(a, b)) + (x <= a) - maximum(a, b.clone());
  const Floats rounded = index_select(Floats({3}, {0.5, -1, 2}), 0, clamp(abs(x), 0, 2).to<Index>());
  return (c + rounded - mean(x, 1, true) + amax(b, 1, true) + softmax(a, 1)) / (1 + var(x, 1, true));
}

/// From series of any length to one row each.
class Sequences : public posta::Network<> {
 public:
  explicit Sequences(posta::NetworkSpec spec)
      : layers_(add_module(
            "layers",
            posta::Sequential{posta::Conv1d(2, 8, 3, spec.random, {.stride = 2, .groups = 2}),
                              posta::Gru(8, 3, spec.random, {.bidirectional = true}), posta::LayerNorm(6)})),
        memory_(add_module("memory", posta::Lstm(6, 4, spec.random, {.num_layers = 2, .bias = false}))),
        attention_(add_module("attention", posta::MultiheadAttention(4, 2, spec.random))),
        token_(add_parameter("token", Floats::normal({1, 1, 4}, spec.random))),
        head_(add_module("head", posta::GaussianHead(12, 1, spec.random))) {}

  posta::Gaussian<float> forward(const Floats& x, const posta::Context& context) const override {
    const Index rows = x.shape(0);
    posta::RecurrentState state;
    const Floats h = concat(
        {broadcast_to(token_, {rows, 1, 4}), pad(memory_(layers_(x, context), state), 1, 1, 0, 0.5)}, 1);
    const Floats mixed = attention_(h, h, h, {.key_padding_mask = sum(h, 2) > 1.9, .is_causal = true});
    const Floats last = reshape(slice(mixed, 1, -1, mixed.shape(1)), {rows, 4});
    return head_(concat({last, mean(mixed, 1), sum(state.c, 0)}, 1), context);
  }

 private:
  const posta::Sequential<>& layers_;
  const posta::Lstm<>& memory_;
  const posta::MultiheadAttention<>& attention_;
  const Floats& token_;
  const posta::GaussianHead<>& head_;
};

/// From images of any size to one row each.
class Classifier : public posta::Network<> {
 public:
  explicit Classifier(posta::NetworkSpec spec)
      : layers_(add_module(
            "layers",
            posta::Sequential{
                posta::Conv2d(2, 8, {3, 2}, spec.random,
                              {.stride = {2, 1}, .padding = {1, 0}, .dilation = {1, 2}}),
                Activation::elu, posta::BatchNorm(8), posta::MaxPool2d(3, {.stride = 2, .padding = 1}),
                posta::Conv2d(8, 8, 3, spec.random, {.padding = 1, .groups = 8}), posta::GroupNorm(2, 8),
                posta::ConvTranspose2d(8, 4, 3, spec.random,
                                       {.stride = 2, .padding = 1, .output_padding = {1, 0}}),
                posta::AvgPool2d(3, {.stride = 2, .padding = 1}), posta::Upsample(3), Activation::tanh,
                posta::Upsample(2, posta::Interpolation::bilinear), posta::PixelShuffle(2)})),
        head_(add_module("head", posta::GaussianHead(2, 1, spec.random))) {}

  posta::Gaussian<float> forward(const Floats& x, const posta::Context& context) const override {
    const Floats y = layers_(x, context);
    return head_(concat({mean(y, {1, 2}), amax(y, {1, 2})}, 1), context);
  }

 private:
  const posta::Sequential<>& layers_;
  const posta::GaussianHead<>& head_;
};

}  // namespace test

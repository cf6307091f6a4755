#pragma once

#include <posta/posta.hpp>

namespace test {

/// Images [4, 4, 2] to series [16, 2], through every kind of layer. A file of format version 1 holds its
/// weights, so it must not change.
class AllLayers : public posta::Network<> {
 public:
  explicit AllLayers(posta::Random random)
      : images_(add_module(
            "images",
            posta::Sequential{posta::Conv2d(2, 4, {3, 1}, random, {.padding = {1, 0}}), posta::BatchNorm(4),
                              posta::Activation::relu, posta::ChannelDropout(0.1), posta::MaxPool2d(2),
                              posta::ConvTranspose2d(4, 8, 2, random, {.stride = 2}), posta::GroupNorm(2, 8),
                              posta::AvgPool2d(4), posta::Upsample(2), posta::PixelShuffle(2)})),
        positions_(add_module("positions", posta::Embedding(16, 2, random))),
        series_(add_module(
            "series", posta::Sequential{posta::Conv1d(2, 5, 3, random, {.padding = 1}), posta::LayerNorm(5),
                                        posta::Dropout(0.1), posta::Linear(5, 3, random)})),
        head_(add_module("head", posta::GaussianHead(3, 2, random))) {}

  posta::Gaussian<float> forward(const posta::Tensor<float>& x,
                                 const posta::Context& context) const override {
    const posta::Tensor<posta::Index> places({16}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15});
    return head_(series_(reshape(images_(x, context), {-1, 16, 2}) + positions_(places), context));
  }

 private:
  const posta::Sequential<>& images_;
  const posta::Embedding<>& positions_;
  const posta::Sequential<>& series_;
  const posta::GaussianHead<>& head_;
};

}  // namespace test

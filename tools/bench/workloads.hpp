#pragma once

#include <functional>
#include <memory>
#include <posta/posta.hpp>
#include <vector>

// Each workload is built from public layers, as a user would. bench_torch.py has the same in PyTorch.

namespace bench {

using posta::Activation;
using posta::Index;
using Tensor = posta::Tensor<float>;

/// Forward, the annealed loss, backward and Adam, on one batch of random data.
using Step = std::function<void()>;

template <class Net>
Step training_step(Net built, const posta::Shape& input_shape, const posta::Shape& target_shape,
                   posta::Random& random) {
  const auto network = std::make_shared<Net>(std::move(built));
  return [network, adam = std::make_shared<posta::Adam<float>>(network->parameters()),
          context = std::make_shared<posta::Context>(posta::Mode::train),
          x = Tensor::normal(input_shape, random), y = Tensor::normal(target_shape, random)] {
    const auto [mean, sigma] = to_gaussian((*network)(x, *context));
    const Tensor loss = annealed_loss(mean, sigma, y, {.t2 = 1, .t3 = 1});
    adam->zero_grad();
    loss.backward();
    adam->step();
  };
}

inline Step mlp() {
  using posta::Linear;
  posta::Random random;
  posta::Sequential network(Linear(13, 64, random), Activation::relu, Linear(64, 64, random),
                            Activation::relu, Linear(64, 2, random));
  return training_step(std::move(network), {32, 13}, {32, 1}, random);
}

class ResidualConv1d : public posta::Layer<float> {
 public:
  ResidualConv1d(Index dilation, posta::Random& random)
      : conv_(add_module("conv",
                         posta::Conv1d(64, 64, 3, random, {.padding = dilation, .dilation = dilation}))) {}

  Tensor forward(const Tensor& x, const posta::Context& /*context*/) const override {
    return conv_(x, {.activation = Activation::relu, .residual = x});
  }

 private:
  const posta::Conv1d<float>& conv_;
};

inline Step cnn1d() {
  posta::Random random;
  posta::Sequential network(posta::Conv1d(3, 64, 5, random, {.padding = 2}));
  for (const Index dilation : {1, 2, 4, 8, 1, 2}) network.append(ResidualConv1d(dilation, random));
  network.append(posta::Conv1d(64, 6, 1, random));
  return training_step(std::move(network), {32, 128, 3}, {32, 128, 3}, random);
}

}  // namespace bench

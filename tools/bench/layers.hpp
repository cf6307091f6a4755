#pragma once

#include "workloads.hpp"

// Workloads that each time one kind of layer.
namespace bench {

template <class Recurrent>
Workload recurrent(const Sizes& sizes, Random& random) {
  const Index width = sizes.channels.value_or(64);
  const posta::Shape series{sizes.rows(32), sizes.side.value_or(64), 8};
  return {Sequential(Recurrent(8, width, random, {.num_layers = 2}), Linear(width, 16, random)),
          Tensor::normal(series, random), Tensor::normal(series, random)};
}

inline Workload attention(const Sizes& sizes, Random& random) {
  const Index width = 4 * sizes.channels.value_or(32);
  const posta::Shape series{sizes.rows(16), sizes.side.value_or(128), 8};
  return {Sequential(Linear(8, width, random), posta::MultiheadAttention(width, 4, random),
                     Linear(width, 16, random)),
          Tensor::normal(series, random), Tensor::normal(series, random)};
}

/// Two convolutions in which each group has so many channels.
template <Index InGroup>
Workload grouped(const Sizes& sizes, Random& random) {
  const Index width = InGroup * sizes.channels.value_or(64 / InGroup);
  const Index side = sizes.side.value_or(32);
  const posta::Shape images{sizes.rows(16), side, side, 3};
  const auto layer = [&] {
    return Conv2d(width, width, 3, random, {.padding = 1, .groups = width / InGroup});
  };
  Sequential network(Conv2d(3, width, 1, random));
  for (int block = 0; block < 2; ++block) {
    network.append(layer());
    network.append(Activation::relu);
  }
  network.append(Conv2d(width, 6, 1, random));
  return {std::move(network), Tensor::normal(images, random), Tensor::normal(images, random)};
}

inline Workload conv3d(const Sizes& sizes, Random& random) {
  using posta::Conv3d;
  const Index width = sizes.channels.value_or(16);
  const Index side = (sizes.side.value_or(32) + 1) / 2 * 2;
  const posta::Shape volumes{sizes.rows(2), side, side, side, 1};
  return {Sequential(Conv3d(1, width, 3, random, {.padding = 1}), Activation::relu,
                     Conv3d(width, width, 3, random, {.padding = 1}), Activation::relu,
                     posta::MaxPool3d<float>(2), Conv3d(width, width, 3, random, {.padding = 1}),
                     Activation::relu, posta::Upsample<float>(2), Conv3d(width, 2, 1, random)),
          Tensor::normal(volumes, random), Tensor::normal(volumes, random)};
}

inline constexpr std::array layer_recipes{
    Recipe{"gru", recurrent<posta::Gru<>>}, Recipe{"lstm", recurrent<posta::Lstm<>>},
    Recipe{"attention", attention},         Recipe{"grouped", grouped<8>},
    Recipe{"depthwise", grouped<1>},        Recipe{"conv3d", conv3d}};

}  // namespace bench

#pragma once

#include <posta/posta.hpp>
#include <string>
#include <utility>
#include <vector>

// The benchmark's networks, built from public layers as a user would. torch_workloads.py has their twins.

namespace bench {

using posta::Activation;
using posta::Context;
using posta::Index;
using posta::Random;
using Tensor = posta::Tensor<float>;
using Layer = posta::Layer<float>;
using Linear = posta::Linear<float>;
using Conv1d = posta::Conv1d<float>;
using Conv2d = posta::Conv2d<float>;
using Sequential = posta::Sequential<float>;

inline Conv2d conv3x3(Index in, Index out, Random& random) { return {in, out, 3, random, {.padding = 1}}; }

/// x + relu(conv(x))
class DilatedBlock : public Layer {
 public:
  DilatedBlock(Index channels, Index dilation, Random& random)
      : conv_(add_module(
            "conv", Conv1d(channels, channels, 3, random, {.padding = dilation, .dilation = dilation}))) {}

  Tensor forward(const Tensor& x, const Context& /*context*/) const override {
    return conv_(x, {.activation = Activation::relu, .residual = x});
  }

 private:
  const Conv1d& conv_;
};

/// x + conv(relu(conv(x)))
class ResidualBlock : public Layer {
 public:
  ResidualBlock(Index channels, Random& random)
      : first_(add_module("first", conv3x3(channels, channels, random))),
        second_(add_module("second", conv3x3(channels, channels, random))) {}

  Tensor forward(const Tensor& x, const Context& /*context*/) const override {
    return second_(first_(x, {.activation = Activation::relu}), {.residual = x});
  }

 private:
  const Conv2d& first_;
  const Conv2d& second_;
};

/// h + update(the sum over edges of send(h) * filter(edge))
class Interaction : public posta::Module<float> {
 public:
  Interaction(Index edge_features, Index width, Random& random)
      : filter_(add_module("filter", Sequential(Linear(edge_features, width, random), Activation::silu,
                                                Linear(width, width, random)))),
        send_(add_module("send", Linear(width, width, random))),
        hidden_(add_module("hidden", Linear(width, width, random))),
        update_(add_module("update", Linear(width, width, random))) {}

  Tensor operator()(const Tensor& h, const Tensor& edges, const posta::Graph& graph,
                    const Context& context) const {
    const Tensor received = propagate(send_(h), filter_(edges, context), graph);
    return update_(hidden_(received, {.activation = Activation::silu}), {.residual = h});
  }

 private:
  const Sequential& filter_;
  const Linear& send_;
  const Linear& hidden_;
  const Linear& update_;
};

/// From [molecules, edges, features] to two numbers a molecule. All molecules have one graph and elements.
class GraphNetwork : public Layer {
 public:
  static constexpr Index elements = 10;
  static constexpr Index edge_features = 32;

  /// `graph` and `kinds` are those of the largest batch.
  GraphNetwork(posta::Graph graph, posta::Tensor<Index> kinds, Index width, Random& random)
      : graph_(std::move(graph)),
        kinds_(std::move(kinds)),
        embedding_(add_module("embedding", posta::Embedding<float>(elements, width, random))),
        head_(add_module("head", Linear(width, 2, random))) {
    for (int i = 0; i < 3; ++i)
      layers_.push_back(&add_module(std::to_string(i), Interaction(edge_features, width, random)));
  }

  Tensor forward(const Tensor& x, const Context& context) const override {
    const Index molecules = x.shape(0);
    const auto first = [&](const posta::Tensor<Index>& all) {
      return slice(all, 0, 0, all.size() / graph_.segment_count * molecules);
    };
    const posta::Graph graph{first(graph_.sources), first(graph_.destinations), first(graph_.segments),
                             molecules};
    const Tensor edges = reshape(x, {-1, edge_features});
    Tensor h = embedding_(first(kinds_));
    for (const Interaction* layer : layers_) h = (*layer)(h, edges, graph, context);
    return segment_sum(head_(h), graph);
  }

 private:
  posta::Graph graph_;
  posta::Tensor<Index> kinds_;
  const posta::Embedding<float>& embedding_;
  const Linear& head_;
  std::vector<const Interaction*> layers_;
};

inline Sequential double_conv(Index in, Index out, Random& random) {
  Sequential level;
  for (const Index channels : {in, out}) {
    level.append(Conv2d(channels, out, 3, random, {.padding = 1, .bias = false}));
    level.append(posta::BatchNorm<float>(out));
    level.append(Activation::relu);
  }
  return level;
}

/// A level of a U-Net, around the `below` coarser ones. Each is twice as wide as the last.
class ULevel : public Layer {
 public:
  ULevel(Index in, Index width, int below, Random& random)
      : down_(add_module("down", double_conv(in, width, random))) {
    Sequential coarse(posta::MaxPool2d<float>(2));
    if (below > 1) {
      coarse.append(ULevel(width, 2 * width, below - 1, random));
    } else {
      coarse.append(double_conv(width, 2 * width, random));
    }
    coarse.append(posta::ConvTranspose2d<float>(2 * width, width, 2, random, {.stride = 2}));
    coarse_ = &add_module("coarse", std::move(coarse));
    up_ = &add_module("up", double_conv(2 * width, width, random));
  }

  Tensor forward(const Tensor& x, const Context& context) const override {
    const Tensor fine = down_(x, context);
    Tensor coarse = (*coarse_)(fine, context);
    for (const int axis : {1, 2}) {
      if (coarse.shape(axis) < fine.shape(axis))
        coarse = pad(coarse, axis, 0, 1);  // Pooling dropped an odd one.
    }
    return (*up_)(posta::concat({fine, coarse}, -1), context);
  }

 private:
  const Sequential& down_;
  const Sequential* coarse_;
  const Sequential* up_;
};

}  // namespace bench

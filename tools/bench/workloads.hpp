#pragma once

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "networks.hpp"

namespace bench {

/// What to change of a workload's own sizes, and where it will run.
struct Sizes {
  /// Of the first hidden layer.
  std::optional<Index> channels;
  /// A series' length, an image's side or a molecule's atoms.
  std::optional<Index> side;
  std::optional<Index> batch;
  posta::Device device = posta::Device::cpu;

  /// This rank's share of the batch.
  Index rows(Index usual) const {
    const auto& ranks = posta::detail::current_ranks();
    const Index all = batch.value_or(usual);
    if (all % ranks.size() != 0)
      posta::detail::fail(ranks.size(), " ranks cannot share a batch of ", all, " evenly; give --batch");
    return all / ranks.size();
  }
};

/// A network whose last axis has means and then raw scales, and one batch of random data for it.
struct Workload {
  Sequential network;
  Tensor inputs;
  Tensor targets;
};

inline Workload mlp(const Sizes& sizes, Random& random) {
  const Index width = sizes.channels.value_or(64);
  const Index batch = sizes.rows(32);
  return {Sequential(Linear(13, width, random), Activation::relu, Linear(width, width, random),
                     Activation::relu, Linear(width, 2, random)),
          Tensor::normal({batch, 13}, random), Tensor::normal({batch, 1}, random)};
}

inline Workload cnn1d(const Sizes& sizes, Random& random) {
  const Index width = sizes.channels.value_or(64);
  const posta::Shape series{sizes.rows(32), sizes.side.value_or(128), 3};
  Sequential network(Conv1d(3, width, 5, random, {.padding = 2}));
  for (const Index dilation : {1, 2, 4, 8, 1, 2}) network.append(DilatedBlock(width, dilation, random));
  network.append(Conv1d(width, 6, 1, random));
  return {std::move(network), Tensor::normal(series, random), Tensor::normal(series, random)};
}

/// An edge from each node to each other one.
inline posta::Graph complete_graph(Index nodes) {
  std::vector<Index> sources;
  std::vector<Index> destinations;
  for (Index pair = 0; pair < nodes * nodes; ++pair) {
    if (pair / nodes == pair % nodes) continue;
    sources.push_back(pair / nodes);
    destinations.push_back(pair % nodes);
  }
  const posta::Shape edges{std::ssize(sources)};
  return {.sources = {edges, sources},
          .destinations = {edges, destinations},
          .segments = posta::Tensor<Index>::zeros({nodes})};
}

inline Workload gnn(const Sizes& sizes, Random& random) {
  const Index batch = sizes.rows(32);
  const posta::Graph graph = batch_graphs(std::vector(batch, complete_graph(sizes.side.value_or(18))));
  const auto kinds = posta::Tensor<Index>::empty({graph.nodes()});
  for (Index i = 0; i < kinds.size(); ++i) kinds(i) = i % (kinds.size() / batch) % GraphNetwork::elements;
  return {Sequential(GraphNetwork(graph.to(sizes.device), kinds.to(sizes.device), sizes.channels.value_or(64),
                                  random)),
          Tensor::normal({batch, graph.edges() / batch, GraphNetwork::edge_features}, random),
          Tensor::normal({batch, 1}, random)};
}

inline Workload sr(const Sizes& sizes, Random& random) {
  const Index width = sizes.channels.value_or(64);
  const Index side = sizes.side.value_or(32);
  const Index batch = sizes.rows(16);
  Sequential network(conv3x3(3, width, random));
  for (int block = 0; block < 8; ++block) network.append(ResidualBlock(width, random));
  network.append(conv3x3(width, 96, random));
  network.append(posta::PixelShuffle<float>(4));
  return {std::move(network), Tensor::normal({batch, side, side, 3}, random),
          Tensor::normal({batch, 4 * side, 4 * side, 3}, random)};
}

inline Workload unet(const Sizes& sizes, Random& random) {
  const Index width = sizes.channels.value_or(16);
  const Index side = sizes.side.value_or(128);
  const posta::Shape images{sizes.rows(4), side, side, 1};
  return {Sequential(ULevel(1, width, 4, random), Conv2d(width, 2, 1, random)),
          Tensor::normal(images, random), Tensor::normal(images, random)};
}

struct Recipe {
  const char* name;
  Workload (*make)(const Sizes&, Random&);
};

inline constexpr std::array recipes{Recipe{"mlp", mlp}, Recipe{"cnn1d", cnn1d}, Recipe{"gnn", gnn},
                                    Recipe{"sr", sr}, Recipe{"unet", unet}};

/// A workload's network, as `fit` takes it.
class GaussianNetwork : public posta::Network<float> {
 public:
  explicit GaussianNetwork(Sequential layers) : layers_(add_module("layers", std::move(layers))) {}

  posta::Gaussian<float> forward(const Tensor& x, const Context& context) const override {
    return to_gaussian(layers_(x, context));
  }

  bool is_thread_safe() const override { return true; }

 private:
  const Sequential& layers_;
};

/// Predicts a workload's batch through a calibrated model, in the data's units.
class Predictor {
 public:
  Predictor(Workload workload, posta::Device device, bool novelty)
      : inputs_(workload.inputs),
        means_(workload.targets.size()),
        sigmas_(means_.size()),
        model_(calibrated(std::move(workload), {.epochs = 0, .device = device, .novelty = novelty})) {}

  void predict() { model_.predict_into(inputs_, means_, sigmas_); }

 private:
  static posta::Model<float> calibrated(Workload workload, posta::FitOptions options) {
    const posta::TensorDataset data(workload.inputs, workload.targets);
    options.batch_size = data.size();
    return fit(GaussianNetwork(std::move(workload.network)), data, data, options);
  }

  posta::Values inputs_;
  std::vector<double> means_;
  std::vector<double> sigmas_;
  posta::Model<float> model_;
};

/// Trains a workload's network on its batch.
class Runner {
 public:
  Runner(Workload workload, posta::Device device)
      : workload_(moved_to(device, std::move(workload))), adam_(workload_.network.parameters()) {}

  void step() { train_on(workload_.inputs, workload_.targets); }
  void replayed_step() { replay_({workload_.inputs, workload_.targets}); }

  /// A skipped step is faster than a real one, so its time would mislead.
  bool diverged() const { return adam_.skipped_steps() > 0; }

 private:
  static Workload moved_to(posta::Device device, Workload workload) {
    workload.network.to(device);
    return {std::move(workload.network), workload.inputs.to(device), workload.targets.to(device)};
  }

  /// Forward, the annealed loss, backward and Adam.
  Tensor train_on(const Tensor& inputs, const Tensor& targets) {
    const auto [mean, sigma] = to_gaussian(workload_.network(inputs, context_));
    Tensor loss = annealed_loss(mean, sigma, targets, {.t2 = 1, .t3 = 1});
    adam_.zero_grad();
    if (auto& ranks = posta::detail::current_ranks(); ranks.size() > 1) {
      std::vector<Tensor> leaves;
      for (const auto& parameter : workload_.network.parameters()) leaves.push_back(parameter.tensor);
      ranks.backward(loss / ranks.size(), leaves);
    } else {
      loss.backward();
    }
    adam_.step();
    return loss;
  }

  Workload workload_;
  posta::Adam<float> adam_;
  Context context_{posta::Mode::train};
  posta::Replay<float> replay_{
      [this](const std::vector<Tensor>& batch) { return train_on(batch[0], batch[1]); }};
};

}  // namespace bench

#pragma once

#include <memory>

#include "posta/nn/network.hpp"
#include "posta/nn/norm.hpp"
#include "posta/ops/reduce.hpp"

namespace posta::detail {

/// Gives a network's outputs and then each one's gradient in the inputs, as one row. To every method, and to
/// calibration, a gradient is so one more target.
template <class T>
class GradientNetwork final : public Network<T> {
 public:
  /// `spec` is the network's own.
  GradientNetwork(std::unique_ptr<Network<T>> network, NetworkSpec spec)
      : network_(this->add_module("network", std::move(network))),
        inputs_(spec.input_shape.size()),
        outputs_(spec.target_shape.size()),
        hidden_(this->add_module("gradient_sigma.hidden", Linear<T>(inputs_, width, spec.random))),
        scales_(this->add_module("gradient_sigma.head", Linear<T>(width, inputs_ * outputs_, spec.random))) {
    if (network_.template contains<BatchNorm<T>>())
      fail(
          "fit: with batch norm a row's gradient depends on the other rows; gradient targets need another "
          "norm");
  }

  Gaussian<T> forward(const Tensor<T>& x, const Context& context) const override {
    const Shape flat{x.shape(0), inputs_};
    if (x.size() != flat.size())
      fail<ShapeError>("a model of gradients takes ", inputs_, " inputs a row, as in training, and not ",
                       x.shape());
    const auto [means, sigma] = with_gradients(x, context);
    const Tensor<T> raw_scales = scales_(hidden_(reshape(x, flat), {.activation = Activation::silu}));
    return {concatenated<T>(means, 1),
            concat({sigma, with_positive_sigma<T>({}, raw_scales, sigma_floor).sigma}, 1)};
  }

  bool is_replayable() const override { return network_.is_replayable(); }
  bool is_thread_safe() const override { return network_.is_thread_safe(); }
  bool takes_noise(Index channel) const override { return network_.takes_noise(channel); }
  Tensor<T> novelty_features(const Tensor<T>& x) const override { return network_.novelty_features(x); }

 private:
  static constexpr Index width = 32;

  std::pair<Scratch<Tensor<T>>, Tensor<T>> with_gradients(const Tensor<T>& x, const Context& context) const {
    const RecordingScope record_gradients(!is_tracing());
    const SecondOrderGuard second_order_too;
    const Tensor<T> inputs = x.requires_grad() ? x : probe(x);
    const auto [mean, sigma] = network_(inputs, context);
    require_same_shape("the network's output", "mean", mean.shape(), "target", {x.shape(0), outputs_});
    Scratch<Tensor<T>> means(1 + outputs_, mean);
    // An exported graph gives only the values.
    if (is_tracing()) return {{mean, Tensor<T>::zeros({x.shape(0), inputs_ * outputs_})}, sigma};
    // Rows are independent, so one pass over their sum serves them all.
    for (Index output = 0; output < outputs_; ++output)
      means[1 + output] =
          reshape(gradients_of<T>(sum(slice(mean, 1, output, output + 1)), {&inputs, 1}).front(),
                  {x.shape(0), inputs_});
    return {std::move(means), sigma};
  }

  const Network<T>& network_;
  Index inputs_;
  Index outputs_;
  const Linear<T>& hidden_;
  const Linear<T>& scales_;
};

}  // namespace posta::detail

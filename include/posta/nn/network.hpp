#pragma once

#include <cmath>
#include <concepts>
#include <optional>
#include <utility>

#include "posta/nn/linear.hpp"
#include "posta/nn/units.hpp"
#include "posta/ops/arithmetic.hpp"
#include "posta/ops/shape.hpp"

namespace posta {

/// A mean and a standard deviation for each element of a target.
template <class T>
struct Gaussian {
  Tensor<T> mean;
  Tensor<T> sigma;
};

namespace detail {

inline constexpr double sigma_floor = 1e-3;

template <class T>
Gaussian<T> with_positive_sigma(Tensor<T> mean, const Tensor<T>& raw_scale, double floor) {
  return {std::move(mean), unary("softplus", math::Softplus{floor}, raw_scale)};
}

}  // namespace detail

/// Reads the last axis as the means and then as many raw scales. Sigma is softplus(raw scale) + `floor`,
/// which neither overflows nor lets the loss divide by zero.
template <class T>
Gaussian<T> to_gaussian(const Tensor<T>& outputs, double floor = detail::sigma_floor) {
  if (outputs.rank() < 1 || outputs.shape(-1) % 2 != 0) {
    detail::fail<ShapeError>("to_gaussian: the last axis of ", outputs.shape(),
                             " is not means and as many scales");
  }
  const Index channels = outputs.shape(-1) / 2;
  const int axis = outputs.rank() - 1;
  if (outputs.device() == Device::cpu) {
    return detail::with_positive_sigma(slice(outputs, axis, 0, channels),
                                       slice(outputs, axis, channels, 2 * channels), floor);
  }
  // The same, in one launch.
  const auto mean = Tensor<T>::empty(detail::with_extent(outputs.shape(), axis, channels), outputs.device());
  const Tensor<T> raw_scale = detail::empty_like(mean);
  const Tensor<T> sigma = detail::empty_like(mean);
  const detail::math::Softplus softplus{floor};
  detail::launch_on_gpu(std::tuple(detail::part_reader(outputs, axis, 0, mean),
                                   detail::part_reader(outputs, axis, channels, raw_scale),
                                   detail::map_kernel(sigma, softplus, raw_scale)));
  return {detail::record_slice(mean, outputs, axis, 0),
          detail::record_unary("softplus", softplus, detail::record_slice(raw_scale, outputs, axis, channels),
                               sigma)};
}

/// `head(features)`, for a network's last layer, whose last axis is means and then as many raw scales.
/// Calling it this way lets the method `Faithful` keep the scales' gradient out of the features.
template <class T, class Head>
Tensor<T> apply_head(const Head& head, const Tensor<T>& features, const Context& context) {
  Tensor<T> outputs = head(features);
  auto* apart = detail::ContextAccess::intervention<detail::SigmaApart>(context);
  if (apart == nullptr) return outputs;
  apart->honoured = true;
  const Index half = outputs.shape(-1) / 2;
  return concat({slice(outputs, -1, 0, half), slice(head(features.detach()), -1, half, outputs.shape(-1))},
                -1);
}

/// Features [..., in] to a Gaussian [..., out]. In a file it is PyTorch's `Linear(in, 2 * out)`.
template <class T = float>
class GaussianHead : public Module<T> {
 public:
  GaussianHead(Index in, Index out, Random& random) : GaussianHead(Linear<T>(in, 2 * out, random)) {}

  /// Takes over from a layer that was trained to give the means alone. Sigma starts at 1 everywhere.
  static GaussianHead with_mean(const Linear<T>& mean) {
    const NoGradGuard no_grad;
    const Index out = mean.weight().shape(1);
    const Tensor<T> bias =
        mean.bias().defined() ? mean.bias() : Tensor<T>::zeros({out}, mean.weight().device());
    const double raw_scale_of_one = std::log(std::expm1(1 - detail::sigma_floor));
    return {pad(mean.weight(), 1, 0, out), pad(bias, 0, 0, out, raw_scale_of_one)};
  }

  Gaussian<T> operator()(const Tensor<T>& features, const Context& context = {}) const {
    const Tensor<T> outputs =
        apply_head([&](const Tensor<T>& x) { return linear(x, weight_, bias_); }, features, context);
    const bool is_one_row = outputs.size() == bias_.size();
    if (!is_one_row || outputs.requires_grad()) return to_gaussian(outputs);
    // One row's halves need no copy, which a simulation that asks a row at a time would notice.
    const Shape half = detail::with_extent(outputs.shape(), -1, outputs.size() / 2);
    return detail::with_positive_sigma(detail::view(outputs, half), detail::view(outputs, half, half.size()),
                                       detail::sigma_floor);
  }

 private:
  explicit GaussianHead(const Linear<T>& initial) : GaussianHead(initial.weight(), initial.bias()) {}
  GaussianHead(const Tensor<T>& weight, const Tensor<T>& bias)
      : weight_(this->add_parameter("weight", weight, {1, 0})), bias_(this->add_parameter("bias", bias)) {}

  const Tensor<T>& weight_;
  const Tensor<T>& bias_;
};

/// How far across an image a network looks, in the input's pixels.
struct Locality {
  /// No output depends on a pixel further away than this.
  Index reach = 0;
  /// Shifting the input by a multiple of this shifts the output alike.
  Index stride = 1;
};

/// What `fit` trains: a module from a batch of inputs to a Gaussian of its targets' shape.
template <class T = float>
class Network : public Module<T> {
 public:
  virtual Gaussian<T> forward(const Tensor<T>& x, const Context& context) const = 0;

  Gaussian<T> operator()(const Tensor<T>& x, const Context& context) const { return forward(x, context); }

  /// A convolutional network states this so that large images can be predicted in tiles.
  virtual std::optional<Locality> locality() const { return std::nullopt; }

  /// Whether `forward` queues the same work for all inputs of one shape, so that `fit` may replay it on a
  /// GPU.
  virtual bool is_replayable() const { return false; }

  /// Whether `forward` keeps no state, not even a thread's own, so that a model may share out the rows of one
  /// prediction among threads.
  virtual bool is_thread_safe() const { return false; }

  /// True for a network that plans its work from its inputs' values. The inputs then stay on the CPU wherever
  /// the weights are, since reading them back would wait for the GPU.
  virtual bool takes_inputs_on_cpu() const { return false; }

  /// Whether calibration and the method `Ttda` may add noise to a channel. Override this if some channels are
  /// categories, which must get no noise.
  virtual bool takes_noise(Index /*channel*/) const { return true; }

  /// [rows, features] in which to measure how far a row is from the training data. Override this if like
  /// inputs need not be near each other, as a molecule's turned copies are not. Left undefined, the inputs
  /// serve.
  virtual Tensor<T> novelty_features(const Tensor<T>& /*x*/) const { return {}; }
};

/// Any layer, followed by a head.
template <class T = float>
class TrunkAndHead : public Network<T> {
 public:
  template <std::derived_from<Layer<T>> Trunk>
  TrunkAndHead(Trunk trunk, GaussianHead<T> head)
      : trunk_(this->add_module("trunk", std::move(trunk))),
        head_(this->add_module("head", std::move(head))) {}

  Gaussian<T> forward(const Tensor<T>& x, const Context& context) const override {
    return head_(trunk_(x, context), context);
  }

 private:
  const Layer<T>& trunk_;
  const GaussianHead<T>& head_;
};

/// What `fit` tells an architecture that is to build a network.
struct NetworkSpec {
  /// The shapes of one sample, channels last. A single number has shape [1].
  Shape input_shape{};
  Shape target_shape{};
  /// For the initial weights.
  Random random = Random();
  /// For networks that build in some physics.
  Units input_units{};
  Units target_units{};
};

}  // namespace posta

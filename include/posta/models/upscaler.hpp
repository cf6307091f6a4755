#pragma once

#include <string>
#include <vector>

#include "posta/core/settings.hpp"
#include "posta/nn/conv2d.hpp"
#include "posta/nn/dropout.hpp"
#include "posta/nn/network.hpp"
#include "posta/ops/indexing.hpp"
#include "posta/ops/resample.hpp"

namespace posta {
namespace detail {
template <class T>
class UpscalerNetwork;
}  // namespace detail

/// A residual network for super-resolution, from images [height, width, channels] to ones a whole number of
/// times as large. It works at the input's resolution, and predicts what bicubic interpolation misses.
struct Upscaler {
  Index channels = 64;
  /// Each block is x + conv(relu(conv(x))).
  Index blocks = 8;
  /// Drops whole channels, inside each block.
  double dropout = 0;
  /// Each block's output h is multiplied by sigmoid(conv(h)), with a 1×1 convolution.
  bool attention = false;
  /// A prediction is the average over the image's four flips. Training is unchanged, and should flip its
  /// patches both ways.
  bool self_ensemble = false;

  template <class T = float>
  [[gnu::noinline]] detail::UpscalerNetwork<T> build(NetworkSpec spec) const {
    const Shape& input = spec.input_shape;
    const Shape& target = spec.target_shape;
    const bool are_images = input.rank() == 3 && target.rank() == 3 && input[0] > 0;
    const Index scale = are_images ? target[0] / input[0] : 0;
    if (scale < 1 || target != Shape{input[0] * scale, input[1] * scale, input[2]}) {
      detail::fail<ShapeError>("Upscaler: a sample's target ", target, " must be its input ", input,
                               " with both sides multiplied by a whole number");
    }
    detail::require_within("Upscaler", "blocks", static_cast<double>(blocks), 0, 1000);
    return {*this, scale, spec};
  }
};

namespace detail {

template <class T>
class UpscalerNetwork : public Network<T> {
 public:
  UpscalerNetwork(const Upscaler& options, Index scale, NetworkSpec& spec)
      : scale_(scale),
        self_ensemble_(options.self_ensemble),
        input_units_(spec.input_units),
        target_units_(spec.target_units),
        dropout_(options.dropout),
        stem_(add_conv("stem", spec.input_shape[-1], options.channels, spec.random)),
        head_(add_conv("head", options.channels, 2 * spec.target_shape[-1] * scale * scale, spec.random)) {
    // A small head lets training start from the bicubic image.
    for (const auto& parameter : head_.parameters())
      parameter.tensor.copy_from(parameter.tensor.detach() * 0.1);
    const Index width = options.channels;
    for (Index block = 0; block < options.blocks; ++block) {
      blocks_.push_back({&add_conv(text("blocks.", block, ".first"), width, width, spec.random),
                         &add_conv(text("blocks.", block, ".second"), width, width, spec.random),
                         options.attention ? &add_gate(block, width, spec.random) : nullptr});
    }
  }

  Gaussian<T> forward(const Tensor<T>& x, const Context& context) const override {
    const auto enlarge = [&](const Tensor<T>& images) { return outputs(images, context); };
    const auto both_ways = [&](const Tensor<T>& images) { return mirror_averaged(images, 2, enlarge); };
    const bool averages = self_ensemble_ && context.mode() == Mode::predict;
    const auto [correction, sigma] = to_gaussian(averages ? mirror_averaged(x, 1, both_ways) : enlarge(x));
    const Tensor<T> smooth =
        upsample(target_units_.standardize(input_units_.restore(x)), scale_, Interpolation::bicubic);
    return {smooth + correction, sigma};
  }

  std::optional<Locality> locality() const override {
    return Locality{.reach = (2 * std::ssize(blocks_)) + 2};
  }

  bool is_replayable() const override { return true; }
  bool is_thread_safe() const override { return true; }

 private:
  struct Block {
    const Conv2d<T>* first;
    const Conv2d<T>* second;
    const Conv2d<T>* gate;
  };

  /// The corrections and raw scales of the large image.
  Tensor<T> outputs(const Tensor<T>& x, const Context& context) const {
    Tensor<T> features = stem_(x);
    for (const auto& [first, second, gate] : blocks_) {
      const Tensor<T> hidden = (*first)(features, {.activation = Activation::relu});
      features = (*second)(dropout_(hidden, context), {.residual = features});
      if (gate != nullptr) features = features * (*gate)(features, {.activation = Activation::sigmoid});
    }
    return pixel_shuffle(apply_head(head_, features, context), scale_);
  }

  const Conv2d<T>& add_conv(const std::string& name, Index in, Index out, Random& random) {
    return this->add_module(name, Conv2d<T>(in, out, 3, random, {.padding = 1}));
  }

  /// It starts nearly open, so that the input reaches the last block.
  const Conv2d<T>& add_gate(Index block, Index width, Random& random) {
    const auto& gate = this->add_module(text("blocks.", block, ".gate"), Conv2d<T>(width, width, 1, random));
    gate.bias().fill(2);
    return gate;
  }

  Index scale_;
  bool self_ensemble_;
  Units input_units_;
  Units target_units_;
  ChannelDropout<T> dropout_;
  const Conv2d<T>& stem_;
  const Conv2d<T>& head_;
  std::vector<Block> blocks_;
};

template <>
struct Fields<Upscaler> {
  static constexpr const char* name = "upscaler";
  static void each(auto& self, const auto& visit) {
    visit("channels", self.channels);
    visit("blocks", self.blocks);
    visit("dropout", self.dropout);
    visit("attention", self.attention, IfAbsent{false});
    visit("self_ensemble", self.self_ensemble, IfAbsent{false});
  }
};

}  // namespace detail
}  // namespace posta

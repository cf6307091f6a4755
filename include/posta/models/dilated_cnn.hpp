#pragma once

#include <vector>

#include "posta/core/settings.hpp"
#include "posta/nn/conv.hpp"
#include "posta/nn/dropout.hpp"
#include "posta/nn/network.hpp"

namespace posta {
namespace detail {
template <class T>
class DilatedNetwork;
}  // namespace detail

/// A 1D residual network from series [length, in] to series [length, out], of any length.
struct DilatedCnn {
  Index channels = 32;
  /// One layer x + activation(conv(x)) for each dilation.
  std::vector<Index> dilations{1, 2, 4, 8, 16};
  /// Odd.
  Index kernel_size = 3;
  Activation activation = Activation::silu;
  double dropout = 0;
  /// Adds the input to the mean, so that a denoiser has only the noise to learn.
  bool add_input = false;

  template <class T = float>
  [[gnu::noinline]] detail::DilatedNetwork<T> build(NetworkSpec spec) const {
    const Shape& input = spec.input_shape;
    const Shape& target = spec.target_shape;
    if (input.rank() != 2 || target.rank() != 2 || input[0] != target[0] || (add_input && input != target)) {
      detail::fail<ShapeError>("DilatedCnn: a sample's input ", input, " and target ", target,
                               " must be [length, channels], of one length",
                               add_input ? " and, with add_input, one shape" : "");
    }
    if (kernel_size % 2 == 0) detail::fail("DilatedCnn: kernel_size must be odd, not ", kernel_size);
    return {*this, input[1], target[1], spec.random};
  }
};

namespace detail {

template <class T>
class DilatedNetwork : public Network<T> {
 public:
  DilatedNetwork(const DilatedCnn& options, Index in, Index out, Random& random)
      : options_(options),
        dropout_(options.dropout),
        stem_(add_conv("stem", in, 1, random)),
        head_(this->add_module("head", GaussianHead<T>(options.channels, out, random))) {
    for (const Index dilation : options.dilations) {
      blocks_.push_back(&add_conv(text("blocks.", blocks_.size()), options.channels, dilation, random));
    }
  }

  Gaussian<T> forward(const Tensor<T>& x, const Context& context) const override {
    Tensor<T> features = stem_(x);
    for (const Conv1d<T>* block : blocks_) {
      features =
          (*block)(dropout_(features, context), {.activation = options_.activation, .residual = features});
    }
    const auto [mean, sigma] = head_(features, context);
    return {options_.add_input ? x + mean : mean, sigma};
  }

  bool is_replayable() const override { return true; }
  bool is_thread_safe() const override { return true; }

 private:
  const Conv1d<T>& add_conv(const std::string& name, Index in, Index dilation, Random& random) {
    const Conv1dLayerOptions same_length{.padding = dilation * (options_.kernel_size / 2),
                                         .dilation = dilation};
    return this->add_module(name,
                            Conv1d<T>(in, options_.channels, options_.kernel_size, random, same_length));
  }

  DilatedCnn options_;
  Dropout<T> dropout_;
  const Conv1d<T>& stem_;
  const GaussianHead<T>& head_;
  std::vector<const Conv1d<T>*> blocks_;
};

template <>
struct Fields<DilatedCnn> {
  static constexpr const char* name = "dilated_cnn";

  static void each(auto& self, const auto& visit) {
    visit("channels", self.channels);
    visit("dilations", self.dilations);
    visit("kernel_size", self.kernel_size);
    visit("activation", self.activation);
    visit("dropout", self.dropout);
    visit("add_input", self.add_input);
  }
};

}  // namespace detail
}  // namespace posta

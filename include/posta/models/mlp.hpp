#pragma once

#include <vector>

#include "posta/core/settings.hpp"
#include "posta/nn/dropout.hpp"
#include "posta/nn/network.hpp"
#include "posta/nn/sequential.hpp"

namespace posta {
namespace detail {

/// Treats each sample's inputs and targets as flat vectors.
template <class T>
class FlatNetwork : public TrunkAndHead<T> {
 public:
  FlatNetwork(Sequential<T> trunk, GaussianHead<T> head, const NetworkSpec& spec)
      : TrunkAndHead<T>(std::move(trunk), std::move(head)),
        input_shape_(spec.input_shape),
        target_shape_(spec.target_shape) {}

  Gaussian<T> forward(const Tensor<T>& x, const Context& context) const override {
    const Shape rows{x.shape(0)};
    require_same_shape("Mlp", "a sample", axes_of(x.shape(), 1), "the network's input", input_shape_);
    if (input_shape_.rank() == 1 && target_shape_.rank() == 1) return TrunkAndHead<T>::forward(x, context);
    const auto [mean, sigma] =
        TrunkAndHead<T>::forward(reshape(x, rows + Shape{input_shape_.size()}), context);
    return {reshape(mean, rows + target_shape_), reshape(sigma, rows + target_shape_)};
  }

  bool is_replayable() const override { return true; }
  bool is_thread_safe() const override { return true; }

  Tensor<T> novelty_features(const Tensor<T>& x) const override {
    return input_shape_.rank() == 1 ? Tensor<T>() : reshape(x, {x.shape(0), input_shape_.size()});
  }

 private:
  Shape input_shape_;
  Shape target_shape_;
};

}  // namespace detail

/// A multilayer perceptron, for tables. Each hidden layer is linear, activation, dropout.
struct Mlp {
  std::vector<Index> hidden{64, 64};
  Activation activation = Activation::gelu;
  double dropout = 0;

  template <class T = float>
  [[gnu::noinline]] detail::FlatNetwork<T> build(NetworkSpec spec) const {
    Sequential<T> trunk;
    Index width = spec.input_shape.size();
    for (const Index next : hidden) {
      trunk.append(Linear<T>(width, next, spec.random));
      trunk.append(activation);
      trunk.append(Dropout<T>(dropout));
      width = next;
    }
    return {std::move(trunk), GaussianHead<T>(width, spec.target_shape.size(), spec.random), spec};
  }
};

template <>
struct detail::Fields<Mlp> {
  static constexpr const char* name = "mlp";

  static void each(auto& self, const auto& visit) {
    visit("hidden", self.hidden);
    visit("activation", self.activation);
    visit("dropout", self.dropout);
  }
};

}  // namespace posta

#pragma once

#include <concepts>
#include <string>
#include <utility>
#include <vector>

#include "posta/nn/module.hpp"

namespace posta {

/// Layers and activations, one after another. An activation is fused into the layer before it where that
/// layer can. Items are named by position, activations included, as in PyTorch.
template <class T = float>
class Sequential : public Layer<T> {
 public:
  Sequential() = default;

  template <class... Items>
    requires((std::same_as<Items, Activation> || std::derived_from<Items, Layer<T>>) && ...)
  explicit Sequential(Items... items) {
    (append(std::move(items)), ...);
  }

  template <std::derived_from<Layer<T>> Child>
  Child& append(Child layer) {
    Child& added = this->add_module(std::to_string(items_++), std::move(layer));
    steps_.push_back({.layer = &added});
    return added;
  }

  void append(Activation activation) {
    ++items_;
    if (steps_.empty() || steps_.back().activation != Activation::none) steps_.emplace_back();
    steps_.back().activation = activation;
  }

  Tensor<T> forward(const Tensor<T>& x, const Context& context) const override {
    Tensor<T> y;
    const Tensor<T>* input = &x;
    for (auto step = steps_.begin(); step != steps_.end(); ++step, input = &y) {
      const auto& [layer, activation] = *step;
      if (layer == nullptr) {
        y = activate(*input, activation);
      } else if (Tensor<T> both = folded(step, *input, context); both.defined()) {
        y = std::move(both);
        ++step;
      } else {
        y = layer->forward_activated(*input, context, activation);
      }
    }
    if (steps_.empty()) return x;
    return y;
  }

 private:
  struct Step {
    const Layer<T>* layer = nullptr;
    Activation activation = Activation::none;
  };

  Tensor<T> folded(typename std::vector<Step>::const_iterator step, const Tensor<T>& x,
                   const Context& context) const {
    const auto next = step + 1;
    if (step->activation != Activation::none || next == steps_.end() || next->layer == nullptr) return {};
    return next->layer->forward_folded(*step->layer, x, context, next->activation);
  }

  std::vector<Step> steps_;
  int items_ = 0;
};

}  // namespace posta

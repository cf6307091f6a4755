#pragma once

#include <utility>
#include <vector>

#include "posta/optim/optimizer.hpp"

namespace posta {

struct SgdOptions {
  double lr = 1e-3;
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;
  /// The gradients are scaled down to this joint norm; 0 turns that off.
  double max_grad_norm = 0;
};

template <class T>
class Sgd : public Optimizer<T> {
 public:
  explicit Sgd(std::vector<NamedTensor<T>> parameters, const SgdOptions& options = {})
      : Optimizer<T>(std::move(parameters), {"momentum_buffer"}, options.lr, options.max_grad_norm),
        rule_{.momentum = options.momentum,
              .weight_decay = options.weight_decay,
              .nesterov = options.nesterov} {
    detail::require_within("Sgd", "momentum", options.momentum, 0, 1);
    detail::require_within("Sgd", "weight_decay", options.weight_decay, 0);
  }

 private:
  void end_step(std::span<const detail::Trained<T>> parameters) override { this->apply(rule_, parameters); }

  detail::math::SgdRule rule_;
};

}  // namespace posta

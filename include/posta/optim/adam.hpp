#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "posta/optim/optimizer.hpp"

namespace posta {

struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  /// By default 0 for `Adam` and 0.01 for `AdamW`, as in PyTorch.
  std::optional<double> weight_decay{};
  /// The gradients are scaled down to this joint norm; 0 turns that off.
  double max_grad_norm = 0;
};

/// Weight decay is added to the gradient.
template <class T>
class Adam : public Optimizer<T> {
 public:
  explicit Adam(std::vector<NamedTensor<T>> parameters, const AdamOptions& options = {})
      : Adam(std::move(parameters), options, false) {}

 private:
  template <class>
  friend class AdamW;

  Adam(std::vector<NamedTensor<T>> parameters, const AdamOptions& options, bool decoupled)
      : Optimizer<T>(std::move(parameters), {"exp_avg", "exp_avg_sq"}, options.lr, options.max_grad_norm),
        rule_{.beta1 = options.beta1,
              .beta2 = options.beta2,
              .eps = options.eps,
              .coupled_decay = decoupled ? 0 : options.weight_decay.value_or(0),
              .decoupled_decay = decoupled ? options.weight_decay.value_or(0.01) : 0} {
    detail::require_within("Adam", "beta1", options.beta1, 0, 1);
    detail::require_within("Adam", "beta2", options.beta2, 0, 1);
    detail::require_within("Adam", "eps", options.eps, 0);
    detail::require_within("Adam", "weight_decay", options.weight_decay.value_or(0), 0);
  }

  void end_step(std::span<const detail::Trained<T>> parameters) override { this->apply(rule_, parameters); }

  detail::math::AdamRule rule_;
};

/// Adam whose weight decay shrinks the weights directly.
template <class T>
class AdamW : public Adam<T> {
 public:
  explicit AdamW(std::vector<NamedTensor<T>> parameters, const AdamOptions& options = {})
      : Adam<T>(std::move(parameters), options, true) {}
};

}  // namespace posta

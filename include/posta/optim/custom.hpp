#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "posta/ops/arithmetic.hpp"
#include "posta/optim/optimizer.hpp"

namespace posta {

/// A parameter that has a gradient in this step. Neither tensor has history. They are const because `=` would
/// only change the handle: write with `copy_from`.
template <class T = float>
struct ParameterGradient {
  /// Among the optimiser's `parameters()`.
  std::size_t index;
  const Tensor<T> weight;
  /// Already clipped.
  const Tensor<T> gradient;
};

/// Derive from this for an optimiser of your own. It clips gradients, skips bad steps and saves its state as
/// the built-in ones do.
template <class T = float>
class CustomOptimizer : public Optimizer<T> {
 public:
  bool is_replayable() const override { return false; }

 protected:
  explicit CustomOptimizer(std::vector<NamedTensor<T>> parameters, double lr = 1e-3, double max_grad_norm = 0)
      : Optimizer<T>(std::move(parameters), {}, lr, max_grad_norm) {}

  const std::vector<NamedTensor<T>>& parameters() const { return this->parameters_; }

  /// Zeros on the parameters' device, which checkpoints keep. Call it from the constructor.
  Tensor<T> add_state(const std::string& name, const Shape& shape) {
    if (has_stepped_)
      detail::fail("add_state: a checkpoint could not restore '", name, "'; add it in the constructor");
    if (name == "scalars" || std::ranges::count(this->state_, name, &NamedTensor<T>::name) > 0)
      detail::fail("add_state: the name '", name, "' is taken");
    this->state_.push_back({name, Tensor<T>::zeros(shape, this->scalars_.device())});
    return this->state_.back().tensor;
  }

  /// Writes the new weights and state in place, with `copy_from`. `lr` is a scalar. Nothing is recorded.
  virtual void update(const std::vector<ParameterGradient<T>>& gradients, const Tensor<T>& lr) = 0;

 private:
  void end_step(std::span<const detail::Trained<T>> /*parameters*/) final {
    const NoGradGuard no_grad;
    has_stepped_ = true;
    update_unless_skipped();
    for (const auto& state : this->state_) {
      if (detail::TensorAccess::is_sole_owner(state.tensor))
        detail::fail("optimiser: '", state.name,
                     "' was replaced or dropped, so a checkpoint would miss it; keep what add_state returns, "
                     "and write to it with copy_from, not =");
    }
  }

  void update_unless_skipped() {
    // 0 if the step is to be skipped.
    const Tensor<T> clip_factor = read(detail::StepScalars::clip_factor);
    if (clip_factor.device() == Device::cpu) {
      if (clip_factor.item() != 0) update(clipped(clip_factor), read(detail::StepScalars::lr));
      return;
    }
    // A replayed step cannot ask the GPU whether to go on, so a bad step is taken and then undone.
    std::vector<std::pair<Tensor<T>, Tensor<T>>> saved;
    for (const auto* group : {&this->parameters_, &this->state_}) {
      for (const auto& named : *group) saved.emplace_back(named.tensor, named.tensor.clone());
    }
    update(clipped(clip_factor), read(detail::StepScalars::lr));
    for (const auto& [tensor, before] : saved) tensor.copy_from(where(clip_factor, tensor, before));
  }

  Tensor<T> read(int scalar) const { return this->scalar(scalar).template to<T>().clone(); }

  std::vector<ParameterGradient<T>> clipped(const Tensor<T>& factor) const {
    std::vector<ParameterGradient<T>> found;
    for (std::size_t index = 0; index < parameters().size(); ++index) {
      const Tensor<T>& weight = parameters()[index].tensor;
      if (weight.grad().defined()) found.push_back({index, weight.detach(), weight.grad() * factor});
    }
    return found;
  }

  bool has_stepped_ = false;
};

}  // namespace posta

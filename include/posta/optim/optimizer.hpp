#pragma once

#include <array>
#include <cmath>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "posta/kernels/update.hpp"
#include "posta/nn/module.hpp"
#include "posta/tensor/ranks.hpp"
#include "posta/tensor/replay.hpp"

namespace posta {
namespace detail {

template <class T>
Tensor<double> new_step_scalars(const std::vector<NamedTensor<T>>& parameters) {
  return Tensor<double>::zeros({StepScalars::count},
                               parameters.empty() ? Device::cpu : parameters.front().tensor.device());
}

/// The parameters that have a gradient. `moments` holds the same number for each parameter, in order.
template <class T>
Scratch<Trained<T>> with_gradients(const std::vector<NamedTensor<T>>& parameters,
                                   std::type_identity_t<std::span<const NamedTensor<T>>> moments,
                                   const Tensor<double>& scalars) {
  Scratch<Trained<T>> found;
  found.reserve(parameters.size());
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    require_unmoved("optimiser", parameters[i]);
    const Tensor<T> gradient = parameters[i].tensor.grad();
    if (!gradient.defined()) continue;
    common_device("optimiser", scalars, parameters[i].tensor, gradient);
    found.push_back({parameters[i].tensor.data(), gradient.data(), gradient.size()});
    const std::size_t count = moments.size() / parameters.size();
    for (std::size_t moment = 0; moment < count; ++moment)
      found.back().moments.at(moment) = moments[(i * count) + moment].tensor.data();
  }
  return found;
}

/// Leaves the gradients' joint norm and clip factor in `scalars`.
template <class T>
void begin_step(const Scratch<Trained<T>>& parameters, const Tensor<double>& scalars, double max_norm) {
  launch(scalars.device(), AddSquares<T>{parameters, scalars.data() + StepScalars::squared_norm},
         ForEach<BeginStep>{1, {scalars.data(), max_norm}});
}

struct OptimizerAccess;
template <class T>
class MatrixOptimizer;

}  // namespace detail

/// Scales the gradients so that their joint norm is at most `max_norm`, and returns the norm before. If that
/// is not finite they are left alone. An optimiser's `max_grad_norm` does the same without the extra pass.
template <class T>
double clip_grad_norm(const std::vector<NamedTensor<T>>& parameters, double max_norm) {
  if (!(max_norm > 0)) detail::fail("clip_grad_norm: max_norm must be positive, not ", max_norm);
  const Tensor<double> scalars = detail::new_step_scalars(parameters);
  detail::begin_step(detail::with_gradients(parameters, {}, scalars), scalars, max_norm);
  const Tensor<double> result = scalars.to(Device::cpu);
  const double factor = result(detail::StepScalars::clip_factor);
  for (const auto& parameter : parameters) {
    const Tensor<T> gradient = parameter.tensor.grad();
    if (!gradient.defined() || factor == 0 || factor == 1) continue;
    detail::map_into(gradient, detail::math::Multiply{}, gradient, detail::constant_like(gradient, factor));
  }
  return result(detail::StepScalars::norm);
}

/// What every optimiser shares; derive your own from `CustomOptimizer`. A step whose gradients are not all
/// finite changes nothing, and is counted.
template <class T>
class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer() = default;

  /// Updates each parameter that has a gradient.
  void step() {
    const auto trained =
        detail::with_gradients(parameters_, std::span(state_).first(moment_count_), scalars_);
    detail::begin_step(trained, scalars_, max_grad_norm_);
    end_step(trained);
    detail::outside_recording([this] { between_steps(); });
  }

  void zero_grad() {
    for (const auto& parameter : parameters_) parameter.tensor.zero_grad();
  }

  void set_lr(double lr) {
    detail::require_within("optimiser", "lr", lr, 0);
    scalar(detail::StepScalars::lr).fill(lr);
  }

  double lr() const { return scalar(detail::StepScalars::lr).item(); }
  Index skipped_steps() const {
    return static_cast<Index>(scalar(detail::StepScalars::skipped_steps).item());
  }

  /// Whether each step queues the same work, with no C++ number that changes, so that `fit` may replay it on
  /// a GPU.
  virtual bool is_replayable() const { return true; }

 protected:
  /// Runs after each step, also after a replayed one, and is never recorded: it may branch, and read tensors.
  virtual void between_steps() {}

 private:
  friend class detail::MatrixOptimizer<T>;
  template <class>
  friend class CustomOptimizer;
  template <class>
  friend class Adam;
  template <class>
  friend class Sgd;
  friend struct detail::OptimizerAccess;

  Optimizer(std::vector<NamedTensor<T>> parameters, std::initializer_list<const char*> moment_names,
            double lr, double max_grad_norm)
      : parameters_(std::move(parameters)),
        moment_count_(parameters_.size() * moment_names.size()),
        scalars_(detail::new_step_scalars(parameters_)),
        max_grad_norm_(max_grad_norm) {
    if (parameters_.empty()) detail::fail("optimiser: there are no parameters to train");
    detail::require_within("optimiser", "max_grad_norm", max_grad_norm, 0);
    set_lr(lr);
    detail::advise_on_build(scalars_.device());
    for (const auto& [name, tensor, file_axes] : parameters_) {
      if (!tensor.requires_grad()) detail::fail("optimiser: '", name, "' does not require a gradient");
      for (const char* moment : moment_names) {
        state_.push_back({name + '.' + moment, Tensor<T>::zeros(tensor.shape(), tensor.device()), file_axes});
      }
    }
  }

  template <class Rule>
  void apply(const Rule& rule, std::span<const detail::Trained<T>> parameters) {
    detail::launch(scalars_.device(), detail::Update<T, Rule>{rule, scalars_.data(), parameters});
  }

  virtual void end_step(std::span<const detail::Trained<T>> parameters) = 0;

  Tensor<double> scalar(int position) const { return detail::view(scalars_, {}, position); }

  std::vector<NamedTensor<T>> parameters_;
  /// The moments of a built-in rule, and then whatever `add_state` made.
  std::vector<NamedTensor<T>> state_;
  std::size_t moment_count_;
  Tensor<double> scalars_;
  double max_grad_norm_;
  /// The ranks that step together, if there are several.
  detail::Ranks* team_ = nullptr;
};

namespace detail {

/// What checkpoints and `fit` need of an optimiser.
struct OptimizerAccess {
  static const auto& state(const auto& optimizer) { return optimizer.state_; }
  static double& max_grad_norm(auto& optimizer) { return optimizer.max_grad_norm_; }
  static const Tensor<double>& scalars(const auto& optimizer) { return optimizer.scalars_; }
  static Ranks*& team(auto& optimizer) { return optimizer.team_; }

  /// Gives every rank the state that `root` has.
  template <class T>
  static void follow(const Optimizer<T>& optimizer, Ranks& ranks, int root) {
    for (const auto& state : optimizer.state_) copy_from_rank(ranks, root, state.tensor);
    copy_from_rank(ranks, root, optimizer.scalars_);
  }
};

}  // namespace detail
}  // namespace posta

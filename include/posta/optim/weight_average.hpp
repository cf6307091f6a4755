#pragma once

#include <utility>
#include <vector>

#include "posta/kernels/precondition.hpp"
#include "posta/nn/module.hpp"

namespace posta {
namespace detail {
struct AverageAccess;
}  // namespace detail

struct WeightAverageOptions {
  /// What an update keeps of the average, once there have been many.
  double decay = 0.999;
};

/// An exponential moving average of weights, whichever optimiser moves them. Give it a module's
/// `state_dict()`, so that batch norm's statistics are averaged too.
template <class T>
class WeightAverage {
 public:
  explicit WeightAverage(std::vector<NamedTensor<T>> weights, const WeightAverageOptions& options = {})
      : weights_(std::move(weights)), averages_(weights_), decay_(options.decay) {
    if (weights_.empty()) detail::fail("WeightAverage: there are no weights to average");
    detail::require_within("WeightAverage", "decay", decay_, 0, 1);
    for (auto& average : averages_) average.tensor = average.tensor.clone();
    updates_ = Tensor<double>::zeros({}, weights_.front().tensor.device());
  }

  WeightAverage(const WeightAverage&) = delete;
  WeightAverage& operator=(const WeightAverage&) = delete;

  /// Call this after each step of the optimiser. It can be replayed.
  void update() {
    if (is_swapped_)
      detail::fail("WeightAverage: the module holds the average; swap back before training on");
    const auto share = Tensor<T>::empty({}, updates_.device());
    detail::launch_each(share.device(), 1, detail::CountAverage<T>{updates_.data(), decay_, share.data()});
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      detail::require_unmoved("WeightAverage", weights_[i]);
      const Tensor<T>& average = averages_[i].tensor;
      detail::map_into(average, detail::math::Lerp{}, average, weights_[i].tensor, share);
    }
  }

  /// Puts the average into the module, to predict or save with. A second call puts its own weights back.
  void swap() {
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      detail::require_unmoved("WeightAverage", weights_[i]);
      const Tensor<T> held = weights_[i].tensor.clone();
      weights_[i].tensor.copy_from(averages_[i].tensor);
      averages_[i].tensor.copy_from(held);
    }
    is_swapped_ = !is_swapped_;
  }

 private:
  friend struct detail::AverageAccess;

  std::vector<NamedTensor<T>> weights_;
  /// While swapped, the module's own weights.
  std::vector<NamedTensor<T>> averages_;
  double decay_;
  Tensor<double> updates_;
  bool is_swapped_ = false;
};

namespace detail {

/// What `fit` and files need of an average.
struct AverageAccess {
  static const auto& tensors(const auto& average) { return average.averages_; }
  static const Tensor<double>& updates(const auto& average) { return average.updates_; }
  static auto& is_swapped(auto& average) { return average.is_swapped_; }

  static void catch_up(const auto& average) {
    for (std::size_t i = 0; i < average.weights_.size(); ++i)
      average.averages_[i].tensor.copy_from(average.weights_[i].tensor);
  }
};

}  // namespace detail
}  // namespace posta

#pragma once

#include <algorithm>
#include <cmath>

#include "posta/methods/shape_head.hpp"

namespace posta {

/// Collaborating networks (Zhou et al., 2021), for one number a sample: g learns the distribution function at
/// the thresholds that f proposes, and f learns to invert g. Predictions are g's.
/// Here both are heads on one network, which only g trains. They take one step each at one rate, without the
/// authors' moment matching.
struct CollaboratingNetworks {
  /// The share of the steps in which g's thresholds are instead spread over the targets' whole range.
  double pretraining = 0.5;
  /// How many levels each step draws for each row.
  Index levels_per_step = 16;
};

namespace detail {

template <>
struct Fields<CollaboratingNetworks> {
  static constexpr const char* name = "collaborating";

  static void each(auto& self, const auto& visit) {
    visit("pretraining", self.pretraining);
    visit("levels_per_step", self.levels_per_step);
  }
};

/// The quantiles [rows, 199] of distribution functions given on a grid, after pinning their ends to 0 and 1.
/// Where one falls, it is taken as flat.
template <class T>
Tensor<T> invert_distributions(const Tensor<T>& grid, const Tensor<T>& shares) {
  const Index points = grid.size();
  auto quantiles = Tensor<T>::empty({shares.shape(0), quantile_count});
  Scratch<double> below(points);
  for (Index row = 0; row < shares.shape(0); ++row) {
    for (Index i = 1; i < points - 1; ++i)
      below[i] = std::max<double>(below[i - 1], shares.data()[(row * points) + i]);
    below.back() = 1;
    for (Index k = 0, i = 1; k < quantile_count; ++k) {
      while (below[i] < quantile_level(k)) ++i;
      const double part = (quantile_level(k) - below[i - 1]) / (below[i] - below[i - 1]);
      quantiles.data()[(row * quantile_count) + k] =
          std::lerp(grid.data()[i - 1], grid.data()[i], static_cast<T>(part));
    }
  }
  return quantiles;
}

/// In the whole batch, to which a borrowed row belongs too.
template <class T>
Tensor<T> largest(const Tensor<T>& values, const Share& share) {
  if (share.ranks == nullptr) return amax(values);
  const auto of_ranks = Tensor<T>::zeros({share.ranks->size()}, values.device());
  view(of_ranks, {}, share.ranks->rank()).copy_from(amax(values));
  share.ranks->sum(of_ranks);
  return amax(of_ranks);
}

template <class T>
class CollaboratingLearner final : public NetworkLearner<T> {
 public:
  CollaboratingLearner(const CollaboratingNetworks& method, std::unique_ptr<Network<T>> network,
                       const NetworkSpec& spec)
      : NetworkLearner<T>(std::move(network)),
        method_(method),
        g_(this->state().add_module("g",
                                    ShapeHead<T>(Placement<T>::feature_count(spec), spec.random.fork(0)))),
        f_(this->state().add_module(
            "f", ShapeHead<T>(Placement<T>::feature_count(spec), spec.random.fork(0).fork(0)))) {
    require_single_target("collaborating", spec);
    require_within("collaborating", "pretraining", method.pretraining, 0, 1);
    require_within("collaborating", "levels_per_step", static_cast<double>(method.levels_per_step), 1, 1e4);
  }

  bool is_differentiable() const override { return false; }

  void start(const FitOptions& options, const Budget& budget) override {
    NetworkLearner<T>::start(options, budget);
    pretraining_ = Tensor<T>::zeros({}, options.device);
  }

  void schedule(Index step, Epoch& epoch) override {
    NetworkLearner<T>::schedule(step, epoch);
    pretraining_.fill(
        static_cast<double>(step) < method_.pretraining * static_cast<double>(this->budget().steps) ? 1 : 0);
  }

  Estimate<T> predict(const Tensor<T>& inputs, Effort /*effort*/) const override {
    const Placement<T> rows(this->network()(inputs, Context()), inputs);
    // In scales from the location: 0.04 apart there, and out to 14.
    const auto grid = Tensor<T>::empty({1, 161});
    for (Index i = 0; i < grid.size(); ++i)
      grid.data()[i] = static_cast<T>(std::sinh(static_cast<double>(i - 80) / 24));
    const Tensor<T> shares = sigmoid(logit_below(rows.features, grid.to(this->device())));
    return estimate_from(
        rows.location + (rows.scale * invert_distributions(grid, shares.to(Device::cpu)).to(this->device())));
  }

 private:
  Tensor<T> logit_below(const Tensor<T>& features, const Tensor<T>& offsets, bool frozen = false) const {
    return logistic_over_normal * g_(features, offsets, frozen);
  }

  Tensor<T> loss(const ReadyBatch<T>& batch, Context& context) const override {
    const Tensor<T>& targets = batch.targets;
    const Placement<T> rows(this->fitted_to(batch, context), batch.inputs);
    const Tensor<T> logits =
        draw(Distribution::logistic, {targets.shape(0), method_.levels_per_step}, targets, context);
    const Tensor<T> levels = sigmoid(logits);
    const Tensor<T> features = rows.features.detach();
    const Tensor<T> proposed = f_(features, logits / logistic_over_normal);
    const Tensor<T> f_loss = square(levels - sigmoid(logit_below(features, proposed, true)));

    const Tensor<T> lowest = -largest(-targets, batch.share) - 2;
    const Tensor<T> thresholds =
        where(pretraining_, lowest + (levels * (largest(targets, batch.share) + 2 - lowest)),
              rows.location + (rows.scale * proposed))
            .detach();
    const Tensor<T> logit = logit_below(rows.features, (thresholds - rows.location) / rows.scale);
    const Tensor<T> g_loss = softplus(where(targets < thresholds, -logit, logit));
    return mean_over(batch, mean(g_loss + f_loss, 1, true));
  }

  CollaboratingNetworks method_;
  const ShapeHead<T>& g_;
  const ShapeHead<T>& f_;
  Tensor<T> pretraining_;
};

template <>
struct LearnerOf<CollaboratingNetworks> : MadeAs<CollaboratingLearner> {};

}  // namespace detail
}  // namespace posta

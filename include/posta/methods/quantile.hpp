#pragma once

#include <cmath>

#include "posta/methods/shape_head.hpp"

namespace posta {

/// Calibrated quantile regression (Chung et al., 2021), for one number a sample: a function of the level
/// learns to have that share of each batch below it.
/// The loss is the authors' single-level form, and the function a `ShapeHead` on the network.
struct QuantileRegression {
  /// The weight of the intervals' width in the loss, from 0 to 1.
  double sharpness_weight = 0;
  /// How many levels each step draws.
  Index levels_per_step = 30;
};

namespace detail {

template <>
struct Fields<QuantileRegression> {
  static constexpr const char* name = "quantile";

  static void each(auto& self, const auto& visit) {
    visit("sharpness_weight", self.sharpness_weight);
    visit("levels_per_step", self.levels_per_step);
  }
};

template <class T>
class QuantileLearner final : public NetworkLearner<T> {
 public:
  QuantileLearner(const QuantileRegression& method, std::unique_ptr<Network<T>> network,
                  const NetworkSpec& spec)
      : NetworkLearner<T>(std::move(network)),
        method_(method),
        head_(this->state().add_module(
            "quantile", ShapeHead<T>(Placement<T>::feature_count(spec), spec.random.fork(0)))) {
    require_single_target("quantile", spec);
    require_within("quantile", "sharpness_weight", method.sharpness_weight, 0, 1);
    require_within("quantile", "levels_per_step", static_cast<double>(method.levels_per_step), 1, 1e4);
  }

  Estimate<T> predict(const Tensor<T>& inputs, Effort /*effort*/) const override {
    const auto logits = Tensor<T>::empty({1, quantile_count});
    for (Index k = 0; k < quantile_count; ++k)
      logits.data()[k] = static_cast<T>(std::log(quantile_level(k) / (1 - quantile_level(k))));
    return estimate_from(
        quantiles_at(logits.to(this->device()), {this->network()(inputs, Context()), inputs}));
  }

 private:
  Tensor<T> quantiles_at(const Tensor<T>& logits, const Placement<T>& rows) const {
    return rows.location + (rows.scale * head_(rows.features, logits / logistic_over_normal));
  }

  Tensor<T> loss(const ReadyBatch<T>& batch, Context& context) const override {
    const Placement<T> rows(this->fitted_to(batch, context), batch.inputs);
    const Tensor<T> logits =
        draw_once(Distribution::logistic, {1, method_.levels_per_step}, batch.targets, context);
    const Tensor<T> levels = sigmoid(logits);
    const Tensor<T> quantiles = quantiles_at(logits, rows);
    const auto over_rows = [shares = mean_weights(batch.targets, batch.mask)](const Tensor<T>& x) {
      return sum(x * shares, 0, true);
    };

    // Where too few targets are below a quantile, those above it draw it up, and the other way round.
    // The mean is over those rows only: over all, as in the authors' other form, a small batch pulls the
    // tails in.
    const Tensor<T> below = batch.mean_of_all(over_rows(batch.targets <= quantiles));
    const Tensor<T> too_low = below < levels;
    const Tensor<T> excess = batch.targets - quantiles;
    Tensor<T> losses = abs(below - levels) * over_rows(relu(where(too_low, excess, -excess))) /
                       where(too_low, 1 - below, below);
    if (method_.sharpness_weight > 0) {
      const Tensor<T> mirrored = quantiles_at(-logits, rows);
      const Tensor<T> upper = where(logits > 0, quantiles, mirrored);
      const Tensor<T> lower = where(logits > 0, mirrored, quantiles);
      const Tensor<T> too_wide =
          batch.mean_of_all(over_rows((lower <= batch.targets) * (batch.targets <= upper))) >
          abs((2 * levels) - 1);
      losses = ((1 - method_.sharpness_weight) * losses) +
               (method_.sharpness_weight * too_wide * over_rows(relu(upper - lower)));
    }
    return mean(losses);
  }

  QuantileRegression method_;
  const ShapeHead<T>& head_;
};

template <>
struct LearnerOf<QuantileRegression> : MadeAs<QuantileLearner> {};

}  // namespace detail
}  // namespace posta

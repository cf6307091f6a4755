#pragma once

#include "posta/methods/nll.hpp"
#include "posta/methods/point_learner.hpp"

namespace posta {

/// A deep ensemble (Lakshminarayanan et al., 2017): networks from different initial weights, each trained by
/// the NLL. `FitOptions::members` says how many.
/// Unlike the authors', they share the order of the batches.
struct DeepEnsemble {
  /// Trains them by squared error instead, so that sigma is their spread alone.
  bool deterministic = false;
};

namespace detail {

template <>
struct Fields<DeepEnsemble> {
  static constexpr const char* name = "ensemble";
  static constexpr Index usual_members = 5;

  static void each(auto& self, const auto& visit) { visit("deterministic", self.deterministic); }
};

template <class T>
class MeanOnlyLearner final : public PointLearner<T> {
 public:
  explicit MeanOnlyLearner(std::unique_ptr<Network<T>> network)
      : PointLearner<T>("ensemble", std::move(network), 0, 0) {}

  std::vector<Tensor<T>> open_noise_levels() const override { return {}; }

  Estimate<T> predict(const Tensor<T>& inputs, Effort /*effort*/) const override {
    return this->with_noise(this->network()(inputs, Context()).mean, this->noise());
  }

 private:
  Tensor<T> loss(const ReadyBatch<T>& batch, Context& context) const override {
    return this->half_squared_error(batch, context);
  }
};

template <>
struct LearnerOf<DeepEnsemble> {
  template <class T>
  static std::unique_ptr<Learner<T>> make(const DeepEnsemble& method, const NetworkFactory<T>& factory,
                                          const NetworkSpec& spec) {
    if (method.deterministic) return std::make_unique<MeanOnlyLearner<T>>(factory(spec));
    return LearnerOf<Nll>::make(Nll{}, factory, spec);
  }
};

}  // namespace detail
}  // namespace posta

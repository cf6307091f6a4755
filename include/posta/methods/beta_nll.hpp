#pragma once

#include "posta/methods/custom.hpp"

namespace posta {

/// The NLL with each target weighted by its variance to the power `beta` (Seitzer et al., 2022), so that a
/// large sigma no longer mutes a target's pull on the mean.
struct BetaNll {
  /// 0 is the NLL, and with 1 the mean learns as under the squared error.
  double beta = 0.5;
};

namespace detail {

template <>
struct Fields<BetaNll> {
  static constexpr const char* name = "beta-nll";

  static void each(auto& self, const auto& visit) { visit("beta", self.beta); }
};

template <>
struct LearnerOf<BetaNll> {
  template <class T>
  static std::unique_ptr<Learner<T>> make(const BetaNll& method, const NetworkFactory<T>& factory,
                                          const NetworkSpec& spec) {
    require_within("beta-nll", "beta", method.beta, 0);
    const auto loss = [beta = method.beta](const Gaussian<T>& output, const Tensor<T>& targets) {
      return exp(2 * beta * log(output.sigma.detach())) * gaussian_nll(output.mean - targets, output.sigma);
    };
    return custom_learner(factory(spec), LossMethod<T>(loss, true));
  }
};

}  // namespace detail
}  // namespace posta

#pragma once

#include <array>
#include <cmath>
#include <cstddef>

#include "posta/core/shape.hpp"
#include "posta/kernels/scalar_math.hpp"

namespace posta::detail {

/// Positions in an optimiser's array of scalars. It lives on the device, so that a step reads nothing back
/// and can be replayed.
struct StepScalars {
  static constexpr int lr = 0;
  static constexpr int steps = 1;
  static constexpr int skipped_steps = 2;
  static constexpr int squared_norm = 3;
  static constexpr int norm = 4;
  /// What every gradient is multiplied by; 0 when they are not finite and the step is skipped.
  static constexpr int clip_factor = 5;
  static constexpr int count = 6;
};

/// Adds the squares of `input` to `*total`.
template <class T>
struct AddSquares {
  const T* input;
  Index size;
  double* total;
};

/// Turns the gradients' summed squares into this step's clip factor, and counts the step.
struct BeginStep {
  double* scalars;
  double max_norm;

  POSTA_HOST_DEVICE void operator()(Index /*only*/) const {
    const double norm = std::sqrt(scalars[StepScalars::squared_norm]);
    const bool finite = std::isfinite(norm);
    const double factor = max_norm > 0 ? std::fmin(1.0, max_norm / (norm + 1e-6)) : 1.0;
    scalars[StepScalars::squared_norm] = 0;
    scalars[StepScalars::norm] = norm;
    scalars[StepScalars::clip_factor] = finite ? factor : 0;
    scalars[finite ? StepScalars::steps : StepScalars::skipped_steps] += 1;
  }
};

/// Updates a parameter and its moments in one pass, unless the step is skipped.
/// `rule.at(scalars)` gives the function of one element.
template <class T, class Rule>
struct Update {
  Rule rule;
  const double* scalars;
  T* weight;
  const T* gradient;
  std::array<T*, Rule::moment_count> moments;
  Index size;
};

namespace math {

struct AdamRule {
  static constexpr std::size_t moment_count = 2;
  double beta1;
  double beta2;
  double eps;
  double coupled_decay;
  double decoupled_decay;

  POSTA_HOST_DEVICE auto at(const double* scalars) const {
    const double lr = scalars[StepScalars::lr];
    const double step_size = lr / (1 - std::pow(beta1, scalars[StepScalars::steps]));
    const double correction = 1 / std::sqrt(1 - std::pow(beta2, scalars[StepScalars::steps]));
    return [*this, lr, step_size, correction]<class V>(V& weight, V gradient, std::array<V, 2>& moments) {
      auto& [average, square] = moments;
      gradient = gradient + (V(coupled_decay) * weight);
      average = (V(beta1) * average) + (V(1 - beta1) * gradient);
      square = (V(beta2) * square) + (V(1 - beta2) * gradient * gradient);
      const V change = V(step_size) * average / ((sqrt(square) * V(correction)) + V(eps));
      weight = (V(1 - (lr * decoupled_decay)) * weight) - change;
    };
  }
};

struct SgdRule {
  static constexpr std::size_t moment_count = 1;
  double momentum;
  double weight_decay;
  bool nesterov;

  POSTA_HOST_DEVICE auto at(const double* scalars) const {
    return [*this, lr = scalars[StepScalars::lr]]<class V>(V& weight, V gradient, std::array<V, 1>& moments) {
      auto& [velocity] = moments;
      gradient = gradient + (V(weight_decay) * weight);
      velocity = (V(momentum) * velocity) + gradient;
      weight = weight - (V(lr) * (nesterov ? gradient + (V(momentum) * velocity) : velocity));
    };
  }
};

}  // namespace math

/// Sums a run's losses and notes the first step that was not finite, for the host to read when it likes.
template <class T>
struct WatchStep {
  static constexpr int steps = 0;
  static constexpr int loss_sum = 1;
  static constexpr int first_bad_step = 2;
  static constexpr int count = 3;

  const T* loss;
  const double* gradient_norm;
  double* record;

  POSTA_HOST_DEVICE void operator()(Index /*only*/) const {
    record[steps] += 1;
    record[loss_sum] += *loss;
    const bool finite = std::isfinite(*loss) && std::isfinite(*gradient_norm);
    if (!finite && record[first_bad_step] == 0) record[first_bad_step] = record[steps];
  }
};

}  // namespace posta::detail

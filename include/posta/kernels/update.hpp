#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <span>

#include "posta/core/shape.hpp"
#include "posta/kernels/scalar_math.hpp"

namespace posta::detail {

/// Positions in an optimiser's array of scalars. The array lives on the device, so that a step reads nothing
/// back and can be replayed.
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

/// A parameter that has a gradient, with as many moments as its optimiser keeps.
template <class T>
struct Trained {
  T* weight;
  const T* gradient;
  Index size;
  std::array<T*, 2> moments{};
};

/// Writes the sum of the gradients' squares to `*total`. The list itself is in the host's memory.
template <class T>
struct AddSquares {
  std::span<const Trained<T>> parameters;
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

    scalars[StepScalars::norm] = norm;
    scalars[StepScalars::clip_factor] = finite ? factor : 0;
    scalars[finite ? StepScalars::steps : StepScalars::skipped_steps] += 1;
  }
};

/// Updates the parameters and their moments in one pass, unless the step is skipped.
/// `rule.factors(scalars)` is worked out once, and passed to `rule` with each element.
template <class T, class Rule>
struct Update {
  Rule rule;
  const double* scalars;
  std::span<const Trained<T>> parameters;
};

namespace math {

struct AdamRule {
  static constexpr std::size_t moment_count = 2;
  double beta1;
  double beta2;
  double eps;
  double coupled_decay;
  double decoupled_decay;

  struct Factors {
    double step_size;
    double correction;
    double kept;
  };

  POSTA_HOST_DEVICE Factors factors(const double* scalars) const {
    return factors(scalars[StepScalars::lr], scalars[StepScalars::steps]);
  }

  POSTA_HOST_DEVICE Factors factors(double lr, double steps) const {
    return {lr / (1 - std::pow(beta1, steps)), 1 / std::sqrt(1 - std::pow(beta2, steps)),
            1 - (lr * decoupled_decay)};
  }

  template <class V>
  POSTA_HOST_DEVICE void operator()(const Factors& now, V& weight, V gradient,
                                    std::array<V, 2>& moments) const {
    V& average = moments[0];
    V& square = moments[1];
    gradient = gradient + (V(coupled_decay) * weight);
    average = (V(beta1) * average) + (V(1 - beta1) * gradient);
    square = (V(beta2) * square) + (V(1 - beta2) * gradient * gradient);
    const V change = V(now.step_size) * average / ((sqrt(square) * V(now.correction)) + V(eps));
    weight = (V(now.kept) * weight) - change;
  }
};

struct SgdRule {
  static constexpr std::size_t moment_count = 1;
  double momentum;
  double weight_decay;
  bool nesterov;

  struct Factors {
    double lr;
  };

  POSTA_HOST_DEVICE static Factors factors(const double* scalars) { return {scalars[StepScalars::lr]}; }

  template <class V>
  POSTA_HOST_DEVICE void operator()(const Factors& now, V& weight, V gradient,
                                    std::array<V, 1>& moments) const {
    V& velocity = moments[0];
    gradient = gradient + (V(weight_decay) * weight);
    velocity = (V(momentum) * velocity) + gradient;
    weight = weight - (V(now.lr) * (nesterov ? gradient + (V(momentum) * velocity) : velocity));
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

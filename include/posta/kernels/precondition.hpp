#pragma once

#include <cmath>

#include "posta/kernels/binary.hpp"
#include "posta/kernels/update.hpp"

// What SOAP, Muon and the weight average do to single elements. Their products are plain `Gemm`s.

namespace posta::detail {

/// An optimiser's scalars in the network's precision, for maps to read. All are 0 in a skipped step.
template <class T>
struct ReadStep {
  static constexpr int clip_factor = 0;
  static constexpr int lr = 1;
  /// What the step adds to a running mean that keeps `decay` of itself.
  static constexpr int share = 2;
  static constexpr int count = 3;

  const double* scalars;
  double decay;
  T* factors;

  POSTA_HOST_DEVICE void operator()(Index /*only*/) const {
    const bool taken = scalars[StepScalars::clip_factor] != 0;
    factors[clip_factor] = static_cast<T>(scalars[StepScalars::clip_factor]);
    factors[lr] = static_cast<T>(taken ? scalars[StepScalars::lr] : 0);
    factors[share] = static_cast<T>(taken ? 1 - decay : 0);
  }
};

/// Counts an update of a weight average, and gives the new weights' share of it.
template <class T>
struct CountAverage {
  double* updates;
  double decay;
  T* share;

  POSTA_HOST_DEVICE void operator()(Index /*only*/) const {
    // Early on it spans a tenth of the updates so far, and so soon forgets the first weights.
    *share = static_cast<T>(1 - std::fmin(decay, *updates / (*updates + 10)));
    *updates += 1;
  }
};

namespace math {

/// A product that is 0 where the factor is, even for NaN.
struct ScaleOrDrop {
  template <class V>
  POSTA_HOST_DEVICE V operator()(V x, V factor) const {
    return Where{}(factor, x * factor, V(0));
  }
};

/// Exact where the two are equal, so that averaging leaves a frozen weight or an infinite mask alone.
struct Lerp {
  template <class V>
  POSTA_HOST_DEVICE V operator()(V from, V to, V share) const {
    return select(from == to, from, from + (share * (to - from)));
  }
};

struct WeightedSum {
  double of_first;
  double of_second;

  template <class V>
  POSTA_HOST_DEVICE V operator()(V first, V second) const {
    return (V(of_first) * first) + (V(of_second) * second);
  }
};

struct DivideByRoot {
  template <class V>
  POSTA_HOST_DEVICE V operator()(V x, V square) const {
    return x / sqrt(square + V(1e-30));
  }
};

struct Descend {
  double weight_decay;

  template <class V>
  POSTA_HOST_DEVICE V operator()(V weight, V direction, V lr) const {
    return weight - (lr * (direction + (V(weight_decay) * weight)));
  }
};

/// Replaces a clipped gradient, which stands in the weight's place, by Adam's direction.
struct AdamDirectionRule {
  static constexpr std::size_t moment_count = 2;
  using Factors = AdamRule::Factors;
  AdamRule adam;

  POSTA_HOST_DEVICE Factors factors(const double* scalars) const {
    return adam.factors(-1, scalars[StepScalars::steps]);
  }

  template <class V>
  POSTA_HOST_DEVICE void operator()(const Factors& now, V& value, V /*clipped_again*/,
                                    std::array<V, 2>& moments) const {
    const V gradient = value;
    value = V(0);
    adam(now, value, gradient, moments);
  }
};

}  // namespace math
}  // namespace posta::detail

#pragma once

#include "posta/kernels/unary.hpp"

// How a table's network sees a number.
namespace posta::detail::math {

/// Ramps are low, so that the bins learn more slowly than the inputs themselves.
struct Ramp {
  static constexpr double height = 0.3;

  template <class V>
  POSTA_HOST_DEVICE V operator()(V x, V middle, V slope) const {
    return Clamp{-height / 2, height / 2}((x - middle) * slope);
  }
};

/// Keeps small values, and never passes ±`limit`.
struct SoftClip {
  double limit;

  template <class V>
  POSTA_HOST_DEVICE V operator()(V x) const {
    return x / sqrt(V(1) + (x * x * V(1 / (limit * limit))));
  }
};

}  // namespace posta::detail::math

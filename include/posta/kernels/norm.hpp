#pragma once

#include "posta/kernels/scalar_math.hpp"

// The elementwise parts of a normalisation.

namespace posta::detail::math {

struct SquaredDeviation {
  template <class V>
  POSTA_HOST_DEVICE V operator()(V x, V mean) const {
    return (x - mean) * (x - mean);
  }
};

struct Standardize {
  template <class V>
  POSTA_HOST_DEVICE V operator()(V x, V mean, V inverse_sigma) const {
    return (x - mean) * inverse_sigma;
  }
};

/// The gradient less its parts along the two directions that standardising removes.
struct StandardizeGradient {
  template <class V>
  POSTA_HOST_DEVICE V operator()(V gradient, V z, V mean_gradient, V mean_product, V inverse_sigma) const {
    return (gradient - mean_gradient - (z * mean_product)) * inverse_sigma;
  }
};

}  // namespace posta::detail::math

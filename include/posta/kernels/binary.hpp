#pragma once

#include <limits>

#include "posta/kernels/scalar_math.hpp"

// Functions of several elements. Those with an `identity` can also reduce an axis.

namespace posta::detail::math {

// clang-format off
struct Add {
  static constexpr double identity = 0;
  template <class V> POSTA_HOST_DEVICE V operator()(V a, V b) const { return a + b; }
};

struct Maximum {
  static constexpr double identity = -std::numeric_limits<double>::infinity();
  template <class V> POSTA_HOST_DEVICE V operator()(V a, V b) const {
    return select(is_nan(a), a, select(a > b, a, b));
  }
};

struct Subtract { template <class V> POSTA_HOST_DEVICE V operator()(V a, V b) const { return a - b; } };
struct Multiply { template <class V> POSTA_HOST_DEVICE V operator()(V a, V b) const { return a * b; } };
struct Divide   { template <class V> POSTA_HOST_DEVICE V operator()(V a, V b) const { return a / b; } };
struct Power    { template <class V> POSTA_HOST_DEVICE V operator()(V a, V b) const { return pow(a, b); } };

struct Less        { template <class V> POSTA_HOST_DEVICE V operator()(V a, V b) const { return indicator<V>(a < b); } };
struct LessOrEqual { template <class V> POSTA_HOST_DEVICE V operator()(V a, V b) const { return indicator<V>(a <= b); } };
struct Equal       { template <class V> POSTA_HOST_DEVICE V operator()(V a, V b) const { return indicator<V>(a == b); } };

struct Where {
  template <class V> POSTA_HOST_DEVICE V operator()(V condition, V a, V b) const {
    return select(condition == V(0), b, a);
  }
};

// At 0 the next two formulas give 0 times infinity where the limit is 0.
struct PowerSlopeInBase {
  template <class V> POSTA_HOST_DEVICE V operator()(V base, V exponent) const {
    return exponent * pow(base, Where{}(exponent, exponent - V(1), V(0)));
  }
};

struct PowerSlopeInExponent {
  template <class V> POSTA_HOST_DEVICE V operator()(V base, V exponent) const {
    return Where{}(base, pow(base, exponent) * log(base), V(0));
  }
};
// clang-format on

}  // namespace posta::detail::math

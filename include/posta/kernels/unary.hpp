#pragma once

#include "posta/kernels/scalar_math.hpp"

// Functions of one element, each with its derivative. `slope` takes the input, or the output where that is
// cheaper. Every one passes NaN on.

namespace posta::detail::math {

struct SlopeFromOutput {};

template <class Function>
inline constexpr bool slope_from_output = std::derived_from<Function, SlopeFromOutput>;

// clang-format off
struct Identity {
  template <class V> POSTA_HOST_DEVICE V operator()(V x) const { return x; }
  template <class V> POSTA_HOST_DEVICE V slope(V /*x*/) const { return V(1); }
};

struct Exp : SlopeFromOutput {
  template <class V> POSTA_HOST_DEVICE V operator()(V x) const { return exp(x); }
  template <class V> POSTA_HOST_DEVICE V slope(V y) const { return y; }
};

struct Log {
  template <class V> POSTA_HOST_DEVICE V operator()(V x) const { return log(x); }
  template <class V> POSTA_HOST_DEVICE V slope(V x) const { return V(1) / x; }
};

struct Sqrt : SlopeFromOutput {
  template <class V> POSTA_HOST_DEVICE V operator()(V x) const { return sqrt(x); }
  template <class V> POSTA_HOST_DEVICE V slope(V y) const { return V(0.5) / y; }
};

struct Square {
  template <class V> POSTA_HOST_DEVICE V operator()(V x) const { return x * x; }
  template <class V> POSTA_HOST_DEVICE V slope(V x) const { return x + x; }
};

struct Abs {
  template <class V> POSTA_HOST_DEVICE V operator()(V x) const { return abs(x); }
  template <class V> POSTA_HOST_DEVICE V slope(V x) const { return sign(x); }
};

struct Sin {
  template <class V> POSTA_HOST_DEVICE V operator()(V x) const { return sin(x); }
  template <class V> POSTA_HOST_DEVICE V slope(V x) const { return cos(x); }
};

struct Cos {
  template <class V> POSTA_HOST_DEVICE V operator()(V x) const { return cos(x); }
  template <class V> POSTA_HOST_DEVICE V slope(V x) const { return -sin(x); }
};

struct Clamp {
  double low;
  double high;
  template <class V> POSTA_HOST_DEVICE V operator()(V x) const {
    return select(x < V(low), V(low), select(x > V(high), V(high), x));
  }
  template <class V> POSTA_HOST_DEVICE V slope(V x) const { return indicator<V>((*this)(x) == x); }
};

struct Tanh : SlopeFromOutput {
  template <class V> POSTA_HOST_DEVICE V operator()(V x) const { return tanh(x); }
  template <class V> POSTA_HOST_DEVICE V slope(V y) const { return V(1) - (y * y); }
};

struct Sigmoid : SlopeFromOutput {
  template <class V> POSTA_HOST_DEVICE V operator()(V x) const { return logistic(x); }
  template <class V> POSTA_HOST_DEVICE V slope(V y) const { return y * (V(1) - y); }
};

struct Relu : SlopeFromOutput {
  template <class V> POSTA_HOST_DEVICE V operator()(V x) const { return select(x < V(0), V(0), x); }
  template <class V> POSTA_HOST_DEVICE V slope(V y) const { return indicator<V>(y > V(0)); }
};

struct LeakyRelu {
  double leak = 0.01;
  template <class V> POSTA_HOST_DEVICE V operator()(V x) const { return x * slope(x); }
  template <class V> POSTA_HOST_DEVICE V slope(V x) const { return select(x > V(0), V(1), V(leak)); }
};

struct Elu {
  double alpha = 1;
  template <class V> POSTA_HOST_DEVICE V operator()(V x) const {
    return select(x < V(0), V(alpha) * (exp(x) - V(1)), x);
  }
  template <class V> POSTA_HOST_DEVICE V slope(V x) const { return select(x > V(0), V(1), V(alpha) * exp(-abs(x))); }
};

struct Softplus {
  double floor = 0;
  template <class V> POSTA_HOST_DEVICE V operator()(V x) const {
    return Relu{}(x) + log1p(exp(-abs(x))) + V(floor);
  }
  template <class V> POSTA_HOST_DEVICE V slope(V x) const { return Sigmoid{}(x); }
};

struct NormalCdf {
  template <class V> POSTA_HOST_DEVICE V operator()(V x) const { return normal_cdf(x); }
  template <class V> POSTA_HOST_DEVICE V slope(V x) const { return normal_density(x); }
};

struct Gelu {
  template <class V> POSTA_HOST_DEVICE V operator()(V x) const { return x * normal_cdf(x); }
  template <class V> POSTA_HOST_DEVICE V slope(V x) const { return normal_cdf(x) + (x * normal_density(x)); }
};

struct Silu {
  template <class V> POSTA_HOST_DEVICE V operator()(V x) const { return x * Sigmoid{}(x); }
  template <class V> POSTA_HOST_DEVICE V slope(V x) const {
    const V gate = Sigmoid{}(x);
    return gate * (V(1) + (x * (V(1) - gate)));
  }
};

/// One link of the chain rule through `Function`.
template <class Function>
struct Chain {
  Function function;
  template <class V> POSTA_HOST_DEVICE V operator()(V gradient, V saved) const {
    return gradient * function.slope(saved);
  }
};
// clang-format on

/// The slope of `function`, which turned `x` into `y`.
template <class Function, class V>
POSTA_HOST_DEVICE V slope_at(const Function& function, V x, V y) {
  return function.slope(slope_from_output<Function> ? y : x);
}

}  // namespace posta::detail::math

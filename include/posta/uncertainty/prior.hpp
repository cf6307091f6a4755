#pragma once

#include <cstdint>
#include <vector>

#include "posta/core/settings.hpp"
#include "posta/nn/module.hpp"
#include "posta/ops/reduce.hpp"

namespace posta {

/// A zero-mean prior on every parameter.
struct Prior {
  enum class Kind : std::uint8_t { uniform, gaussian, laplace };

  Kind kind = Kind::uniform;
  double scale = 1;

  static Prior gaussian(double scale = 1) { return {.kind = Kind::gaussian, .scale = scale}; }
  static Prior laplace(double scale = 1) { return {.kind = Kind::laplace, .scale = scale}; }

  /// The negative log prior without its constant: 0, the sum of w² / (2 scale²), or the sum of |w| / scale.
  /// Divide it by the number of training targets before adding it to a mean loss.
  template <class T>
  Tensor<T> penalty(const std::vector<NamedTensor<T>>& parameters) const {
    if (!(scale > 0)) detail::fail("prior: the scale must be positive, not ", scale);
    auto total = Tensor<T>::zeros({}, parameters.empty() ? Device::cpu : parameters.front().tensor.device());
    if (kind == Kind::uniform) return total;
    for (const auto& parameter : parameters) {
      total = total + sum(kind == Kind::gaussian ? square(parameter.tensor) : abs(parameter.tensor));
    }
    return total / (kind == Kind::gaussian ? 2 * scale * scale : scale);
  }
};

namespace detail {

template <>
inline constexpr std::array enum_names<Prior::Kind>{"uniform", "gaussian", "laplace"};

template <>
struct Fields<Prior> {
  static void each(auto& self, const auto& visit) {
    visit("kind", self.kind);
    visit("scale", self.scale);
  }
};

}  // namespace detail
}  // namespace posta

#pragma once

#include <functional>
#include <span>

#include "posta/cpu/lookahead.hpp"
#include "posta/cpu/simd.hpp"
#include "posta/kernels/activation.hpp"

// What follows a product and its bias, applied while they are in the first cache.

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// In place of an offset, for what lies outside a tensor.
inline constexpr Index nowhere = -1;

template <class T>
bool needs_finishing(const Epilogue<T>& epilogue) {
  return epilogue.activation != Activation::none || epilogue.residual != nullptr;
}

template <class T>
bool only_rectifies(const Epilogue<T>& epilogue) {
  return epilogue.activation == Activation::relu && epilogue.residual == nullptr && epilogue.slope == nullptr;
}

template <class T, class Function>
[[gnu::flatten, gnu::noinline]] void finish_with(Function function, const Epilogue<T> epilogue,
                                                 const T* product, T* output, std::span<const Index> offsets,
                                                 Index length) {
  using V = Simd<T>;
  for (const Index offset : offsets) {
    for_vectors<T>(offset == nowhere ? 0 : length, [&](Index at, auto... count) {
      const V x = V::load(product + at, count...);
      V y = function(x);
      if (epilogue.slope != nullptr)
        math::slope_at(function, x, y).store(epilogue.slope + offset + at, count...);
      if (epilogue.residual != nullptr) y = y + V::load(epilogue.residual + offset + at, count...);
      y.store(output + offset + at, count...);
    });
    product += length;
  }
}

/// Finishes consecutive pieces of `product`, each of `length` values, into the output at their offsets.
template <class T>
void finish(const Epilogue<T>& epilogue, const T* product, T* output, std::span<const Index> offsets,
            Index length) {
  const auto apply = [&](auto function) {
    finish_with(function, epilogue, product, output, offsets, length);
  };
  if (epilogue.activation == Activation::none) apply(math::Identity{});
  with_activation(epilogue.activation, apply);
}

/// Has `ahead` fetch all that the epilogue touches from `begin` to `end` of the output.
template <class T>
void look_ahead_to_output(Lookahead& ahead, const Epilogue<T>& epilogue, const T* output, Index begin,
                          Index end) {
  for (const T* data : {output, epilogue.residual, static_cast<const T*>(epilogue.slope)})
    ahead.add(data, begin, end);
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

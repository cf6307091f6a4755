#pragma once

#include <array>

#include "posta/cpu/reduce.hpp"
#include "posta/kernels/binary.hpp"
#include "posta/kernels/unary.hpp"
#include "posta/kernels/update.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

template <class T>
void run(const AddSquares<T>& squares) {
  constexpr Index chunk = 4096;
  const KernelFloatMode mode;
  *squares.total = 0;
  for (const Trained<T>& parameter : squares.parameters) {
    for (Index first = 0; first < parameter.size; first += chunk) {
      const T* input = parameter.gradient + first;
      const Index count = std::min(chunk, parameter.size - first);
      double sum = fold_contiguous<math::Add>(input, count, math::Square{});
      if (std::isinf(sum)) {
        // A float's square overflows long before the float does, and such gradients most need clipping.
        sum = fold<math::Add>(count, [&](Index i) { return math::Square{}(static_cast<double>(input[i])); });
      }
      *squares.total += sum;
    }
  }
}

/// The arguments are passed by value, so that the stores cannot alias them.
template <class T, class Rule>
[[gnu::flatten]] void update_range(const Rule rule, const typename Rule::Factors factors, double clip_factor,
                                   const Trained<T> parameter, Index begin, Index end) {
  using V = Simd<T>;
  for_vectors<T>(end - begin, [&](Index offset, auto... count) {
    const Index at = begin + offset;
    V weight = V::load(parameter.weight + at, count...);
    std::array<V, Rule::moment_count> moments;
    unrolled<Rule::moment_count>([&](int i) { moments[i] = V::load(parameter.moments[i] + at, count...); });
    rule(factors, weight, V(clip_factor) * V::load(parameter.gradient + at, count...), moments);
    weight.store(parameter.weight + at, count...);
    unrolled<Rule::moment_count>([&](int i) { moments[i].store(parameter.moments[i] + at, count...); });
  });
}

template <class T, class Rule>
void run(const Update<T, Rule>& update) {
  const double clip_factor = update.scalars[StepScalars::clip_factor];
  if (clip_factor == 0) return;
  const auto factors = update.rule.factors(update.scalars);
  for (const Trained<T>& parameter : update.parameters) {
    for_ranges(parameter.size, element_grain, [&](Index begin, Index end) {
      update_range(update.rule, factors, clip_factor, parameter, begin, end);
    });
  }
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

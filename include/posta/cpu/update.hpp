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
  for (Index first = 0; first < squares.size; first += chunk) {
    const T* input = squares.input + first;
    const Index count = std::min(chunk, squares.size - first);
    double sum = fold_contiguous<math::Add>(input, count, math::Square{});
    if (std::isinf(sum)) {
      // A float's square overflows long before the float does, and such gradients most need clipping.
      sum = fold<math::Add>(count, [&](Index i) { return math::Square{}(static_cast<double>(input[i])); });
    }
    *squares.total += sum;
  }
}

template <class T, class Rule>
[[gnu::flatten]] void update_range(const Update<T, Rule> update, Index begin, Index end) {
  using V = Simd<T>;
  const auto rule = update.rule.at(update.scalars);
  const V clip_factor(update.scalars[StepScalars::clip_factor]);
  for_vectors<T>(end - begin, [&](Index offset, auto... count) {
    const Index at = begin + offset;
    V weight = V::load(update.weight + at, count...);
    std::array<V, Rule::moment_count> moments;
#pragma GCC unroll 2
    for (std::size_t i = 0; i < Rule::moment_count; ++i)
      moments[i] = V::load(update.moments[i] + at, count...);
    rule(weight, clip_factor * V::load(update.gradient + at, count...), moments);
    weight.store(update.weight + at, count...);
#pragma GCC unroll 2
    for (std::size_t i = 0; i < Rule::moment_count; ++i) moments[i].store(update.moments[i] + at, count...);
  });
}

template <class T, class Rule>
void run(const Update<T, Rule>& update) {
  if (update.scalars[StepScalars::clip_factor] == 0) return;
  for_ranges(update.size, element_grain, [&](Index begin, Index end) { update_range(update, begin, end); });
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

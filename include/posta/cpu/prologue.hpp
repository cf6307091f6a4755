#pragma once

#include <algorithm>

#include "posta/cpu/lookahead.hpp"
#include "posta/cpu/partial_sums.hpp"
#include "posta/cpu/reduce.hpp"
#include "posta/kernels/activation.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// A gradient is taken through its prologue, and a weight's gradient summed, this many rows at a time.
inline constexpr Index depth_chunk = 64;

/// Takes `count` rows of a gradient through the prologue, and adds them to `bias_sum` unless that is null.
template <class T>
[[gnu::flatten, gnu::noinline]] void apply_prologue(const ProloguePass<T>& whole, Index first, Index count,
                                                    T* bias_sum) {
  using V = Simd<T>;
  const Prologue<T> prologue = whole.prologue;
  const Index columns = whole.columns;
  const Index offset = first * columns;
  if (prologue.saved != nullptr) {
    const auto through = [&](auto link) {
      transform(link, prologue.of_product + offset, count * columns, whole.gradient + offset,
                prologue.saved + offset);
    };
    if (prologue.saved_relu) {
      through(math::Chain<math::Relu>{});
    } else {
      through(math::Multiply{});
    }
  }
  if (bias_sum == nullptr) return;
  const T* rows = whole.result() + offset;
  for_vectors<T>(columns, [&](Index column, auto... lanes) {
    const V sum =
        fold<math::Add>(count, [&](Index row) { return V::load(rows + (row * columns) + column, lanes...); });
    (V::load(bias_sum + column, lanes...) + sum).store(bias_sum + column, lanes...);
  });
}

/// The same for the few rows at `offsets`, but for those that are negative.
template <class T, class Offsets>
[[gnu::flatten, gnu::noinline]] void apply_prologue_at(const ProloguePass<T>& whole, const Offsets& offsets,
                                                       T* bias_sum) {
  using V = Simd<T>;
  const Prologue<T> prologue = whole.prologue;
  for_vectors<T>(whole.columns, [&](Index column, auto... count) {
    V sum(0);
#pragma GCC unroll 4
    for (int place = 0; place < Offsets::size; ++place) {
      const Index at = offsets[place] + column;
      if (at < 0) continue;
      V gradient = V::load(whole.gradient + at, count...);
      if (prologue.saved != nullptr) {
        const V saved = V::load(prologue.saved + at, count...);
        gradient = prologue.saved_relu ? math::Chain<math::Relu>{}(gradient, saved) : gradient * saved;
        gradient.store(prologue.of_product + at, count...);
      }
      sum = sum + gradient;
    }
    if (bias_sum != nullptr) (V::load(bias_sum + column, count...) + sum).store(bias_sum + column, count...);
  });
}

/// Takes the rows from `begin` to `end` through the prologue, calling `use(first, count)` after each chunk.
template <class T, class Use>
void apply_prologue_in_chunks(const ProloguePass<T>& whole, Index begin, Index end, T* bias_sum,
                              const Use& use) {
  if (bias_sum != nullptr) std::fill_n(bias_sum, whole.columns, T(0));
  for (Index first = begin; first < end; first += depth_chunk) {
    const Index count = std::min(depth_chunk, end - first);
    apply_prologue(whole, first, count, bias_sum);
    use(first, count);
  }
}

/// Has `ahead` fetch all that the prologue touches in the rows from `begin` to `end`.
template <class T>
void look_ahead_to_rows(Lookahead& ahead, const ProloguePass<T>& whole, Index begin, Index end) {
  for (const T* data :
       {whole.gradient, whole.prologue.saved, whole.result() == whole.gradient ? nullptr : whole.result()})
    ahead.add(data, begin * whole.columns, end * whole.columns);
}

template <class T>
void run(const ProloguePass<T>& whole) {
  if (whole.prologue.saved == nullptr && whole.prologue.bias_gradient == nullptr) return;
  const Index parts = part_count(whole.rows, grain_for(element_grain, whole.columns));
  const PartialSums<T> of_bias(whole.prologue.bias_gradient, whole.columns, parts);
  for_parts(whole.rows, parts, [&](Index part, Index begin, Index end) {
    apply_prologue_in_chunks(whole, begin, end, of_bias[part], [](Index /*first*/, Index /*count*/) {});
  });
  of_bias.add_up();
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

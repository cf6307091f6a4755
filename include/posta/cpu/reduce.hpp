#pragma once

#include <array>

#include "posta/core/storage.hpp"
#include "posta/cpu/schedule.hpp"
#include "posta/cpu/simd.hpp"
#include "posta/kernels/elementwise.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// Folds `item(0)` to `item(count - 1)` in four chains, to hide the function's latency.
template <class Function, class Item>
auto fold(Index count, const Item& item) {
  using V = decltype(item(0));
  const Function combine{};
  const auto identity = static_cast<V>(Function::identity);
  std::array chains{identity, identity, identity, identity};
  Index i = 0;
  for (; i + 4 <= count; i += 4) {
#pragma GCC unroll 4
    for (int chain = 0; chain < 4; ++chain) chains[chain] = combine(chains[chain], item(i + chain));
  }
  for (; i < count; ++i) chains[0] = combine(chains[0], item(i));
  return combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
}

/// Folds `term` of each of `count` contiguous values.
template <class Function, class T, class Term>
T fold_contiguous(const T* input, Index count, const Term& term) {
  using V = Simd<T>;
  const Index vectors = count / V::lanes;
  const auto lanes =
      fold<Function>(vectors, [&](Index i) { return term(V::load(input + (i * V::lanes))); }).to_array();
  const T* rest = input + (vectors * V::lanes);
  return Function{}(fold<Function>(V::lanes, [&](Index i) { return lanes[i]; }),
                    fold<Function>(count % V::lanes, [&](Index i) { return term(rest[i]); }));
}

template <class Function, class T>
void fold_rows(const T* input, Index rows, Index columns, T* output) {
  using V = Simd<T>;
  if (columns == 1) {
    *output = fold_contiguous<Function>(input, rows, std::identity());
    return;
  }
  Index column = 0;
  for (; column + V::lanes <= columns; column += V::lanes) {
    fold<Function>(rows, [&](Index row) {
      return V::load(input + (row * columns) + column);
    }).store(output + column);
  }
  for (; column < columns; ++column) {
    output[column] = fold<Function>(rows, [&](Index row) { return input[(row * columns) + column]; });
  }
}

/// A long axis is folded in chunks, and then the chunks' results are. That keeps a float sum accurate, and
/// the same on any number of threads.
template <class T, class Function>
void run(Reduce<T, Function> reduce) {
  const Index inner = reduce.inner;
  const Index chunk = inner == 1 ? 4096 : 128;
  std::shared_ptr<T> previous;
  for (Index chunks = 0; chunks != 1; reduce.extent = chunks) {
    chunks = std::max<Index>(ceil_div(reduce.extent, chunk), 1);
    const auto partial = chunks > 1 ? allocate<T>(reduce.outer * chunks * inner) : nullptr;
    T* output = chunks > 1 ? partial.get() : reduce.output;
    const Index grain = grain_for(2 * element_grain, std::min(chunk, reduce.extent) * inner);
    for_ranges(reduce.outer * chunks, grain, [&](Index begin, Index end) {
      for (Index item = begin; item < end; ++item) {
        const Index first = item % chunks * chunk;
        const T* input = reduce.input + (((item / chunks * reduce.extent) + first) * inner);
        fold_rows<Function>(input, std::min(chunk, reduce.extent - first), inner, output + (item * inner));
      }
    });
    previous = partial;
    reduce.input = output;
  }
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

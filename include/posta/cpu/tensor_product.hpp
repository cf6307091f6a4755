#pragma once

#include <algorithm>
#include <array>

#include "posta/cpu/schedule.hpp"
#include "posta/cpu/simd.hpp"
#include "posta/kernels/tensor_product.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

template <class T>
struct PlacedTerm {
  std::array<Index, 3> offsets;
  T coefficient;
};

/// One item's terms, for `Vectors` vectors of channels from `at`, or for `count` channels.
template <int Vectors, bool NarrowFactor, class T>
void add_terms(const TensorProduct<T>& product, const PlacedTerm<T>* terms, Index item, Index at,
               auto... count) {
  using V = Simd<T>;
  const T* a = product.factors[0].at(item) + (NarrowFactor ? 0 : at);
  const T* b = product.factors[1].at(item) + at;
  const T* c = product.factors[2].at(item) + at;
  const ProductOperand<T> output = product.output;
  T* result = output.at(item);
  for (Index k = 0; k < output.components; ++k, result += output.component_stride) {
    std::array<V, Vectors> sums;
    unrolled<Vectors>([&](int i) { sums[i] = V(0); });
    for (const auto *term = terms + product.starts[k], *end = terms + product.starts[k + 1]; term != end;
         ++term) {
      const T number = NarrowFactor ? term->coefficient * a[term->offsets[0]] : term->coefficient;
      const V scale = V::broadcast(&number);
      unrolled<Vectors>([&](int i) {
        const auto load = [&](const T* factor, int which) {
          return V::load(factor + term->offsets[which] + (i * V::lanes), count...);
        };
        const V pair = load(b, 1) * load(c, 2);
        sums[i] = multiply_add(scale, NarrowFactor ? pair : pair * load(a, 0), sums[i]);
      });
    }
    if (!NarrowFactor && output.is_narrow) {
      unrolled<Vectors - 1>([&](int i) { sums[0] = sums[0] + sums[i + 1]; });
      *result += sum_of_lanes(sums[0]);
      continue;
    }
    unrolled<Vectors>([&](int i) {
      T* place = result + at + (i * V::lanes);
      (V::load(place, count...) + sums[i]).store(place, count...);
    });
  }
}

/// The items whose output lies in the rows from `begin` to `end`.
template <bool NarrowFactor, class T>
[[gnu::flatten]] void add_items(const TensorProduct<T> product, const PlacedTerm<T>* terms, Index begin,
                                Index end) {
  constexpr Index lanes = Simd<T>::lanes;
  const ProductOperand<T>& output = product.output;
  const Index width = output.is_narrow ? 1 : product.channels;
  // Rows are cleared as they are first reached, and so while they are needed in the cache.
  Index cleared = begin;
  const auto clear_up_to = [&](Index row) {
    for (; cleared < row; ++cleared) {
      for (Index k = 0; k < output.components; ++k) {
        T* run = output.data + (cleared * output.row_stride) + (k * output.component_stride);
        for_vectors<T>(width, [run](Index at, auto... count) { Simd<T>(0).store(run + at, count...); });
      }
    }
  };
  for (Index item = 0; item < product.items; ++item) {
    const Index row = output.row_of(item);
    if (row < begin || row >= end) continue;
    clear_up_to(row + 1);
    Index at = 0;
    for (; at + (4 * lanes) <= product.channels; at += 4 * lanes)
      add_terms<4, NarrowFactor>(product, terms, item, at);
    for (; at + (2 * lanes) <= product.channels; at += 2 * lanes)
      add_terms<2, NarrowFactor>(product, terms, item, at);
    for_vectors<T>(product.channels - at, [&](Index more, auto... count) {
      add_terms<1, NarrowFactor>(product, terms, item, at + more, count...);
    });
  }
  clear_up_to(end);
}

/// Each thread owns a range of the output's rows, so sums keep their order and need no atomics.
template <class T>
void run(const TensorProduct<T>& product) {
  const Index rows = product.output.row_count;
  Scratch<PlacedTerm<T>> terms(product.starts[product.output.components]);
  for (std::size_t term = 0; term < terms.size(); ++term) {
    for (std::size_t i = 0; i < 3; ++i)
      terms[term].offsets[i] = product.components[(3 * term) + i] * product.factors[i].component_stride;
    terms[term].coefficient = product.coefficients[term];
  }
  const Index cost = product.items * std::ssize(terms) * product.channels / std::max<Index>(rows, 1);
  for_ranges(rows, grain_for(product_grain / 8, cost), [&](Index begin, Index end) {
    if (product.factors[0].is_narrow) return add_items<true>(product, terms.data(), begin, end);
    add_items<false>(product, terms.data(), begin, end);
  });
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

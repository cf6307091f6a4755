#pragma once

#include <algorithm>

#include "posta/cpu/movement.hpp"
#include "posta/kernels/graph.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// Fetches a row some way after `row`, since the processor's own prefetching lags behind short rows.
template <class T>
void prefetch_row(const T* matrix, Index row, Index rows, Index width) {
  prefetch(matrix + (std::min(row + 16, rows - 1) * width), width);
}

/// Each thread owns a range of the nodes, so sums keep their order and need no atomics.
template <class T>
void run(const Propagate<T>& pass) {
  using V = Simd<T>;
  const Edges edges = pass.edges;
  for (const Index* ends : {edges.sources, edges.destinations})
    check_indices("propagate", {ends, edges.count, 1, edges.nodes, 1});
  const Index row = edges.groups * edges.width;
  const Index cost = edges.count * row / std::max<Index>(edges.nodes, 1);
  for_ranges(edges.nodes, grain_for(element_grain, cost), [&](Index begin, Index end) POSTA_FLATTEN {
    std::fill(pass.output + (begin * row), pass.output + (end * row), T(0));
    const auto send = [pass, row, begin, end](Index edge, Index from, Index to) {
      if (to < begin || to >= end) return;
      const Index width = pass.edges.width;
      const T* weights = pass.weights + (edge * width);
      prefetch_row(pass.weights, edge, pass.edges.count, width);
      for (Index group = 0; group < row; group += width) {
        const T* input = pass.input + (from * row) + group;
        T* sum = pass.output + (to * row) + group;
        for_vectors<T>(width, [=](Index at, auto... count) {
          multiply_add(V::load(input + at, count...), V::load(weights + at, count...),
                       V::load(sum + at, count...))
              .store(sum + at, count...);
        });
      }
    };
    for (Index edge = 0; edge < edges.count; ++edge) {
      send(edge, edges.sources[edge], edges.destinations[edge]);
      if (edges.undirected) send(edge, edges.destinations[edge], edges.sources[edge]);
    }
  });
}

template <class T>
void run(const MultiplyEnds<T>& ends) {
  using V = Simd<T>;
  const Index row = ends.edges.groups * ends.edges.width;
  for_ranges(ends.edges.count, grain_for(element_grain, row),
             [ends, row](Index begin, Index end) POSTA_FLATTEN {
               const Edges edges = ends.edges;
               for (Index edge = begin; edge < end; ++edge) {
                 prefetch_row(ends.output, edge, edges.count, edges.width);
                 const Index from = edges.sources[edge] * row;
                 const Index to = edges.destinations[edge] * row;
                 for_vectors<T>(edges.width, [&](Index at, auto... count) {
                   const auto along = [&](Index tail, Index head) {
                     V sum(0);
                     for (Index i = at; i < row; i += edges.width) {
                       sum = multiply_add(V::load(ends.at_sources + tail + i, count...),
                                          V::load(ends.at_destinations + head + i, count...), sum);
                     }
                     return sum;
                   };
                   (edges.undirected ? along(from, to) + along(to, from) : along(from, to))
                       .store(ends.output + (edge * edges.width) + at, count...);
                 });
               }
             });
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

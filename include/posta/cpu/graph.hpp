#pragma once

#include <algorithm>

#include "posta/cpu/movement.hpp"
#include "posta/kernels/graph.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// Each thread owns a range of the nodes, so sums keep their order and need no atomics.
template <class T>
void run(const Propagate<T>& pass) {
  using V = Simd<T>;
  const Edges edges = pass.edges;
  for (const Index* ends : {edges.sources, edges.destinations})
    check_indices("propagate", {ends, edges.count, 1, edges.nodes, 1});
  const Index cost = edges.count * edges.width / std::max<Index>(edges.nodes, 1);
  for_ranges(edges.nodes, grain_for(element_grain, cost), [&](Index begin, Index end) {
    std::fill(pass.output + (begin * edges.width), pass.output + (end * edges.width), T(0));
    const auto send = [&, width = edges.width](Index edge, Index from, Index to) {
      if (to < begin || to >= end) return;
      const T* input = pass.input + (from * width);
      const T* weights = pass.weights + (edge * width);
      T* sum = pass.output + (to * width);
      for_vectors<T>(width, [=](Index at, auto... count) {
        multiply_add(V::load(input + at, count...), V::load(weights + at, count...),
                     V::load(sum + at, count...))
            .store(sum + at, count...);
      });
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
  for_ranges(ends.edges.count, grain_for(element_grain, ends.edges.width), [ends](Index begin, Index end) {
    const auto [edges, first, second, output] = ends;
    for (Index edge = begin; edge < end; ++edge) {
      const Index from = edges.sources[edge] * edges.width;
      const Index to = edges.destinations[edge] * edges.width;
      for_vectors<T>(edges.width, [&](Index at, auto... count) {
        const auto along = [&](Index tail, Index head) {
          return V::load(first + tail + at, count...) * V::load(second + head + at, count...);
        };
        (edges.undirected ? along(from, to) + along(to, from) : along(from, to))
            .store(output + (edge * edges.width) + at, count...);
      });
    }
  });
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

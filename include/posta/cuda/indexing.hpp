#pragma once

#include "posta/cuda/movement.hpp"
#include "posta/kernels/graph.hpp"

// Sums by index and along edges.

namespace posta::detail::cuda {

inline constexpr int entries_at_once = 8;
using Entries = std::array<Index, entries_at_once>;

struct MultiplyAdd {
  template <class T>
  __device__ T operator()(T total, T a, T b) const {
    return total + (a * b);
  }
};

template <class T>
struct SumIntoRun {
  ScatterAdd<T> scatter;
  Groups groups;

  __device__ void operator()(Run run) const {
    const Selection& at = scatter.selection;
    const Index row = run.first / at.inner;
    const T* picked = scatter.picked + (row / at.extent * at.count * at.inner) + (run.first % at.inner);
    Pack<T> sum = run.load(scatter.table + run.first);
    groups.each<entries_at_once>(row % at.extent, [&](const Entries& entries, Index count) {
      std::array<Pack<T>, entries_at_once> terms;
      POSTA_UNROLL
      for (int i = 0; i < entries_at_once; ++i) terms[i] = run.load(picked + (entries[i] * at.inner));
      POSTA_UNROLL
      for (int i = 0; i < entries_at_once; ++i) sum = i < count ? run.map(math::Add{}, sum, terms[i]) : sum;
    });
    run.store(scatter.table + run.first, sum);
  }
};

template <class T>
void run(const ScatterAdd<T>& scatter) {
  const Selection& at = scatter.selection;
  for_each(runs_of(at.outer * at.extent * at.inner, {at.inner}),
           SumIntoRun<T>{scatter, groupings().of(GroupKeys{at.indices, at.count, at.extent})});
}

/// A node takes the messages that run along its edges, and then those that run back.
template <class T>
struct ReceiveMessages {
  Propagate<T> pass;
  Groups by_destination;
  Groups by_source;
  Bounds nodes;

  __device__ void operator()(Run run) const {
    Pack<T> sum{};
    receive(run, by_destination, pass.edges.sources, sum);
    if (pass.edges.undirected) receive(run, by_source, pass.edges.destinations, sum);
    run.store(pass.output + run.first, sum);
  }

  __device__ void receive(Run run, const Groups& groups, const Index* senders, Pack<T>& sum) const {
    const Index width = pass.edges.width;
    const Index row = pass.edges.groups * width;
    const T* input = pass.input + (run.first % row);
    const T* weights = pass.weights + (run.first % width);
    // Noting a bad sender within the loop would keep its loads from overlapping.
    Index refused = 0;
    groups.each<entries_at_once>(run.first / row, [&](const Entries& edges, Index count) {
      Entries from;
      POSTA_UNROLL
      for (int i = 0; i < entries_at_once; ++i) {
        from[i] = senders[edges[i]];
        if (from[i] < 0 || from[i] >= nodes.extent) refused = std::exchange(from[i], 0);
      }
      std::array<std::array<Pack<T>, 2>, entries_at_once> factors;
      POSTA_UNROLL
      for (int i = 0; i < entries_at_once; ++i)
        factors[i] = {run.load(input + (from[i] * row)), run.load(weights + (edges[i] * width))};
      POSTA_UNROLL
      for (int i = 0; i < entries_at_once; ++i)
        sum = i < count ? run.map(MultiplyAdd{}, sum, factors[i][0], factors[i][1]) : sum;
    });
    nodes.admit(refused);
  }
};

template <class T>
void run(const Propagate<T>& pass) {
  const Edges& edges = pass.edges;
  const auto by = [&](const Index* ends) {
    return groupings().of(GroupKeys{ends, edges.count, edges.nodes});
  };
  for_each(runs_of(edges.nodes * edges.groups * edges.width, {edges.width}),
           ReceiveMessages<T>{pass,
                              by(edges.destinations),
                              by(edges.undirected ? edges.sources : edges.destinations),
                              {edges.nodes}});
}

template <class T>
struct MultiplyEndsOfEdge {
  MultiplyEnds<T> ends;
  Bounds nodes;

  __device__ void operator()(Run run) const {
    const Edges& edges = ends.edges;
    const Index row = edges.groups * edges.width;
    const Index from = edges.sources[run.first / edges.width];
    const Index to = edges.destinations[run.first / edges.width];
    Pack<T> sum{};
    const auto add = [&](Index source, Index destination, Index at) {
      sum = run.map(MultiplyAdd{}, sum, run.load(ends.at_sources + (source * row) + at),
                    run.load(ends.at_destinations + (destination * row) + at));
    };
    for (Index at = run.first % edges.width; at < row && nodes.admit(from) && nodes.admit(to);
         at += edges.width) {
      add(from, to, at);
      if (edges.undirected) add(to, from, at);
    }
    run.store(ends.output + run.first, sum);
  }
};

template <class T>
void run(const MultiplyEnds<T>& ends) {
  const Edges& edges = ends.edges;
  for_each(runs_of(edges.count * edges.width, {edges.width}), MultiplyEndsOfEdge<T>{ends, {edges.nodes}});
}

}  // namespace posta::detail::cuda

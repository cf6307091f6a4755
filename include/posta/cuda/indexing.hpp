#pragma once

#include "posta/cuda/grouping.hpp"
#include "posta/kernels/graph.hpp"
#include "posta/kernels/movement.hpp"

namespace posta::detail::cuda {

template <class T>
struct GatherElement {
  Gather<T> gather;
  Bounds bounds;

  __device__ void operator()(Index i) const {
    const Selection& at = gather.selection;
    const Index item = i / at.inner;
    const Index index = at.indices[item % at.count];
    const Index row = (item / at.count * at.extent) + index;
    gather.picked[i] = bounds.admit(index) ? gather.table[(row * at.inner) + (i % at.inner)] : T(0);
  }
};

template <class T>
void run(const Gather<T>& gather) {
  const Selection& at = gather.selection;
  for_each(at.outer * at.count * at.inner, GatherElement<T>{gather, {at.extent}});
}

template <class T>
struct SumIntoElement {
  ScatterAdd<T> scatter;
  Groups groups;

  __device__ void operator()(Index i) const {
    const Selection& at = scatter.selection;
    const Index row = i / at.inner;
    const T* picked = scatter.picked + (row / at.extent * at.count * at.inner) + (i % at.inner);
    scatter.table[i] =
        groups.sum(row % at.extent, scatter.table[i], [&](Index entry) { return picked[entry * at.inner]; });
  }
};

template <class T>
void run(const ScatterAdd<T>& scatter) {
  const Selection& at = scatter.selection;
  const auto keys = sort_by_group(at.indices, at.count, at.extent);
  for_each(at.outer * at.extent * at.inner, SumIntoElement<T>{scatter, {keys.get(), at.count}});
}

/// The messages of a graph: one along each edge, and for an undirected edge then one back.
struct Messages {
  Edges edges;

  Index count() const { return edges.undirected ? 2 * edges.count : edges.count; }
  __device__ Index edge(Index message) const { return edges.undirected ? message / 2 : message; }
  __device__ bool runs_back(Index message) const { return edges.undirected && message % 2 == 1; }
  __device__ Index sender(Index message) const {
    return (runs_back(message) ? edges.destinations : edges.sources)[edge(message)];
  }
  /// The message's receiver, by which `sort_by_group` groups it.
  __device__ Index operator[](Index message) const {
    return (runs_back(message) ? edges.sources : edges.destinations)[edge(message)];
  }
};

template <class T>
struct ReceiveMessages {
  Propagate<T> pass;
  Groups by_receiver;
  Bounds nodes;

  __device__ void operator()(Index i) const {
    const Messages messages{pass.edges};
    const Index width = pass.edges.width;
    const Index row = pass.edges.groups * width;
    const T* input = pass.input + (i % row);
    const T* weights = pass.weights + (i % width);
    pass.output[i] = by_receiver.sum(i / row, T(0), [&](Index message) {
      const Index sender = messages.sender(message);
      return nodes.admit(sender) ? input[sender * row] * weights[messages.edge(message) * width] : T(0);
    });
  }
};

template <class T>
void run(const Propagate<T>& pass) {
  const Edges& edges = pass.edges;
  const Messages messages{edges};
  const auto keys = sort_by_group(messages, messages.count(), edges.nodes);
  for_each(edges.nodes * edges.groups * edges.width,
           ReceiveMessages<T>{pass, {keys.get(), messages.count()}, {edges.nodes}});
}

template <class T>
struct MultiplyEndsOfEdge {
  MultiplyEnds<T> ends;
  Bounds nodes;

  __device__ void operator()(Index i) const {
    const Edges& edges = ends.edges;
    const Index row = edges.groups * edges.width;
    const Index from = edges.sources[i / edges.width];
    const Index to = edges.destinations[i / edges.width];
    T sum = 0;
    for (Index at = i % edges.width; at < row && nodes.admit(from) && nodes.admit(to); at += edges.width) {
      sum += ends.at_sources[(from * row) + at] * ends.at_destinations[(to * row) + at];
      if (edges.undirected) sum += ends.at_sources[(to * row) + at] * ends.at_destinations[(from * row) + at];
    }
    ends.output[i] = sum;
  }
};

template <class T>
void run(const MultiplyEnds<T>& ends) {
  for_each(ends.edges.count * ends.edges.width, MultiplyEndsOfEdge<T>{ends, {ends.edges.nodes}});
}

}  // namespace posta::detail::cuda

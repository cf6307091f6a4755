#pragma once

#include "posta/core/shape.hpp"

namespace posta::detail {

/// The edges of a graph. Each has `width` features, and each node has `groups` times as many. An undirected
/// edge also runs back. A node outside the graph is a ShapeError.
struct Edges {
  const Index* sources;
  const Index* destinations;
  Index count;
  Index nodes;
  Index groups;
  Index width;
  bool undirected;
};

/// output[destination] = the sum, in order of the edges, of input[source] times weights[edge].
template <class T>
struct Propagate {
  Edges edges;
  const T* input;
  const T* weights;
  T* output;
};

/// output[edge] = at_sources[source] times at_destinations[destination], summed over the groups and the
/// edge's directions.
template <class T>
struct MultiplyEnds {
  Edges edges;
  const T* at_sources;
  const T* at_destinations;
  T* output;
};

}  // namespace posta::detail

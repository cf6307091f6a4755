#pragma once

#include "posta/core/shape.hpp"

namespace posta::detail {

/// The edges of a graph whose nodes and edges each have `width` features. An undirected one also runs back.
/// A node outside the graph is a ShapeError.
struct Edges {
  const Index* sources;
  const Index* destinations;
  Index count;
  Index nodes;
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

/// output[edge] = at_sources[source] times at_destinations[destination], summed over the edge's directions.
template <class T>
struct MultiplyEnds {
  Edges edges;
  const T* at_sources;
  const T* at_destinations;
  T* output;
};

}  // namespace posta::detail

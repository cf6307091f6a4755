#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "posta/kernels/graph.hpp"
#include "posta/ops/arithmetic.hpp"
#include "posta/ops/contraction.hpp"
#include "posta/ops/indexing.hpp"

namespace posta {

/// A batch of graphs, as one graph whose nodes each belong to a segment.
struct Graph {
  /// [edges] each: the nodes at each edge's ends.
  Tensor<Index> sources{};
  Tensor<Index> destinations{};
  /// [nodes]: which of the batch's graphs each node is in.
  Tensor<Index> segments{};
  Index segment_count = 1;
  /// Each edge is listed once and runs both ways.
  bool undirected = false;

  Index nodes() const { return segments.size(); }
  Index edges() const { return sources.size(); }

  Graph to(Device device) const {
    return {detail::indices_on(device, sources, nodes()), detail::indices_on(device, destinations, nodes()),
            detail::indices_on(device, segments, std::clamp<Index>(segment_count, 0, nodes())), segment_count,
            undirected};
  }
};

namespace detail {

inline Tensor<Index> index_tensor(std::span<const Index> values) { return {{std::ssize(values)}, values}; }

inline void check(const char* operation, const Graph& graph) {
  if (graph.segments.rank() != 1 || graph.sources.rank() != 1) {
    fail<ShapeError>(operation, ": a graph needs sources [edges], destinations [edges] and segments [nodes]");
  }
  require_same_shape(operation, "sources", graph.sources.shape(), "destinations", graph.destinations.shape());
}

inline Edges edges_of(const Graph& graph, const Shape& features) {
  return {graph.sources.data(),
          graph.destinations.data(),
          graph.edges(),
          graph.nodes(),
          axes_of(features, 1, features.rank() - 1).size(),
          features[-1],
          graph.undirected};
}

/// The form of `propagate`, for `contract`.
struct Propagation {
  Graph graph;

  template <class T>
  Tensor<T> operator()(std::size_t open, const Triple<T>& operands) const {
    const auto& [sent, weights, received] = operands;
    if (open == weight_operand) {
      auto result = Tensor<T>::empty({graph.edges(), sent.shape(-1)}, sent.device());
      launch(sent.device(),
             MultiplyEnds<T>{edges_of(graph, sent.shape()), sent.data(), received.data(), result.data()});
      return result;
    }
    const Tensor<T>& known = open == output_operand ? sent : received;
    Edges edges = edges_of(graph, known.shape());
    if (open == input_operand) std::swap(edges.sources, edges.destinations);
    Tensor<T> result = empty_like(known);
    launch(known.device(), Propagate<T>{edges, known.data(), weights.data(), result.data()});
    return result;
  }
};

}  // namespace detail

/// Joins graphs into a batch: nodes, edges and segments each follow those of the graph before.
inline Graph batch_graphs(const std::vector<Graph>& graphs) {
  std::vector<Index> sources;
  std::vector<Index> destinations;
  std::vector<Index> segments;
  Index segment_count = 0;
  for (const Graph& graph : graphs) {
    detail::check("batch_graphs", graph);
    if (graph.undirected != graphs.front().undirected)
      detail::fail("batch_graphs: only some of the graphs are undirected");
    const auto append = [](std::vector<Index>& all, const Tensor<Index>& part, Index offset, Index limit) {
      for (const Index value : part.values()) {
        if (value < 0 || value >= limit)
          detail::fail<ShapeError>("batch_graphs: index ", value, " is outside a graph's ", limit);
        all.push_back(value + offset);
      }
    };
    append(sources, graph.sources, std::ssize(segments), graph.nodes());
    append(destinations, graph.destinations, std::ssize(segments), graph.nodes());
    append(segments, graph.segments, segment_count, graph.segment_count);
    segment_count += graph.segment_count;
  }
  return {detail::index_tensor(sources), detail::index_tensor(destinations), detail::index_tensor(segments),
          segment_count, !graphs.empty() && graphs.front().undirected};
}

/// Gather, multiply and scatter in one pass: each node sums x[source] * weights[edge] over the edges into
/// it, in their order. x is [nodes, ..., channels] and weights are [edges, channels].
template <class T>
Tensor<T> propagate(const Tensor<T>& x, const Tensor<T>& weights, const Graph& graph) {
  if (detail::is_tracing())
    return detail::traced<T>("propagate",
                             {x, weights, graph.sources, graph.destinations, graph.undirected ? 1 : 0},
                             [&] { return propagate(x, weights, graph); });
  detail::check("propagate", graph);
  if (x.rank() < 2 || x.shape(0) != graph.nodes() || weights.shape() != Shape{graph.edges(), x.shape(-1)}) {
    detail::fail<ShapeError>("propagate: features ", x.shape(), " and weights ", weights.shape(),
                             " do not fit ", graph.nodes(), " nodes and ", graph.edges(), " edges");
  }
  detail::common_device("propagate", x, weights, graph.sources, graph.destinations);
  return detail::contract("propagate", detail::Propagation{graph}, detail::output_operand,
                          detail::Triple<T>{{x, weights, {}}});
}

/// Sums x [nodes, ...] within each segment, in order of the nodes: [segment_count, ...].
template <class T>
Tensor<T> segment_sum(const Tensor<T>& x, const Graph& graph) {
  return detail::sum_by_index("segment_sum", x, 0, graph.segments, graph.segment_count);
}

/// The mean is 0 for a segment without nodes.
template <class T>
Tensor<T> segment_mean(const Tensor<T>& x, const Graph& graph) {
  const Tensor<T> sums = detail::sum_by_index("segment_mean", x, 0, graph.segments, graph.segment_count);
  Shape column{graph.nodes()};
  while (column.rank() < x.rank()) column.push_back(1);
  const Tensor<T> counts = segment_sum(Tensor<T>::ones(column, x.device()), graph);
  return sums / where(counts, counts, 1);
}

}  // namespace posta

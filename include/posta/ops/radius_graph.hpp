#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <tuple>

#include "posta/ops/graph.hpp"

namespace posta {
namespace detail {

/// A point in a grid of columns as wide as the radius, so that its neighbours are in nine short runs.
struct GridPoint {
  Index segment = 0;
  Index row = 0;
  Index column = 0;
  double height = 0;
  Index node = 0;

  bool operator<(const GridPoint& other) const {
    return std::tie(segment, row, column, height, node) <
           std::tie(other.segment, other.row, other.column, other.height, other.node);
  }
};

/// The points, placed in the grid by their first three coordinates and then sorted.
template <class T>
Scratch<GridPoint> on_grid(const Tensor<T>& points, const Tensor<Index>& segments, double side) {
  Scratch<GridPoint> grid;
  grid.reserve(points.shape(0));
  for (Index node = 0; node < points.shape(0); ++node) {
    const auto at = points.values().subspan(node * points.shape(1), points.shape(1));
    const auto cell = [&](std::size_t axis) {
      return axis < at.size() ? static_cast<Index>(std::clamp(std::floor(at[axis] / side), -1e15, 1e15)) : 0;
    };
    grid.push_back({segments.data()[node], cell(1), cell(2), at[0], node});
  }
  std::sort(grid.begin(), grid.end());
  return grid;
}

/// Calls `visit(node, node)` once for each pair less than `side` apart, and for some others.
void for_nearby_pairs(const Scratch<GridPoint>& grid, double side, const auto& visit) {
  // A point's own column, and the four beside it that are later in the order.
  constexpr std::array<std::array<Index, 2>, 5> offsets{{{0, 0}, {0, 1}, {1, -1}, {1, 0}, {1, 1}}};
  // Each run starts no earlier than it did for the point before.
  std::array<std::size_t, offsets.size()> starts{};
  for (std::size_t from = 0; from < grid.size(); ++from) {
    const auto& [segment, row, column, height, node] = grid[from];
    for (std::size_t run = 0; run < offsets.size(); ++run) {
      const GridPoint low{segment, row + offsets[run][0], column + offsets[run][1], height - side, -1};
      const GridPoint high{segment, low.row, low.column, height + side, std::ssize(grid)};
      std::size_t& start = starts[run];
      while (start < grid.size() && (start <= from || grid[start] < low)) ++start;
      for (std::size_t to = start; to < grid.size() && grid[to] < high; ++to) visit(node, grid[to].node);
    }
  }
}

}  // namespace detail

/// The undirected graph that joins the points [nodes, dimensions] of one segment that are less than `radius`
/// apart. Without `segments` all points are in one segment.
template <class T>
Graph radius_graph(const Tensor<T>& points, double radius, const Tensor<Index>& segments = {}) {
  if (detail::is_tracing()) detail::fail("the network uses 'radius_graph', which cannot be traced");
  if (points.rank() != 2 || points.shape(1) < 1)
    detail::fail<ShapeError>("radius_graph: points ", points.shape(), " are not [nodes, dimensions]");
  if (!(radius >= 0)) detail::fail("radius_graph: the radius must not be negative or NaN, and is ", radius);
  const Index nodes = points.shape(0);
  const Index dimensions = points.shape(1);
  const auto host = points.to(Device::cpu);
  const auto labels = segments.defined() ? segments.to(Device::cpu) : Tensor<Index>::zeros({nodes});
  detail::require_same_shape("radius_graph", "segments", labels.shape(), "a column of the points", {nodes});
  if (!std::ranges::all_of(host.values(), [](T value) { return std::isfinite(value); }))
    detail::fail<DataError>("radius_graph: a coordinate is not finite");

  // A little wider than the radius, so that rounding loses no pair.
  const double side = (radius * 1.0001) + std::numeric_limits<double>::min();
  const auto grid = detail::on_grid(host, labels, side);
  if (nodes > 0 && grid.front().segment < 0)
    detail::fail<ShapeError>("radius_graph: a segment is ", grid.front().segment);
  detail::Scratch<Index> sources;
  detail::Scratch<Index> destinations;
  detail::for_nearby_pairs(grid, side, [&, at = host.data()](Index from, Index to) {
    double squared = 0;
    for (Index axis = 0; axis < dimensions; ++axis) {
      const double apart = at[(to * dimensions) + axis] - at[(from * dimensions) + axis];
      squared += apart * apart;
    }
    if (squared >= radius * radius) return;
    sources.push_back(from);
    destinations.push_back(to);
  });
  const Index count = nodes == 0 ? 0 : grid.back().segment + 1;
  return Graph{detail::index_tensor(sources), detail::index_tensor(destinations), labels, count, true}.to(
      points.device());
}

}  // namespace posta

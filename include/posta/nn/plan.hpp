#pragma once

#include <algorithm>
#include <bit>

#include "posta/nn/network.hpp"
#include "posta/ops/graph.hpp"

// A network on graphs finds each batch's graph on the host. With that part kept apart, and padded to one of a
// few sizes, the rest is the same work for many batches, which a GPU can replay.

namespace posta::detail {

template <class T>
struct Plan {
  /// Positions along an axis.
  struct Indices {
    Tensor<Index> values;
    Index extent;
  };

  Scratch<Tensor<T>> values;
  Scratch<Indices> indices;

  /// The values keep their history.
  Plan to(Device device) && {
    for (Tensor<T>& tensor : values) tensor = moved(tensor, device);
    for (auto& [tensor, extent] : indices) tensor = indices_on(device, tensor, extent);
    return std::move(*this);
  }

  bool fits(const Plan& other) const {
    return std::ranges::equal(values, other.values,
                              [](const auto& a, const auto& b) { return a.shape() == b.shape(); }) &&
           std::ranges::equal(indices, other.indices, [](const Indices& a, const Indices& b) {
             return a.values.shape() == b.values.shape() && a.extent == b.extent;
           });
  }

  void copy_from(const Plan& other) const {
    for (std::size_t i = 0; i < values.size(); ++i) values[i].copy_from(other.values[i]);
    for (std::size_t i = 0; i < indices.size(); ++i)
      copy_indices(indices[i].values, other.indices[i].values, indices[i].extent);
  }
};

/// Small batches leave a GPU idle, so doubling them costs nothing. Large ones grow by at most a quarter.
inline Index padded_size(Index size) {
  const auto count = static_cast<std::size_t>(size);
  return static_cast<Index>(size <= 8192 ? std::bit_ceil(count) : size_class(count).bytes);
}

/// With spare nodes in as many segments again, and spare edges from those nodes to themselves. They are
/// spread out, since one thread sums all of a node's edges.
inline Graph padded_graph(const Graph& graph) {
  const Index edges = padded_size(graph.edges());
  const Index spare_nodes = padded_size(graph.nodes() + 1 + (edges / 64)) - graph.nodes();
  const auto extended = [](const Tensor<Index>& given, Index size, Index first, Index count) {
    auto all = padded<Index>(given, 0, 0, size - given.size(), 0);
    for (Index i = given.size(); i < size; ++i) all.data()[i] = first + (i % count);
    return all;
  };
  return {extended(graph.sources, edges, graph.nodes(), spare_nodes),
          extended(graph.destinations, edges, graph.nodes(), spare_nodes),
          extended(graph.segments, graph.nodes() + spare_nodes, graph.segment_count, graph.segment_count),
          2 * graph.segment_count, graph.undirected};
}

template <class T>
class PlanningNetwork : public Network<T> {
 public:
  /// While one lives, forward passes on this thread take its plan, which is on the device, for their inputs'.
  class Given {
   public:
    explicit Given(const Plan<T>& plan) { current = &plan; }
    ~Given() { current = nullptr; }
    Given(const Given&) = delete;
    Given& operator=(const Given&) = delete;

    static inline thread_local const Plan<T>* current = nullptr;
  };

  /// On the host. Padding changes nothing that `forward` returns, beyond rounding.
  virtual Plan<T> plan(const Tensor<T>& x, bool is_padded) const = 0;

  bool takes_inputs_on_cpu() const final { return true; }
  bool is_replayable() const final { return true; }

 protected:
  Plan<T> plan_on(Device device, const Tensor<T>& x) const {
    return Given::current != nullptr ? *Given::current : plan(x, false).to(device);
  }
};

}  // namespace posta::detail

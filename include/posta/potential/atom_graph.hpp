#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "posta/nn/plan.hpp"
#include "posta/potential/neighbours.hpp"

// A batch of structures, as one graph.

namespace posta::detail {

/// A potential's targets are [structures, slots, 3], in which each quantity has a channel, and the first few
/// of the slots. Errors add up over the atoms, so the energy and the virial are divided by the root of their
/// number.
enum Quantity : std::uint8_t { energy_channel, force_channel, virial_channel, quantity_count };

constexpr Index slots_for(Index atoms) { return std::max<Index>(3 * atoms, 9); }

/// What the lines of a batch say.
template <class T>
struct AtomPairs {
  /// An edge for each pair.
  Graph graph;
  Tensor<Index> kinds;
  Tensor<T> vectors;
  /// Of each structure, the number of atoms.
  std::vector<Index> sizes;
  bool has_cells = false;

  AtomPairs(const Tensor<T>& batch, Index elements) {
    std::vector<Index> all_kinds;
    std::vector<Index> segments;
    std::array<std::vector<Index>, 2> ends;
    std::vector<T> all_vectors;
    if (batch.rank() != 3 || batch.shape(2) != line_width) refuse();
    const T* line = batch.values().data();
    for (Index row = 0; row < batch.shape(0); ++row) {
      const Index offset = std::ssize(segments);
      for (Index i = 0; i < batch.shape(1); ++i, line += line_width) {
        if (line[0] > 0) {
          all_kinds.push_back(checked(line[0] - 1, elements));
          segments.push_back(row);
          has_cells = has_cells || line[1] != 0;
        } else if (line[0] < 0) {
          ends[0].push_back(offset + checked(-1 - line[0], std::ssize(segments) - offset));
          ends[1].push_back(offset + checked(line[1], std::ssize(segments) - offset));
          all_vectors.insert(all_vectors.end(), line + 2, line + line_width);
        }
      }
      sizes.push_back(std::ssize(segments) - offset);
    }
    graph = {index_tensor(ends[0]), index_tensor(ends[1]), index_tensor(segments), batch.shape(0)};
    kinds = index_tensor(all_kinds);
    vectors = Tensor<T>({graph.edges(), 3}, all_vectors);
  }

  /// Spare pairs lie beyond the cutoff.
  void add_spares(double cutoff) {
    graph = padded_graph(graph);
    kinds = pad(kinds, 0, 0, graph.nodes() - kinds.size());
    vectors = pad(vectors, 0, 0, graph.edges() - vectors.shape(0), cutoff);
  }

  /// Where each slot finds its value among all the energies, forces and virials. A spare one takes the first.
  Tensor<Index> places_in_slots() const {
    const Index rows = std::ssize(sizes);
    const Index slots = slots_for(std::ranges::max(sizes));
    auto places = Tensor<Index>::zeros({rows, slots, quantity_count});
    const std::array<Index, 3> firsts{0, graph.segment_count, graph.segment_count + (3 * graph.nodes())};
    for (const Quantity quantity : {energy_channel, force_channel, virial_channel}) {
      for (Index row = 0, next = firsts[quantity]; row < rows; ++row) {
        const Index used = std::array<Index, 3>{1, 3 * sizes[row], 9}[quantity];
        for (Index slot = 0; slot < used; ++slot)
          places.data()[(((row * slots) + slot) * quantity_count) + quantity] = next++;
      }
    }
    return places;
  }

 private:
  static Index checked(T value, Index limit) {
    if (value >= 0 && value < static_cast<T>(limit)) return static_cast<Index>(value);
    refuse();
  }

  [[noreturn]] static void refuse() {
    fail<DataError>("a potential's network takes only the inputs that Potential::predict makes");
  }
};

template <class T>
struct AtomGraph {
  /// Each pair is an edge there and, next to it, one back.
  Graph graph;
  /// [atoms].
  Tensor<Index> kinds;
  /// [edges].
  Tensor<Index> pair_of_edge;
  /// [pairs] each. The last is empty if no structure has a cell.
  Tensor<Index> firsts;
  Tensor<Index> seconds;
  Tensor<Index> structure_of_pair;
  /// [structures, slots, 3].
  Tensor<Index> places;
  /// [pairs, 3], from the first to the second.
  Tensor<T> vectors;
  /// [structures, 1]: 1 over the root of the number of atoms.
  Tensor<T> per_root;

  explicit AtomGraph(const Plan<T>& plan) : vectors(plan.values[0]), per_root(plan.values[1]) {
    auto next = plan.indices.begin();
    graph.segment_count = next->extent;
    for (Tensor<Index>* part : {&graph.segments, &graph.sources, &graph.destinations, &kinds, &pair_of_edge,
                                &firsts, &seconds, &structure_of_pair, &places})
      *part = (next++)->values;
  }

  static Plan<T> plan(const AtomPairs<T>& pairs, Index elements) {
    const Graph& graph = pairs.graph;
    const std::array<const Index*, 2> ends{graph.sources.data(), graph.destinations.data()};
    const auto by_edge = [edges = 2 * graph.edges()](const auto& value_of) {
      auto values = Tensor<Index>::empty({edges});
      Index* const all = values.data();
      for (Index edge = 0; edge < edges; ++edge) all[edge] = value_of(edge / 2, edge % 2);
      return values;
    };
    const auto per_root = Tensor<T>::ones({graph.segment_count, 1});
    std::ranges::transform(pairs.sizes, per_root.data(),
                           [](Index size) { return 1 / std::sqrt(static_cast<T>(size)); });
    const Index atoms = graph.nodes();
    return {{pairs.vectors, per_root},
            {{graph.segments, graph.segment_count},
             {by_edge([&](Index pair, Index back) { return ends[back][pair]; }), atoms},
             {by_edge([&](Index pair, Index back) { return ends[1 - back][pair]; }), atoms},
             {pairs.kinds, elements},
             {by_edge([](Index pair, Index /*back*/) { return pair; }), graph.edges()},
             {graph.sources, atoms},
             {graph.destinations, atoms},
             {pairs.has_cells ? gather_from(graph.segments, 0, graph.sources) : Tensor<Index>::empty({0}),
              graph.segment_count},
             {pairs.places_in_slots(), (10 * graph.segment_count) + (3 * atoms)}}};
  }
};

}  // namespace posta::detail

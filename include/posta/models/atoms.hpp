#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "posta/chemistry/elements.hpp"
#include "posta/nn/plan.hpp"
#include "posta/ops/radius_graph.hpp"
#include "posta/ops/reduce.hpp"

// The geometry of a batch of molecules. All of it is differentiable in the positions.
namespace posta::detail {

/// The lengths [rows, 1, ...] of vectors [rows, 3, ...]. The small constant keeps the gradient finite at 0.
template <class T>
Tensor<T> lengths(const Tensor<T>& vectors) {
  return sqrt(sum(square(vectors), 1, true) + 1e-12);
}

template <class T>
struct Atoms {
  /// [atoms]: where each atom's element is in the network's list.
  Tensor<Index> kinds;
  /// [atoms, 1].
  Tensor<T> electronegativities;
  /// [atoms, 3], from each molecule's centroid.
  Tensor<T> positions;
  Graph graph;
  /// [edges, 1].
  Tensor<T> distances;

  explicit Atoms(const Plan<T>& plan)
      : kinds(plan.indices[0].values),
        electronegativities(plan.values[0]),
        positions(plan.values[1]),
        graph{plan.indices[1].values, plan.indices[2].values, plan.indices[3].values, plan.indices[3].extent,
              true} {
    positions = positions - index_select(segment_mean(positions, graph), 0, graph.segments);
    distances = lengths(across_edges(positions));
  }

  /// From [molecules, most atoms, 4], leaving out the rows that are no atoms.
  static Plan<T> plan(const Tensor<T>& molecules, const std::vector<Index>& elements, double cutoff,
                      bool is_padded) {
    if (molecules.rank() != 3)
      fail<ShapeError>("MessagePassing: input ", molecules.shape(), " is not [molecules, atoms, 4]");
    const auto host = moved(reshape(molecules, {-1, 4}), Device::cpu);
    auto [rows, kinds, graph] = find_atoms(host, molecules.shape(), elements, cutoff);
    if (is_tracing()) {
      for (const auto& [name, found] : {std::pair("atom_rows", rows),
                                        {"atom_molecules", graph.segments},
                                        {"atom_kinds", kinds},
                                        {"edge_sources", graph.sources},
                                        {"edge_destinations", graph.destinations}})
        tracer->add(name, {molecules, cutoff, elements}, found);
    }
    Tensor<T> positions = slice(index_select(host, 0, rows), 1, 1, 4);
    if (is_padded) {
      graph = padded_graph(graph);
      kinds = pad(kinds, 0, 0, graph.nodes() - rows.size());
      positions = pad(positions, 0, 0, graph.nodes() - rows.size());
    }
    const auto of_elements = Tensor<T>::empty({std::ssize(elements), 1});
    std::ranges::transform(elements, of_elements.data(), [](Index number) {
      return static_cast<T>(electronegativity(static_cast<int>(number)));
    });
    return {{index_select(of_elements, 0, kinds), positions},
            {{kinds, std::ssize(elements)},
             {graph.sources, graph.nodes()},
             {graph.destinations, graph.nodes()},
             {graph.segments, graph.segment_count}}};
  }

  Tensor<T> across_edges(const Tensor<T>& values) const {
    return index_select(values, 0, graph.destinations) - index_select(values, 0, graph.sources);
  }

 private:
  struct Found {
    /// Those of [molecules × most atoms, 4] that are atoms.
    Tensor<Index> rows;
    Tensor<Index> kinds;
    Graph graph;
  };

  static Found find_atoms(const Tensor<T>& host, const Shape& padded, const std::vector<Index>& elements,
                          double cutoff) {
    const TracingScope one_step(nullptr);
    Scratch<Index> rows;
    Scratch<Index> molecules;
    Scratch<Index> found_kinds;
    for (Index row = 0; row < host.shape(0); ++row) {
      const auto number = static_cast<int>(std::lround(host.data()[4 * row]));
      if (number == 0) continue;
      const auto known = std::ranges::find(elements, number);
      if (known == elements.end()) {
        fail<DataError>("MessagePassing: the network was not made for the element ", number, " (",
                        element_symbol(number), "); it knows ", join(elements, ", "));
      }
      rows.push_back(row);
      molecules.push_back(row / padded[1]);
      found_kinds.push_back(known - elements.begin());
    }
    for (Index molecule = 0; molecule < padded[0]; ++molecule) {
      if (!std::ranges::binary_search(molecules, molecule))
        fail<DataError>("MessagePassing: a molecule has no atoms");
    }
    const Tensor<Index> present = index_tensor(rows);
    Graph graph =
        radius_graph(read_part(gather_from(host, 0, present), 1, 1, 4), cutoff, index_tensor(molecules));
    graph.segment_count = padded[0];
    return {present, index_tensor(found_kinds), graph};
  }
};

/// [edges, count] Gaussians that fade to 0 at the cutoff. Their centres are evenly spaced in the logarithm of
/// the distance, and so closest together at bond lengths.
template <class T>
Tensor<T> radial_basis(const Tensor<T>& distances, Index count, double cutoff) {
  constexpr double shortest = 0.8;
  const auto centres = Tensor<T>::empty({count});
  std::iota(centres.values().begin(), centres.values().end(), T(0));
  const double spacing = std::log(cutoff / shortest) / static_cast<double>(count - 1);
  const Tensor<T> offsets = (log(distances / shortest) / spacing) - constant_on(distances.device(), centres);
  return exp(-0.5 * square(offsets)) * square(1 - square(distances / cutoff));
}

/// [atoms, 1] rough charges, in units that give organic molecules dipoles near 2: along each
/// bond, electrons move towards the more electronegative atom.
template <class T>
Tensor<T> polar_charges(const Atoms<T>& atoms) {
  const Tensor<T> moved =
      atoms.across_edges(atoms.electronegativities) * sigmoid((1.6 - atoms.distances) * 8);
  const Graph& graph = atoms.graph;
  return index_sum(moved, 0, graph.sources, graph.nodes()) -
         index_sum(moved, 0, graph.destinations, graph.nodes());
}

}  // namespace posta::detail

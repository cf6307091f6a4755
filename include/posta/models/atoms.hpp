#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "posta/chemistry/elements.hpp"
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

  /// From [molecules, most atoms, 4], leaving out the padding.
  Atoms(const Tensor<T>& padded, const std::vector<Index>& elements, double cutoff, Device device) {
    if (padded.rank() != 3)
      fail<ShapeError>("MessagePassing: input ", padded.shape(), " is not [molecules, atoms, 4]");
    const auto host = moved(reshape(padded, {-1, 4}), Device::cpu);
    const Tensor<Index> rows = find_atoms(host, padded.shape(), elements, cutoff);
    if (is_tracing()) {
      for (const auto& [name, found] : {std::pair("atom_rows", rows),
                                        {"atom_molecules", graph.segments},
                                        {"atom_kinds", kinds},
                                        {"edge_sources", graph.sources},
                                        {"edge_destinations", graph.destinations}})
        tracer->add(name, {padded, cutoff, elements}, found);
    }
    const auto of_elements = Tensor<T>::empty({std::ssize(elements), 1});
    std::ranges::transform(elements, of_elements.data(), [](Index number) {
      return static_cast<T>(electronegativity(static_cast<int>(number)));
    });
    electronegativities = index_select(of_elements, 0, kinds).to(device);
    kinds = kinds.to(device);
    graph = graph.to(device);
    positions = slice(index_select(host, 0, rows), 1, 1, 4);
    positions = moved(positions, device);
    positions = positions - index_select(segment_mean(positions, graph), 0, graph.segments);
    distances = lengths(across_edges(positions));
  }

  Tensor<T> across_edges(const Tensor<T>& values) const {
    return index_select(values, 0, graph.destinations) - index_select(values, 0, graph.sources);
  }

 private:
  /// Sets the kinds and the graph, on the host. Returns the rows of `host` [molecules × most atoms, 4] that
  /// are atoms.
  Tensor<Index> find_atoms(const Tensor<T>& host, const Shape& padded, const std::vector<Index>& elements,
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
    Tensor<Index> present = index_tensor(rows);
    kinds = index_tensor(found_kinds);
    graph = radius_graph(read_part(gather_from(host, 0, present), 1, 1, 4), cutoff, index_tensor(molecules));
    graph.segment_count = padded[0];
    return present;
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
  const Tensor<T> offsets = (log(distances / shortest) / spacing) - centres.to(distances.device());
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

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
    Scratch<Index> rows;
    Scratch<Index> molecules;
    Scratch<Index> host_kinds;
    Scratch<T> host_electronegativities;
    for (Index row = 0; row < host.shape(0); ++row) {
      const auto number = static_cast<int>(std::lround(host.data()[4 * row]));
      if (number == 0) continue;
      const auto known = std::ranges::find(elements, number);
      if (known == elements.end()) {
        fail<DataError>("MessagePassing: the network was not made for the element ", number, " (",
                        element_symbol(number), "); it knows ", join(elements, ", "));
      }
      rows.push_back(row);
      molecules.push_back(row / padded.shape(1));
      host_kinds.push_back(known - elements.begin());
      host_electronegativities.push_back(static_cast<T>(electronegativity(number)));
    }
    for (Index molecule = 0; molecule < padded.shape(0); ++molecule) {
      if (!std::ranges::binary_search(molecules, molecule))
        fail<DataError>("MessagePassing: a molecule has no atoms");
    }

    kinds = index_tensor(host_kinds).to(device);
    electronegativities =
        Tensor<T>({std::ssize(host_electronegativities), 1}, host_electronegativities).to(device);
    positions = slice(index_select(host, 0, index_tensor(rows)), 1, 1, 4);
    graph = radius_graph(positions, cutoff, index_tensor(molecules)).to(device);
    graph.segment_count = padded.shape(0);
    positions = moved(positions, device);
    positions = positions - index_select(segment_mean(positions, graph), 0, graph.segments);
    distances = lengths(across_edges(positions));
  }

  Tensor<T> across_edges(const Tensor<T>& values) const {
    return index_select(values, 0, graph.destinations) - index_select(values, 0, graph.sources);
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

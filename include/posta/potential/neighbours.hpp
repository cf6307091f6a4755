#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "posta/chemistry/elements.hpp"
#include "posta/chemistry/structure.hpp"

// A structure as a network's input: a line of five numbers for each atom, then one for each pair of
// neighbours. Pairs' vectors are found in double, so a float network loses nothing to a large cell.
//   An atom:  its position among the known elements plus 1, whether the cell is periodic, 0, 0, 0
//   A pair:   -1 - its source, its destination, x, y, z
// Lines of zeros are padding.
namespace posta::detail {

inline constexpr Index line_width = 5;
/// A float holds whole numbers up to 16.7 million.
inline constexpr Index most_atoms_in_structure = 10'000'000;
/// Diamond has 92 within 5 Å.
inline constexpr Index most_neighbours = 2000;

inline std::vector<double> lines_of(const Structure& structure, const std::vector<Index>& elements,
                                    double cutoff) {
  const Index atoms = std::ssize(structure.elements);
  if (atoms != std::ssize(structure.positions))
    fail<DataError>("it has ", atoms, " elements but ", structure.positions.size(), " positions");
  if (atoms < 1 || atoms > most_atoms_in_structure)
    fail<DataError>("it has ", atoms, " atoms, and must have from 1 to ", most_atoms_in_structure);
  std::vector<double> lines;
  for (const int element : structure.elements) {
    const auto known = std::ranges::find(elements, element);
    if (known == elements.end()) {
      std::vector<std::string_view> symbols(elements.size());
      std::ranges::transform(elements, symbols.begin(),
                             [](Index number) { return element_symbol(static_cast<int>(number)); });
      fail<DataError>("it has the element ", element, " (", element_symbol(element),
                      "), and the potential knows only ", join(symbols, ", "));
    }
    lines.insert(lines.end(), {static_cast<double>(known - elements.begin() + 1),
                               static_cast<double>(structure.cell.is_periodic()), 0, 0, 0});
  }
  for_periodic_pairs(structure.positions, structure.cell, cutoff,
                     [&](Index from, Index to, const Shift& /*shift*/, const Vector3& vector) {
                       if (dot(vector, vector) < 1e-6)
                         fail<DataError>("its atoms ", from + 1, " and ", to + 1, " lie on each other");
                       if (std::ssize(lines) > line_width * atoms * most_neighbours / 2)
                         fail<DataError>("its atoms have over ", most_neighbours, " neighbours each within ",
                                         cutoff, " Å; are its lengths in ångström?");
                       lines.insert(lines.end(), {static_cast<double>(-1 - from), static_cast<double>(to),
                                                  vector[0], vector[1], vector[2]});
                     });
  return lines;
}

/// A batch of such inputs, as one graph. Each pair is an edge there and, next to it, one back.
template <class T>
struct AtomGraph {
  Graph graph;
  /// [atoms].
  Tensor<Index> kinds;
  /// [edges].
  Tensor<Index> pair_of_edge;
  /// [pairs] each.
  Tensor<Index> firsts;
  Tensor<Index> seconds;
  /// [pairs, 3], from the first to the second.
  Tensor<T> vectors;
  /// Of each structure, the number of atoms.
  std::vector<Index> sizes;
  bool has_cells = false;

  AtomGraph(const Tensor<T>& batch, Index elements, Device device) {
    std::vector<Index> host_kinds;
    std::vector<Index> segments;
    std::array<std::vector<Index>, 2> ends;
    std::vector<T> host_vectors;
    if (batch.rank() != 3 || batch.shape(2) != line_width) refuse();
    const T* line = batch.values().data();
    for (Index row = 0; row < batch.shape(0); ++row) {
      const Index offset = std::ssize(segments);
      for (Index i = 0; i < batch.shape(1); ++i, line += line_width) {
        if (line[0] > 0) {
          host_kinds.push_back(checked(line[0] - 1, elements));
          segments.push_back(row);
          has_cells = has_cells || line[1] != 0;
        } else if (line[0] < 0) {
          ends[0].push_back(offset + checked(-1 - line[0], std::ssize(segments) - offset));
          ends[1].push_back(offset + checked(line[1], std::ssize(segments) - offset));
          host_vectors.insert(host_vectors.end(), line + 2, line + line_width);
        }
      }
      sizes.push_back(std::ssize(segments) - offset);
    }
    const Index pairs = std::ssize(ends[0]);
    const auto by_edge = [&](const auto& value_of) {
      const auto values = Tensor<Index>::empty({2 * pairs});
      Index* const all = values.data();
      for (Index edge = 0; edge < 2 * pairs; ++edge) all[edge] = value_of(edge / 2, edge % 2);
      return values.to(device);
    };
    graph = {by_edge([&](Index pair, Index back) { return ends[back][pair]; }),
             by_edge([&](Index pair, Index back) { return ends[1 - back][pair]; }),
             index_tensor(segments).to(device), batch.shape(0)};
    pair_of_edge = by_edge([](Index pair, Index /*back*/) { return pair; });
    kinds = index_tensor(host_kinds).to(device);
    firsts = index_tensor(ends[0]).to(device);
    seconds = index_tensor(ends[1]).to(device);
    vectors = Tensor<T>({pairs, 3}, host_vectors).to(device);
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

}  // namespace posta::detail

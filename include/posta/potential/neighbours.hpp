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

}  // namespace posta::detail

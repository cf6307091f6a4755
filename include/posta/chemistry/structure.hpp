#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "posta/ops/periodic_graph.hpp"

namespace posta {

/// Atoms, in a cell or not, with whatever is known of their energy and its derivatives. Lengths are in
/// ångström; energies may have any one unit.
struct Structure {
  /// Atomic numbers.
  std::vector<int> elements{};
  std::vector<Vector3> positions{};
  Cell cell{};
  std::optional<double> energy{};
  /// Empty, or one for each atom.
  std::vector<Vector3> forces{};
  /// As in ASE: the energy's derivative in the strain, over the volume.
  std::optional<Matrix3> stress{};
  /// The other keys of its comment line in a file.
  std::map<std::string, std::string> info{};
  /// Its other columns that have a vector for each atom.
  std::map<std::string, std::vector<Vector3>> arrays{};
  /// The rest of its columns, as each atom's text, under such as "move_mask:L:1".
  std::map<std::string, std::vector<std::string>> other_columns{};
};

}  // namespace posta

#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "posta/chemistry/elements.hpp"
#include "posta/core/warn.hpp"
#include "posta/data/dataset.hpp"

namespace posta {

struct Molecule {
  std::string name{};
  /// Atomic numbers.
  std::vector<int> elements{};
  /// In ångström, one for each atom.
  std::vector<std::array<double, 3>> positions{};
  std::map<std::string, double> properties{};
};

namespace detail {

/// The atomic number, x, y and z.
inline constexpr Index atom_channels = 4;

template <class... Parts>
[[noreturn]] void fail_for(const Molecule& molecule, Index row, const Parts&... parts) {
  fail<DataError>("molecule ", molecule.name.empty() ? text(row) : text('\'', molecule.name, '\''), ": ",
                  parts...);
}

/// The property that a file's `dipole` vector gives. ASE writes those in e·Å, while QM9's `mu` is in debye.
inline constexpr const char* dipole_length = "dipole_length";

inline bool has_mu_from_vector(const Molecule& molecule) {
  const auto& known = molecule.properties;
  return known.contains(dipole_length) && known.contains("mu") && known.at("mu") == known.at(dipole_length);
}

/// What the properties, other than a target, say that the atoms do not show: "charge=1", or "" for a neutral
/// singlet on its own.
inline std::string hidden_state(const Molecule& molecule, const std::string& target = "") {
  std::vector<std::string> parts;
  for (const auto& [key, value] : molecule.properties) {
    if (key == target || std::abs(value) < 0.05) continue;
    const std::string name = lowercase(key);
    if (name == "periodic") parts.emplace_back("a periodic cell");
    if (name == "charge" || name == "chrg" || name == "tot_charge" || name == "total_charge" ||
        name == "net_charge")
      parts.push_back(text("charge=", std::round(10 * value) / 10));
    if ((name.ends_with("multiplicity") || name == "mult" || name == "spin") && value > 1)
      parts.push_back(text("spin multiplicity=", std::round(value)));
    if (name == "uhf") parts.push_back(text("spin multiplicity=", std::round(value) + 1));
  }
  return join(parts, " and ");
}

inline void warn_of_hidden_state(const Molecule& molecule, const std::string& target = "") {
  if (const std::string state = hidden_state(molecule, target); !state.empty())
    warn("some molecules have ", state,
         ", which a network does not see: it is given only elements and positions");
}

inline void require_atoms(const Molecule& molecule, Index row) {
  if (molecule.elements.size() != molecule.positions.size()) {
    fail_for(molecule, row, "it has ", molecule.elements.size(), " elements but ", molecule.positions.size(),
             " positions");
  }
  if (molecule.elements.empty()) fail_for(molecule, row, "it has no atoms");
  for (const int element : molecule.elements) {
    if (!is_element(element)) fail_for(molecule, row, "no element has the atomic number ", element);
  }
  for (const auto& [x, y, z] : molecule.positions) {
    if (!std::isfinite(x + y + z)) fail_for(molecule, row, "a position is not finite");
  }
}

inline double require_property(const Molecule& molecule, Index row, const std::string& property) {
  const auto found = molecule.properties.find(property);
  const bool present = found != molecule.properties.end();
  if (present && std::isfinite(found->second)) return found->second;
  std::vector<std::string> names;
  names.reserve(molecule.properties.size());
  for (const auto& [name, value] : molecule.properties) names.push_back(name);
  fail_for(molecule, row, "the property '", property, "' is ", present ? text(found->second) : "missing",
           "; it has ", names.empty() ? "no properties" : join(names, ", "));
}

/// Writes a row for each atom, with the centroid at 0.
inline void write_atoms(const Molecule& molecule, double* rows) {
  std::array<double, 3> centroid{};
  for (const auto& position : molecule.positions) {
    for (int axis = 0; axis < 3; ++axis) centroid[axis] += position[axis];
  }
  for (double& sum : centroid) sum /= static_cast<double>(molecule.positions.size());
  for (std::size_t atom = 0; atom < molecule.elements.size(); ++atom) {
    *rows++ = molecule.elements[atom];
    for (int axis = 0; axis < 3; ++axis) *rows++ = molecule.positions[atom][axis] - centroid[axis];
  }
}

/// `molecule_at(0)` to `molecule_at(count - 1)`, padded to the largest.
inline Tensor<double> stack_molecules(Index count, const auto& molecule_at) {
  Index most_atoms = 0;
  for (Index i = 0; i < count; ++i)
    most_atoms = std::max<Index>(most_atoms, std::ssize(molecule_at(i).elements));
  auto stacked = Tensor<double>::zeros({count, most_atoms, atom_channels});
  for (Index i = 0; i < count; ++i)
    write_atoms(molecule_at(i), stacked.data() + (i * most_atoms * atom_channels));
  return stacked;
}

}  // namespace detail

/// [molecules, most atoms, 4]. A row is an atom's atomic number, x, y and z, with its molecule's centroid at
/// 0. Rows of zeros pad the smaller molecules.
inline Tensor<double> to_tensor(std::span<const Molecule> molecules) {
  for (Index row = 0; row < std::ssize(molecules); ++row) {
    detail::require_atoms(molecules[row], row);
    detail::warn_of_hidden_state(molecules[row]);
  }
  return detail::stack_molecules(std::ssize(molecules),
                                 [&](Index row) -> const Molecule& { return molecules[row]; });
}

/// Molecules as `to_tensor` lays them out, with one of their properties as the target.
class MoleculeDataset : public Dataset {
 public:
  MoleculeDataset(std::vector<Molecule> molecules, const std::string& property)
      : molecules_(std::move(molecules)), targets_(Tensor<double>::empty({std::ssize(molecules_), 1})) {
    for (Index row = 0; row < std::ssize(molecules_); ++row) {
      detail::require_atoms(molecules_[row], row);
      targets_(row, 0) = detail::require_property(molecules_[row], row, property);
      detail::warn_of_hidden_state(molecules_[row], property);
      if (property == "mu" &&
          detail::has_mu_from_vector(molecules_[row]) != detail::has_mu_from_vector(molecules_[0]))
        detail::warn(
            "MoleculeDataset: some molecules give mu and others a dipole vector, whose units usually differ: "
            "debye and e·Å");
    }
  }

  const std::vector<Molecule>& molecules() const { return molecules_; }
  /// [molecules, 1].
  const Tensor<double>& targets() const { return targets_; }

  Index size() const override { return std::ssize(molecules_); }

  /// The input is [atoms, 4] and the target [1].
  Sample sample(Index row, Random& /*random*/) const override {
    const Molecule& molecule = at(row);
    const auto atoms = Tensor<double>::empty({std::ssize(molecule.elements), detail::atom_channels});
    detail::write_atoms(molecule, atoms.data());
    return {.input = atoms, .target = Tensor<double>({1}, {targets_(row, 0)})};
  }

  /// Pads only to the largest molecule among `rows`.
  Batch batch(std::span<const Index> rows, const Random& /*random*/) const override {
    const Index count = std::ssize(rows);
    return {.inputs = detail::stack_molecules(count, [&](Index i) -> const Molecule& { return at(rows[i]); }),
            .targets = detail::gather_from(targets_, 0, Tensor<Index>({count}, rows))};
  }

 private:
  const Molecule& at(Index row) const {
    if (row < 0 || row >= size())
      detail::fail<ShapeError>("MoleculeDataset: no row ", row, " among ", size());
    return molecules_[row];
  }

  std::vector<Molecule> molecules_;
  Tensor<double> targets_;
};

}  // namespace posta

#pragma once

#include <set>
#include <span>
#include <vector>

#include "posta/data/dataset.hpp"
#include "posta/potential/equivariant.hpp"
#include "posta/potential/references.hpp"

// Labelled structures, as `fit` and an `EquivariantNetwork` take them.
namespace posta::detail {

/// Runs `work`, making any complaint about the data name the structure.
auto about(const std::string& structure, const auto& work) {
  try {
    return work();
  } catch (const DataError& error) {
    fail<DataError>(structure, ": ", error.what());
  }
}

inline std::string structure_name(const char* split, Index row) {
  return std::string(split) + " structure " + std::to_string(row + 1);
}

/// What the network's share of a structure's energy and virial are multiplied by.
inline double root_of_atoms(const Structure& structure) {
  return std::sqrt(static_cast<double>(structure.elements.size()));
}

inline void require_sound_labels(const Structure& structure) {
  if (!structure.energy && structure.forces.empty() && !structure.stress)
    fail<DataError>("it has no energy, forces or stress");
  if (!structure.forces.empty() && structure.forces.size() != structure.elements.size())
    fail<DataError>("it has ", structure.forces.size(), " forces for ", structure.elements.size(), " atoms");
  if (structure.stress && (!structure.cell.is_periodic() || structure.cell.volume() == 0))
    fail<DataError>("it has a stress, and no periodic cell with a volume");
  double total = structure.energy.value_or(0);
  for (const Vector3& force : structure.forces) total += dot(force, force);
  for (const Vector3& row : structure.stress.value_or(Matrix3{})) total += dot(row, row);
  if (!std::isfinite(total)) fail<DataError>("its energy, a force or its stress is not finite");
  for (const int element : structure.elements) {
    if (!is_element(element)) fail<DataError>("no element has the atomic number ", element);
  }
}

inline void require_sound_labels(const char* split, const std::vector<Structure>& structures) {
  if (structures.empty()) fail<DataError>("fit_potential: there are no ", split, " structures");
  for (Index row = 0; row < std::ssize(structures); ++row)
    about(structure_name(split, row), [&] { require_sound_labels(structures[row]); });
}

class StructureDataset : public Dataset {
 public:
  /// It keeps references to the last two.
  StructureDataset(const char* split, const std::vector<Structure>& structures, const PotentialForm& network)
      : split_(split), structures_(structures), network_(network) {}

  Index size() const override { return std::ssize(structures_); }
  const Structure& structure(Index row) const { return structures_.at(row); }
  std::vector<double> lines(Index row) const {
    return about(structure_name(split_, row),
                 [&] { return lines_of(structure(row), network_.elements, network_.cutoff); });
  }

  Sample sample(Index row, Random& random) const override {
    const auto [inputs, targets, mask] = batch({&row, 1}, random);
    const auto only = [](const Tensor<double>& one) { return view(one, axes_of(one.shape(), 1)); };
    return {only(inputs), only(targets), only(mask)};
  }

  Batch batch(std::span<const Index> rows, const Random& /*random*/) const override {
    std::vector<std::vector<double>> all(rows.size());
    Index longest = 0;
    Index atoms = 0;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      all[i] = lines(rows[i]);
      longest = std::max(longest, std::ssize(all[i]));
      atoms = std::max(atoms, std::ssize(structures_[rows[i]].elements));
    }
    const Shape slots{std::ssize(rows), slots_for(atoms), quantity_count};
    Batch batch{Tensor<double>::zeros({slots[0], longest / line_width, line_width}),
                Tensor<double>::zeros(slots), Tensor<double>::zeros(slots)};
    for (Index i = 0; i < slots[0]; ++i) {
      std::ranges::copy(all[i], batch.inputs.data() + (i * longest));
      for_each_label(structures_[rows[i]], [&](Quantity quantity, Index slot, double value) {
        const Index place = (((i * slots[1]) + slot) * quantity_count) + quantity;
        batch.targets.data()[place] = value;
        batch.mask.data()[place] = 1;
      });
    }
    return batch;
  }

  /// Calls `use(quantity, slot, value)`.
  void for_each_label(const Structure& structure, const auto& use) const {
    const double root = root_of_atoms(structure);
    if (structure.energy)
      use(energy_channel, 0, (*structure.energy - reference_energy(structure, network_)) / root);
    for (Index slot = 0; slot < 3 * std::ssize(structure.forces); ++slot)
      use(force_channel, slot, structure.forces[slot / 3][slot % 3]);
    for (Index slot = 0; structure.stress && slot < 9; ++slot)
      use(virial_channel, slot, (*structure.stress)[slot / 3][slot % 3] * structure.cell.volume() / root);
  }

  /// One unit for all quantities, so that the network's derivatives need no scaling: the forces' root mean
  /// square, or without forces the other labels'.
  Units units() const {
    std::array<double, 2> squares{};
    std::array<double, 2> counts{};
    for (const Structure& structure : structures_) {
      for_each_label(structure, [&](Quantity quantity, Index /*slot*/, double value) {
        squares[quantity == force_channel ? 0 : 1] += value * value;
        counts[quantity == force_channel ? 0 : 1] += 1;
      });
    }
    // At their minima, structures have forces near 0, which say nothing of the energies' range.
    const double unit = std::max(std::sqrt(squares[0] / std::max(counts[0], 1.0)),
                                 std::sqrt(squares[1] / std::max(counts[1], 1.0)) / 3);
    return {std::vector(quantity_count, 0.0), std::vector(quantity_count, unit > 1e-9 ? unit : 1)};
  }

 private:
  const char* split_;
  const std::vector<Structure>& structures_;
  const PotentialForm& network_;
};

inline PotentialForm form_for(const std::vector<Structure>& train, const Equivariant& given) {
  check(given);
  PotentialForm network{given};
  std::set<Index> elements;
  for (const Structure& structure : train) {
    elements.insert(structure.elements.begin(), structure.elements.end());
    network.most_atoms = std::max(network.most_atoms, std::ssize(structure.elements));
    network.has_energies |= structure.energy.has_value();
    network.has_forces |= !structure.forces.empty();
    network.has_stress |= structure.stress.has_value();
  }
  network.elements.assign(elements.begin(), elements.end());
  double atoms = 0;
  double lines = 0;
  const StructureDataset data("training", train, network);
  for (Index row = 0; row < std::ssize(train); ++row) {
    atoms += static_cast<double>(train[row].elements.size());
    lines += static_cast<double>(data.lines(row).size()) / line_width;
  }
  network.neighbours = std::max(2 * (lines - atoms) / atoms, 1.0);
  CompositionFit energies(network.elements);
  for (const Structure& structure : train) {
    if (structure.energy) energies.add(structure, *structure.energy);
  }
  network.references = energies.references();
  network.open_compositions = energies.open_compositions();
  return network;
}

}  // namespace posta::detail

#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "posta/chemistry/structure.hpp"
#include "posta/chemistry/xyz.hpp"

// Structures with their energies, forces and stress, in the files of ASE, MACE and NequIP.
namespace posta {

/// What a file calls the labels, in any case. One that is left empty may have any usual name.
struct LabelKeys {
  std::string energy{};
  std::string forces{};
  /// If it mentions a virial, it is read as one.
  std::string stress{};
};

namespace detail {

/// The entry with the given name, or else with the first usual one that is there. Null if there is none.
template <class Map>
auto entry_named(const Map& entries, const std::string& given, std::vector<std::string> usual)
    -> decltype(&*entries.begin()) {
  if (!given.empty()) usual = {lowercase(given)};
  for (const std::string& name : usual) {
    const auto found =
        std::ranges::find(entries, name, [](const auto& entry) { return lowercase(entry.first); });
    if (found != entries.end()) return &*found;
  }
  return nullptr;
}

class StructureReader {
 public:
  StructureReader(const Path& path, const LabelKeys& keys) : reader_(path), keys_(keys) {}

  std::optional<Structure> next() {
    Structure structure;
    bool is_first_atom = true;
    std::optional<std::size_t> forces;
    auto molecule = reader_.next([&](const XyzComment& comment, const Words& words) {
      if (std::exchange(is_first_atom, false)) {
        read_comment(structure, comment);
        forces = column_of_forces(comment.columns);
      }
      if (forces) structure.forces.push_back(reader_.vector_at(words, *forces, "force"));
    });
    if (!molecule) return std::nullopt;
    structure.elements = std::move(molecule->elements);
    structure.positions = std::move(molecule->positions);
    return structure;
  }

 private:
  /// It is read with the first atom's line, which is the one that a message counts.
  [[noreturn]] void refuse(const auto&... parts) const {
    reader_.lines().fail("in the comment above, ", parts...);
  }

  /// MACE's names come first, since beside them `energy` and `forces` are some model's.
  std::optional<std::size_t> column_of_forces(const XyzColumns& columns) const {
    const auto* found =
        entry_named(columns.vectors, keys_.forces,
                    {"ref_forces", "ref_force", "dft_forces", "dft_force", "forces_dft", "forces", "force"});
    if (found != nullptr) return found->second;
    for (const auto& [name, column] : columns.vectors) {
      if (lowercase(name).find("force") != std::string::npos)
        warn("the column ", excerpt(name),
             " is not read as the forces; if it holds them, give it as their key");
    }
    return std::nullopt;
  }

  std::vector<double> numbers_of(const std::pair<const std::string, std::string>& pair,
                                 std::initializer_list<std::size_t> counts) const {
    std::vector<double> numbers = parse_numbers(pair.second);
    if (std::ranges::count(counts, numbers.size()) == 0 ||
        !std::ranges::all_of(numbers, [](double x) { return std::isfinite(x); }))
      refuse(excerpt(pair.first), " must be ", join(counts, " or "), " finite number",
             *counts.begin() > 1 ? "s" : "", ", not ", excerpt(pair.second));
    return numbers;
  }

  void read_comment(Structure& structure, const XyzComment& comment) const {
    structure.info = comment.pairs;
    std::erase_if(structure.info, [](const auto& pair) {
      const std::string key = lowercase(pair.first);
      return key == "properties" || key == "lattice" || key == "cell" || key == "pbc";
    });
    structure.cell = cell_of(comment);
    if (const auto* energy = entry_named(comment.pairs, keys_.energy,
                                         {"ref_energy", "dft_energy", "energy_dft", "energy", "total_energy",
                                          "totenergy", "free_energy"})) {
      structure.energy = numbers_of(*energy, {1}).front();
      structure.info.erase(energy->first);
    }
    if (comment.angstroms_per_unit != 1 && column_of_forces(comment.columns))
      refuse("the lengths are not in ångström, which leaves the forces' unit in doubt; convert the file");
    const auto* stress = entry_named(comment.pairs, keys_.stress,
                                     {"ref_stress", "ref_virials", "ref_virial", "dft_stress", "stress_dft",
                                      "dft_virial", "stress", "virial", "virials"});
    // A molecule in a box has no volume to speak of.
    if (stress == nullptr || !structure.cell.is_periodic() || structure.cell.volume() == 0) return;
    const bool is_virial = lowercase(stress->first).find("virial") != std::string::npos;
    structure.stress = symmetric(numbers_of(*stress, {6, 9}), is_virial ? -1 / structure.cell.volume() : 1);
    structure.info.erase(stress->first);
  }

  Cell cell_of(const XyzComment& comment) const {
    Cell cell;
    if (const auto* lattice = entry_named(comment.pairs, "", {"lattice", "cell"})) {
      const std::vector<double> numbers = numbers_of(*lattice, {9});
      for (std::size_t i = 0; i < 9; ++i)
        cell.vectors[i / 3][i % 3] = numbers[i] * comment.angstroms_per_unit;
      cell.periodic = comment.repeats;
    } else if (entry_named(comment.pairs, "pbc", {}) != nullptr && comment.repeats != cell.periodic) {
      refuse("pbc says that the atoms repeat, and there is no Lattice");
    }
    return cell;
  }

  /// From nine numbers, or from Voigt's xx, yy, zz, yz, xz and xy.
  static Matrix3 symmetric(const std::vector<double>& numbers, double factor) {
    Matrix3 matrix{};
    for (std::size_t a = 0; a < 3; ++a) {
      for (std::size_t b = 0; b < 3; ++b) {
        const double value = numbers.size() == 9 ? (numbers[(3 * a) + b] + numbers[(3 * b) + a]) / 2
                                                 : numbers[a == b ? a : 6 - a - b];
        matrix[a][b] = factor * value;
      }
    }
    return matrix;
  }

  XyzReader reader_;
  const LabelKeys& keys_;
};

inline std::string numbers_text(std::span<const Vector3> vectors) {
  std::string words;
  for (const Vector3& vector : vectors) {
    for (const double value : vector) words.append(words.empty() ? "" : " ").append(exact_text(value));
  }
  return words;
}

/// In quotes if it needs them, and on one line.
inline std::string xyz_token(std::string_view words) {
  if (!words.empty() && words.find_first_of(" \t\r\n=,\"'\\[]{}") == std::string_view::npos)
    return std::string(words);
  std::string quoted = "\"";
  for (const char letter : words) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter == '\n' || letter == '\r' ? ' ' : letter;
  }
  return quoted + '"';
}

inline std::string xyz_record(const Structure& structure) {
  auto columns = structure.arrays;
  if (!structure.forces.empty()) columns["forces"] = structure.forces;
  std::string properties = "species:S:1:pos:R:3";
  const auto require_one_for_each = [&](const std::string& name, const std::vector<Vector3>& vectors) {
    if (vectors.size() != structure.elements.size())
      fail<ShapeError>("write_structures: there are ", vectors.size(), " of ", name, " for ",
                       structure.elements.size(), " atoms");
  };
  require_one_for_each("positions", structure.positions);
  for (const auto& [name, vectors] : columns) {
    require_one_for_each(name, vectors);
    if (xyz_token(name) != name || name.find(':') != std::string::npos)
      fail("write_structures: ", excerpt(name), " cannot name a column");
    properties += ':' + name + ":R:3";
  }
  const Cell& cell = structure.cell;
  auto pairs = structure.info;
  if (cell.vectors != Matrix3{}) pairs["Lattice"] = numbers_text(cell.vectors);
  pairs["Properties"] = properties;
  pairs["pbc"] =
      text(cell.periodic[0] ? 'T' : 'F', cell.periodic[1] ? " T" : " F", cell.periodic[2] ? " T" : " F");
  if (structure.energy) pairs["energy"] = exact_text(*structure.energy);
  if (structure.stress) pairs["stress"] = numbers_text(*structure.stress);
  std::string record = text(structure.elements.size(), '\n');
  for (const auto& [key, value] : pairs) record += xyz_token(key) + '=' + xyz_token(value) + ' ';
  record.back() = '\n';
  for (std::size_t atom = 0; atom < structure.elements.size(); ++atom) {
    if (!is_element(structure.elements[atom]))
      fail<DataError>("write_structures: no element has the atomic number ", structure.elements[atom]);
    record.append(element_symbol(structure.elements[atom]))
        .append(" ")
        .append(numbers_text({&structure.positions[atom], 1}));
    for (const auto& [name, vectors] : columns) record += ' ' + numbers_text({&vectors[atom], 1});
    record += '\n';
  }
  return record;
}

}  // namespace detail

/// Every frame of a plain or extended XYZ file, which may be gzipped.
inline std::vector<Structure> read_structures(const std::filesystem::path& path, const LabelKeys& keys = {}) {
  detail::StructureReader reader(path, keys);
  std::vector<Structure> structures;
  while (auto structure = reader.next()) structures.push_back(std::move(*structure));
  if (structures.empty()) detail::fail_in(path, "the file is empty");
  return structures;
}

/// As extended XYZ, with ASE's names. If it fails, a file already there is untouched.
inline void write_structures(const std::filesystem::path& path, const std::vector<Structure>& structures) {
  std::string bytes;
  for (const Structure& structure : structures) bytes += detail::xyz_record(structure);
  detail::write_file(path, bytes);
}

}  // namespace posta

#pragma once

#include <cmath>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "posta/chemistry/molecule.hpp"
#include "posta/chemistry/xyz_comment.hpp"

// Not part of posta.hpp, because it needs zlib.

namespace posta {
namespace detail {

/// From an atomic number, or a symbol in any case that may be numbered, as in C12.
inline std::optional<int> parse_element(std::string_view word) {
  if (const auto number = parse_number<int>(word)) return is_element(*number) ? number : std::nullopt;
  std::string symbol = lowercase(word.substr(0, word.find_last_not_of("0123456789") + 1));
  if (symbol.empty() || symbol[0] < 'a' || symbol[0] > 'z') return std::nullopt;
  symbol[0] = static_cast<char>(symbol[0] - 'a' + 'A');
  const bool heavy_hydrogen = symbol == "D" || symbol == "T";
  return heavy_hydrogen ? 1 : atomic_number(symbol);
}

/// Whether the atoms may come within reach of their periodic images. A molecule in a large box does not.
inline bool meets_its_images(const Molecule& molecule, const XyzComment& comment) {
  constexpr double reach = 5;
  // Each of the 26 neighbouring cells, by its steps of -1, 0 or 1 along the axes.
  for (int cell = 0; cell < 27 && !comment.lattice.empty(); ++cell) {
    std::array<double, 3> shift{};
    for (int axis = 0, rest = cell; axis < 3; ++axis, rest /= 3) {
      for (int k = 0; k < 3 && comment.repeats[axis]; ++k)
        shift[k] += ((rest % 3) - 1) * comment.lattice[(3 * axis) + k] * comment.angstroms_per_unit;
    }
    const double length = std::hypot(shift[0], shift[1], shift[2]);
    if (length == 0) continue;
    const auto along = [&](const std::array<double, 3>& at) {
      return ((at[0] * shift[0]) + (at[1] * shift[1]) + (at[2] * shift[2])) / length;
    };
    const auto [first, last] = std::ranges::minmax(molecule.positions, {}, along);
    if (length - (along(last) - along(first)) < reach) return true;
  }
  return false;
}

class XyzReader {
 public:
  explicit XyzReader(const Path& path) : lines_(path) {}

  /// Empty at the end of the file. It calls `use(comment, words)` for each atom's line.
  std::optional<Molecule> next(const auto& use) {
    const std::optional<Index> atoms = read_atom_count();
    if (!atoms) return std::nullopt;
    XyzComment comment = parse_xyz_comment(require_line("the comment line"), lines_);
    Molecule molecule{.name = std::move(comment.name), .properties = std::move(comment.properties)};
    // A corrupt count must not cause a huge allocation.
    molecule.elements.reserve(std::min<Index>(*atoms, 1024));
    molecule.positions.reserve(molecule.elements.capacity());
    bool has_charges = false;
    double charge = 0;
    for (Index atom = 0; atom < *atoms; ++atom) {
      const auto line = lines_.next();
      if (!line) lines_.fail("the file ends after ", atom, " of ", *atoms, " atoms");
      const Words words = split_words(*line);
      if (words.size() < comment.columns.count) {
        lines_.fail("atom ", atom + 1, " of ", *atoms, " needs ", comment.columns.count, " columns, not ",
                    excerpt(*line));
      }
      add_atom(molecule, words, comment.columns);
      use(comment, words);
      for (double& coordinate : molecule.positions.back()) coordinate *= comment.angstroms_per_unit;
      if (const auto column = comment.columns.initial_charge)
        charge += parse_scientific(words[*column]).value_or(0);
      has_charges = has_charges || words.size() > comment.columns.count;
    }
    if (std::abs(charge) > 0.5) molecule.properties.try_emplace("charge", std::round(charge));
    tell_of_units(molecule, comment);
    if (meets_its_images(molecule, comment)) molecule.properties["periodic"] = 1;
    // Converters keep QM9's comment line, but drop the charges and what follows them.
    if (comment.is_qm9 && has_charges) skip_qm9_ending();
    return molecule;
  }

  std::optional<Molecule> next() {
    return next([](const XyzComment& /*comment*/, const Words& /*words*/) {});
  }

 private:
  static constexpr Index most_atoms = 10'000'000;

  std::string_view require_line(const char* what) {
    const auto line = lines_.next();
    if (!line) lines_.fail("the file ends before ", what);
    return *line;
  }

  std::optional<Index> read_atom_count() {
    auto line = lines_.next();
    while (line && trim(*line).empty()) line = lines_.next();
    if (!line) return std::nullopt;
    const auto count = parse_number<Index>(trim(*line));
    if (!count) lines_.fail("expected the number of atoms, not ", excerpt(*line));
    if (*count < 1 || *count > most_atoms)
      lines_.fail("the number of atoms must be from 1 to ", most_atoms, ", not ", *count);
    return count;
  }

  /// Free text is no ground for converting, but with no bond short enough for ångström it is one for doubt.
  static void tell_of_units(const Molecule& molecule, const XyzComment& comment) {
    if (comment.angstroms_per_unit != 1)
      return tell("note: some molecules' positions are converted to ångström, as their units say");
    const auto& at = molecule.positions;
    const auto is_bonded_to_last = [&](const std::array<double, 3>& other) {
      return std::hypot(other[0] - at.back()[0], other[1] - at.back()[1], other[2] - at.back()[2]) < 1.7;
    };
    if (comment.mentions_bohr && at.size() > 1 && std::none_of(at.begin(), at.end() - 1, is_bonded_to_last))
      warn(
          "some molecules' positions may be in bohr, and are read as ångström; if so, write units=bohr in "
          "their comments");
  }

  void add_atom(Molecule& molecule, const Words& words, const XyzColumns& columns) const {
    const auto element = parse_element(words[columns.element]);
    if (!element) lines_.fail("unknown element ", excerpt(words[columns.element]));
    molecule.elements.push_back(*element);
    molecule.positions.push_back({coordinate(words[columns.position]),
                                  coordinate(words[columns.position + 1]),
                                  coordinate(words[columns.position + 2])});
  }

  double coordinate(std::string_view word) const {
    const auto value = parse_scientific(word);
    if (!value || !std::isfinite(*value))
      lines_.fail("the coordinate ", excerpt(word), " is not a finite number");
    return *value;
  }

  void skip_qm9_ending() {
    require_line("the QM9 record's frequencies");
    require_line("the QM9 record's SMILES");
    const std::string_view last = require_line("the QM9 record's InChI");
    if (!trim(last).starts_with("InChI")) lines_.fail("expected the QM9 record's InChI, not ", excerpt(last));
  }

  LineReader lines_;
};

/// "water" for water.xyz and for water.xyz.gz.
inline std::string stem_under_gzip(const Path& path) {
  return (lowercase(path.extension().string()) == ".gz" ? path.stem() : path).stem().string();
}

}  // namespace detail

/// The molecules of a plain, extended or QM9 XYZ file, which may be gzipped.
///
/// A QM9 molecule is named as "gdb_5", with the properties A B C mu alpha homo lumo gap r2 zpve U0 U H G Cv.
/// In other files each key=number on the comment line is a property, a vector `dipole` gives its length as
/// `mu`, and the name is the key `name` or else the file's: "water", or "water:2" for the second of several.
/// Atoms that come near their images in a periodic `Lattice` get the property `periodic`.
inline std::vector<Molecule> read_xyz(const std::filesystem::path& path) {
  detail::XyzReader reader(path);
  std::vector<Molecule> molecules;
  while (auto molecule = reader.next()) molecules.push_back(std::move(*molecule));
  if (molecules.empty()) detail::fail_in(path, "the file is empty");
  const std::string stem = detail::stem_under_gzip(path);
  for (std::size_t i = 0; i < molecules.size(); ++i) {
    if (molecules[i].name.empty())
      molecules[i].name = molecules.size() == 1 ? stem : stem + ':' + std::to_string(i + 1);
  }
  return molecules;
}

}  // namespace posta

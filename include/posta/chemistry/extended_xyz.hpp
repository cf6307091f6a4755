#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "posta/chemistry/labels.hpp"
#include "posta/chemistry/xyz.hpp"

// Structures with their energies, forces and stress, in the files of ASE, MACE and NequIP.
namespace posta {

namespace detail {

inline Cell cell_of(const XyzComment& comment) {
  for (const char* name : {"lattice", "cell"}) {
    const auto lattice = entry_named(comment.pairs, name);
    if (lattice == comment.pairs.end()) continue;
    const std::vector<double> numbers = finite_numbers(*lattice, {9});
    Cell cell{.periodic = comment.repeats};
    for (std::size_t i = 0; i < 9; ++i) cell.vectors[i / 3][i % 3] = numbers[i] * comment.angstroms_per_unit;
    return cell;
  }
  if (entry_named(comment.pairs, "pbc") != comment.pairs.end() && comment.repeats != Cell().periodic)
    fail<DataError>("pbc says that the atoms repeat, and there is no Lattice");
  return {};
}

/// With its labels still among its `info` and `arrays`. Empty at the end of the file.
inline std::optional<Structure> next_frame(XyzReader& reader) {
  Structure frame;
  bool is_first_atom = true;
  auto molecule = reader.next([&](const XyzComment& comment, const Words& words) {
    if (std::exchange(is_first_atom, false)) {
      frame.cell = cell_of(comment);
      frame.info = comment.pairs;
    }
    for (const auto& [name, column] : comment.columns.vectors) {
      if (column == comment.columns.position) continue;
      if (comment.angstroms_per_unit != 1)
        fail<DataError>("its lengths are not in ångström, which leaves the unit of ", excerpt(name),
                        " in doubt");
      Vector3& vector = frame.arrays[name].emplace_back();
      for (std::size_t axis = 0; axis < 3; ++axis)
        vector[axis] = parse_scientific(words[column + axis]).value_or(std::nan(""));
    }
    for (const auto& [name, place] : comment.columns.others) {
      const auto own = std::span(words).subspan(place.first, place.second - place.first);
      frame.other_columns[name].push_back(join(own, " "));
    }
  });
  if (!molecule) return std::nullopt;
  std::erase_if(frame.info, [](const auto& pair) {
    constexpr std::array used{"properties", "lattice", "cell", "pbc", "unit", "units", "length_unit"};
    return std::ranges::count(used, lowercase(pair.first)) > 0;
  });
  frame.elements = std::move(molecule->elements);
  frame.positions = std::move(molecule->positions);
  return frame;
}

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

inline void require_column(const std::string& name, const std::vector<std::string>& cells) {
  const Words parts = split_words(name, ":");
  const auto fits = [&](const std::string& cell) {
    return cell.find_first_of("\r\n") == std::string::npos &&
           text(split_words(cell, " \t").size()) == parts.back();
  };
  if (xyz_token(name) != name || parts.size() != 3 || !std::ranges::all_of(cells, fits))
    fail("write_structures: ", excerpt(name), " is not the name:type:width of its column");
}

/// The count of atoms, and the comment line.
inline std::string xyz_heading(const Structure& structure, const std::string& properties) {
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
  return record;
}

inline std::string xyz_record(const Structure& structure) {
  std::vector<std::pair<std::string, std::vector<Vector3>>> columns;
  if (!structure.forces.empty()) columns.emplace_back("forces", structure.forces);
  for (const auto& [name, vectors] : structure.arrays) {
    if (name != "forces" || structure.forces.empty()) columns.emplace_back(name, vectors);
  }
  std::string properties = "species:S:1:pos:R:3";
  const auto require_one_for_each = [&](const std::string& name, const auto& vectors) {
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
  for (const auto& [name, cells] : structure.other_columns) {
    require_one_for_each(name, cells);
    require_column(name, cells);
    properties += ':' + name;
  }
  std::string record = xyz_heading(structure, properties);
  for (std::size_t atom = 0; atom < structure.elements.size(); ++atom) {
    if (!is_element(structure.elements[atom]))
      fail<DataError>("write_structures: no element has the atomic number ", structure.elements[atom]);
    record.append(element_symbol(structure.elements[atom]))
        .append(" ")
        .append(numbers_text({&structure.positions[atom], 1}));
    for (const auto& [name, vectors] : columns) record += ' ' + numbers_text({&vectors[atom], 1});
    for (const auto& [name, cells] : structure.other_columns) record += ' ' + cells[atom];
    record += '\n';
  }
  return record;
}

}  // namespace detail

/// Every frame of a plain or extended XYZ file, which may be gzipped.
inline std::vector<Structure> read_structures(const std::filesystem::path& path, const LabelKeys& keys = {}) {
  detail::XyzReader reader(path);
  std::vector<Structure> frames;
  // Counted from 1; 0 while a fault would be the whole file's.
  std::size_t number = 1;
  try {
    for (; auto frame = detail::next_frame(reader); ++number) frames.push_back(std::move(*frame));
    number = 0;
    if (frames.empty()) detail::fail_in(path, "the file is empty");
    const detail::LabelNames names(frames, keys);
    while (number < frames.size()) names.take_labels(frames[number++]);
  } catch (const DataError& error) {
    detail::fail_in(path, number > 0 ? detail::text("frame ", number, ": ") : "", error.what());
  }
  return frames;
}

/// As extended XYZ, with ASE's names. If it fails, a file already there is untouched.
inline void write_structures(const std::filesystem::path& path, const std::vector<Structure>& structures) {
  std::string bytes;
  for (const Structure& structure : structures) bytes += detail::xyz_record(structure);
  detail::write_file(path, bytes);
}

}  // namespace posta

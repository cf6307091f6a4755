#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "posta/chemistry/molecule.hpp"
#include "posta/chemistry/xyz_text.hpp"

// The second line of an XYZ record: QM9's properties, extended XYZ's key=value pairs, or free text.

namespace posta::detail {

/// Where an atom's line has its element and its x, y and z, and how many words the line needs.
struct XyzColumns {
  std::size_t element = 0;
  std::size_t position = 1;
  std::size_t count = 4;
  /// Where ASE keeps an ion's charge.
  std::optional<std::size_t> initial_charge{};
  /// Where each quantity of three numbers starts.
  std::map<std::string, std::size_t> vectors{};
  /// Where each other one starts and ends, under its name:type:width.
  std::map<std::string, std::pair<std::size_t, std::size_t>> others{};
};

struct XyzComment {
  std::string name{};
  std::map<std::string, double> properties{};
  XyzColumns columns{};
  bool is_qm9 = false;
  /// The cell's three vectors, or nothing, and whether the atoms repeat along each.
  std::vector<double> lattice{};
  std::array<bool, 3> repeats{true, true, true};
  /// Of the positions and the cell.
  double angstroms_per_unit = 1;
  bool mentions_bohr = false;
  bool has_dipole_in_debye = false;
  /// Every key, with its value's text.
  std::map<std::string, std::string> pairs{};
};

/// `words` are "gdb", the id and the properties.
inline XyzComment parse_qm9_comment(const Words& words, const LineReader& lines) {
  constexpr std::array names{"A",  "B",    "C",  "mu", "alpha", "homo", "lumo", "gap",
                             "r2", "zpve", "U0", "U",  "H",     "G",    "Cv"};
  const std::size_t count = words.size() - 2;
  if (count != names.size() && count != 0)
    lines.fail("a QM9 record has ", names.size(), " properties, not ", count);
  XyzComment comment{.name = std::string("gdb_").append(words[1]), .is_qm9 = true};
  for (std::size_t i = 0; i < count; ++i) {
    const auto value = parse_scientific(words[i + 2]);
    if (!value) lines.fail("the property ", names[i], " is ", excerpt(words[i + 2]), ", not a number");
    comment.properties.emplace(names[i], *value);
  }
  return comment;
}

/// From a list such as species:S:1:pos:R:3, which gives each quantity's name, type and width.
inline XyzColumns parse_columns(std::string_view list, const LineReader& lines) {
  const Words words = split_words(list, ":");
  std::optional<std::size_t> element;
  std::optional<std::size_t> position;
  std::optional<std::size_t> initial_charge;
  std::map<std::string, std::size_t> vectors;
  decltype(XyzColumns::others) others;
  std::size_t count = 0;
  for (std::size_t i = 0; i < words.size(); i += 3) {
    const int width = i + 2 < words.size() ? parse_number<int>(words[i + 2]).value_or(0) : 0;
    if (width < 1) lines.fail("Properties must list name:type:width, not ", excerpt(list));
    const std::string name = lowercase(words[i]);
    const auto is = [&](int wanted, const char* one, const char* other) {
      return width == wanted && (name == one || name == other);
    };
    const bool is_number = is(1, "z", "numbers");
    const bool is_symbol = is(1, "species", "element");
    // Where a file has both, the species may be a force field's labels.
    if (is_number || (is_symbol && !element)) element = count;
    if (is(3, "pos", "positions")) position = count;
    if (width == 1 && name == "initial_charges") initial_charge = count;
    if (width == 3 && words[i + 1].find_first_of("LS") == std::string_view::npos) {
      vectors.emplace(words[i], count);
    } else if (!is_number && !is_symbol) {
      others.emplace(text(words[i], ':', words[i + 1], ':', width), std::pair(count, count + width));
    }
    count += width;
  }
  if (!element) lines.fail("Properties has neither species:S:1 nor Z:I:1");
  if (!position) lines.fail("Properties has no pos:R:3");
  return {*element, *position, count, initial_charge, std::move(vectors), std::move(others)};
}

/// Takes a quoted or bracketed text off the front of `rest`. Empty if none starts there, or it never closes.
inline std::optional<std::string> take_enclosed(std::string_view& rest) {
  constexpr std::string_view openers = "\"'{[";
  constexpr std::string_view closers = "\"'}]";
  if (rest.empty()) return std::nullopt;
  const std::size_t kind = openers.find(rest.front());
  if (kind == std::string_view::npos) return std::nullopt;
  const char closer = closers[kind];
  std::string inside;
  // Only square brackets nest, as a matrix's do.
  for (std::size_t i = 1, depth = 1; i < rest.size(); ++i) {
    if (closer == ']' && rest[i] == '[') ++depth;
    if (rest[i] == closer && --depth == 0) {
      rest.remove_prefix(i + 1);
      return inside;
    }
    if (rest[i] == '\\' && i + 1 < rest.size()) ++i;
    inside += rest[i];
  }
  return std::nullopt;
}

/// Takes a key or a value, and the spaces around it, off the front of `rest`.
inline std::string take_token(std::string_view& rest, std::string_view enders) {
  rest = trim(rest);
  std::optional<std::string> token = take_enclosed(rest);
  if (!token) {
    token = rest.substr(0, rest.find_first_of(enders));
    rest.remove_prefix(token->size());
  }
  rest = trim(rest);
  return *token;
}

/// Empty unless `value` is nothing but numbers.
inline std::vector<double> parse_numbers(std::string_view value) {
  std::vector<double> numbers;
  for (const std::string_view word : split_words(value, " \t,;[]")) {
    const auto number = parse_scientific(word);
    if (!number) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

/// `units` may as well be a wavelength's, but nothing other than a length is in bohr.
inline double angstroms_in(std::string_view unit, bool is_of_length) {
  const std::string word = lowercase(unit);
  if (word == "bohr" || (is_of_length && word == "au")) return 0.529177210903;
  if (is_of_length && word == "nm") return 10;
  return is_of_length && word == "pm" ? 0.01 : 1;
}

inline void add_pair(XyzComment& comment, const std::string& key, std::string_view value,
                     const LineReader& lines) {
  const std::string lowered = lowercase(key);
  comment.pairs[key] = value;
  if (lowered == "properties") {
    comment.columns = parse_columns(value, lines);
  } else if (lowered == "name") {
    comment.name = decode_text(value);
  } else if (lowered == "pbc") {
    const Words flags = split_words(value, " \t,");
    for (std::size_t axis = 0; axis < 3 && !flags.empty(); ++axis)
      comment.repeats[axis] = flags[axis % flags.size()].find_first_of("Ff0") != 0;
  } else if (lowered == "unit" || lowered == "units" || lowered == "length_unit") {
    comment.angstroms_per_unit = angstroms_in(value, lowered == "length_unit");
  } else if (lowered.starts_with("dipole_unit")) {
    comment.has_dipole_in_debye = lowercase(value) == "debye" || value == "D";
  } else if (const auto numbers = parse_numbers(value); numbers.size() == 1) {
    comment.properties[key] = numbers[0];
  } else if (lowered == "dipole" && numbers.size() == 3) {
    comment.properties[dipole_length] = std::hypot(numbers[0], numbers[1], numbers[2]);
    comment.properties.try_emplace("mu", comment.properties[dipole_length]);
  } else if ((lowered == "lattice" || lowered == "cell") && numbers.size() == 9) {
    comment.lattice = numbers;
  }
}

inline XyzComment parse_xyz_comment(std::string_view line, const LineReader& lines) {
  const Words words = split_words(line);
  const bool is_qm9 = words.size() >= 2 && words[0] == "gdb" && parse_number<unsigned>(words[1]) &&
                      line.find('=') == std::string_view::npos;
  if (is_qm9) return parse_qm9_comment(words, lines);
  XyzComment comment{.mentions_bohr = lowercase(line).find("bohr") != std::string::npos};
  while (!line.empty()) {
    const std::string key = take_token(line, " \t=");
    if (!line.starts_with('=')) continue;
    line.remove_prefix(1);
    const std::string_view after_key = line;
    const std::string value = take_token(line, " \t");
    // In "a= b=1" the first key has no value.
    if (after_key.starts_with(' ') && value.find('=') != std::string::npos) {
      line = after_key;
    } else if (!key.empty()) {
      add_pair(comment, key, value, lines);
    }
  }
  if (comment.has_dipole_in_debye) comment.properties.erase(dipole_length);
  return comment;
}

}  // namespace posta::detail

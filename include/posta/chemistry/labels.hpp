#pragma once

#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <vector>

#include "posta/chemistry/structure.hpp"
#include "posta/chemistry/xyz_comment.hpp"

// Which of a file's keys and columns are its energies, forces and stress.
namespace posta {

/// What a file calls the labels, in any case. One that is left empty may have any usual name.
struct LabelKeys {
  std::string energy{};
  std::string forces{};
  /// If it mentions a virial, it is read as one.
  std::string stress{};
};

namespace detail {

/// The entry whose name, in lower case, is `name`; or the end.
auto entry_named(auto& entries, const std::string& name) {
  return std::ranges::find(entries, name, [](const auto& entry) { return lowercase(entry.first); });
}

inline std::vector<double> finite_numbers(const std::pair<const std::string, std::string>& pair,
                                          std::initializer_list<std::size_t> counts) {
  std::vector<double> numbers = parse_numbers(pair.second);
  if (std::ranges::count(counts, numbers.size()) == 0 ||
      !std::ranges::all_of(numbers, [](double x) { return std::isfinite(x); })) {
    fail<DataError>(excerpt(pair.first), " must be ", join(counts, " or "), " finite number",
                    *counts.begin() > 1 ? "s" : "", ", not ", excerpt(pair.second));
  }
  return numbers;
}

/// From nine numbers, or from Voigt's xx, yy, zz, yz, xz and xy.
inline Matrix3 symmetric_matrix(const std::vector<double>& numbers, double factor) {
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

/// Each label has one name in a file, so that a frame which lacks it does not give another theory's in its
/// place.
class LabelNames {
 public:
  /// MACE's names come first, since beside them `energy` and `forces` are some model's.
  LabelNames(const std::vector<Structure>& frames, const LabelKeys& keys) {
    std::set<std::string> pairs;
    std::set<std::string> columns;
    for (const Structure& frame : frames) {
      for (const auto& [name, value] : frame.info) pairs.insert(lowercase(name));
      for (const auto& [name, values] : frame.arrays) columns.insert(lowercase(name));
    }
    energy_ = choose(
        pairs, keys.energy, {"energy"},
        {"ref_energy", "dft_energy", "energy_dft", "energy", "total_energy", "totenergy", "free_energy"});
    forces_ = choose(columns, keys.forces, {"force"},
                     {"ref_forces", "ref_force", "dft_forces", "dft_force", "forces_dft", "forces", "force"});
    stress_ = choose(pairs, keys.stress, {"stress", "virial"},
                     {"ref_stress", "ref_virials", "ref_virial", "dft_stress", "stress_dft", "dft_virial",
                      "stress", "virial", "virials"});
    if (keys.energy.empty()) warn_of_passed_over(frames, &Structure::info, energy_, "energy");
    if (keys.forces.empty()) warn_of_passed_over(frames, &Structure::arrays, forces_, "forces");
  }

  /// Moves a frame's labels out of its `info` and `arrays`.
  void take_labels(Structure& frame) const {
    auto& [elements, positions, cell, energy, forces, stress, info, arrays, other_columns] = frame;
    if (const auto found = entry_named(info, energy_); found != info.end() && counts(frame, "energy_")) {
      energy = finite_numbers(*found, {1}).front();
      info.erase(found);
    }
    if (const auto found = entry_named(arrays, forces_); found != arrays.end() && counts(frame, "forces_")) {
      forces = std::move(arrays.extract(found).mapped());
      const auto bad =
          std::ranges::find_if(forces, [](const Vector3& f) { return !std::isfinite(f[0] + f[1] + f[2]); });
      if (bad != forces.end())
        fail<DataError>("the force on atom ", bad - forces.begin() + 1, " is not three finite numbers");
    }
    // A molecule in a box has no volume to speak of.
    if (!cell.is_periodic() || cell.volume() == 0) return;
    const bool is_virial = stress_.find("virial") != std::string::npos;
    if (const auto found = entry_named(info, stress_);
        found != info.end() && counts(frame, is_virial ? "virials_" : "stress_")) {
      stress = symmetric_matrix(finite_numbers(*found, {6, 9}), is_virial ? -1 / cell.volume() : 1);
      info.erase(found);
    }
  }

 private:
  static std::string choose(const std::set<std::string>& present, const std::string& given,
                            const std::vector<std::string>& stems, const std::vector<std::string>& usual) {
    if (!given.empty()) {
      if (!present.contains(lowercase(given)))
        fail<DataError>("no frame has ", excerpt(given), "; they have ",
                        present.empty() ? "none of its kind" : printable(join(present, ", ")));
      return lowercase(given);
    }
    if (const auto found = std::ranges::find_first_of(usual, present); found != usual.end()) return *found;
    for (const std::string& name : present) {
      const auto mentions = [&](const std::string& stem) { return name.find(stem) != std::string::npos; };
      if (std::ranges::any_of(stems, mentions) && !mentions("weight"))
        warn(excerpt(name), " is not read as a label; if it is one, give it as the key of the ",
             stems.front());
    }
    return "";
  }

  /// As when two files have been joined.
  template <class Entries>
  static void warn_of_passed_over(const std::vector<Structure>& frames, Entries Structure::* part,
                                  const std::string& chosen, const std::string& plain) {
    const auto count = std::ranges::count_if(frames, [&](const Structure& frame) {
      const Entries& entries = frame.*part;
      return entry_named(entries, plain) != entries.end() && entry_named(entries, chosen) == entries.end();
    });
    if (count > 0)
      warn(count, " of ", frames.size(), " frames have '", plain, "', which is not read since others have '",
           chosen, "'; use one name, or two files");
  }

  /// MACE's files mark a label that is only a placeholder with a weight of 0.
  static bool counts(const Structure& frame, const std::string& label) {
    return std::ranges::none_of(
        std::array{std::string("config_weight"), "config_" + label + "weight"}, [&](const std::string& key) {
          const auto found = entry_named(frame.info, key);
          const double weight = found == frame.info.end() ? 1 : finite_numbers(*found, {1}).front();
          if (weight != 0 && weight != 1)
            warn("some frames have a ", key, "; one of 0 leaves the label out, and any other counts as 1");
          return weight == 0;
        });
  }

  std::string energy_;
  std::string forces_;
  std::string stress_;
};

}  // namespace detail
}  // namespace posta

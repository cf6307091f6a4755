#pragma once

#include <array>
#include <optional>
#include <string_view>

// The periodic table, by atomic number.

namespace posta::detail {

inline constexpr int element_count = 118;

inline bool is_element(int number) { return number >= 1 && number <= element_count; }

/// Empty for a number that is no element's.
inline std::string_view element_symbol(int number) {
  static constexpr std::array<std::string_view, element_count> symbols{
      "H",  "He", "Li", "Be", "B",  "C",  "N",  "O",  "F",  "Ne", "Na", "Mg", "Al", "Si", "P",  "S",  "Cl",
      "Ar", "K",  "Ca", "Sc", "Ti", "V",  "Cr", "Mn", "Fe", "Co", "Ni", "Cu", "Zn", "Ga", "Ge", "As", "Se",
      "Br", "Kr", "Rb", "Sr", "Y",  "Zr", "Nb", "Mo", "Tc", "Ru", "Rh", "Pd", "Ag", "Cd", "In", "Sn", "Sb",
      "Te", "I",  "Xe", "Cs", "Ba", "La", "Ce", "Pr", "Nd", "Pm", "Sm", "Eu", "Gd", "Tb", "Dy", "Ho", "Er",
      "Tm", "Yb", "Lu", "Hf", "Ta", "W",  "Re", "Os", "Ir", "Pt", "Au", "Hg", "Tl", "Pb", "Bi", "Po", "At",
      "Rn", "Fr", "Ra", "Ac", "Th", "Pa", "U",  "Np", "Pu", "Am", "Cm", "Bk", "Cf", "Es", "Fm", "Md", "No",
      "Lr", "Rf", "Db", "Sg", "Bh", "Hs", "Mt", "Ds", "Rg", "Cn", "Nh", "Fl", "Mc", "Lv", "Ts", "Og"};
  return is_element(number) ? symbols[number - 1] : std::string_view();
}

/// The symbol is spelt as in the table: "Cl", not "CL".
inline std::optional<int> atomic_number(std::string_view symbol) {
  for (int number = 1; number <= element_count; ++number) {
    if (element_symbol(number) == symbol) return number;
  }
  return std::nullopt;
}

/// On Pauling's scale, with a neutral 2 for an element that has no value there.
inline double electronegativity(int number) {
  constexpr double neutral = 2;
  // clang-format off
  static constexpr std::array known{
      2.20, neutral,                                                                             // H to He
      0.98, 1.57, 2.04, 2.55, 3.04, 3.44, 3.98, neutral,                                         // Li to Ne
      0.93, 1.31, 1.61, 1.90, 2.19, 2.58, 3.16, neutral,                                         // Na to Ar
      0.82, 1.00, 1.36, 1.54, 1.63, 1.66, 1.55, 1.83, 1.88, 1.91, 1.90, 1.65,                    // K to Zn
      1.81, 2.01, 2.18, 2.55, 2.96, 3.00,                                                        // Ga to Kr
      0.82, 0.95, 1.22, 1.33, 1.60, 2.16, 1.90, 2.20, 2.28, 2.20, 1.93, 1.69,                    // Rb to Cd
      1.78, 1.96, 2.05, 2.10, 2.66, 2.60,                                                        // In to Xe
      0.79, 0.89,                                                                                // Cs to Ba
      1.10, 1.12, 1.13, 1.14, 1.13, 1.17, 1.20, 1.20, 1.10, 1.22, 1.23, 1.24, 1.25, 1.10, 1.27,  // La to Lu
      1.30, 1.50, 2.36, 1.90, 2.20, 2.20, 2.28, 2.54, 2.00,                                      // Hf to Hg
      1.62, 2.33, 2.02, 2.00, 2.20, 2.20,                                                        // Tl to Rn
      0.70, 0.90,                                                                                // Fr to Ra
      1.10, 1.30, 1.50, 1.38, 1.36, 1.28, 1.30, 1.30, 1.30, 1.30, 1.30, 1.30, 1.30, 1.30};       // Ac to No
  // clang-format on
  return number >= 1 && number <= std::ssize(known) ? known[number - 1] : neutral;
}

}  // namespace posta::detail

#pragma once

#include <vector>

#include "posta/core/settings.hpp"
#include "posta/nn/network.hpp"
#include "posta/potential/harmonics.hpp"

namespace posta {

/// A potential's network, after MACE (Batatia et al., 2022). Its energy is the same under rotation,
/// reflection, translation and any order of the atoms, and its forces and stress are that energy's
/// derivatives.
struct Equivariant {
  Index channels = 32;
  /// Each carries word of an atom one `cutoff` further.
  Index layers = 2;
  /// Of the spherical harmonics in which an atom sees its neighbours, from 1 to 3.
  Index degree = 2;
  /// In ångström.
  double cutoff = 5;
  /// The number of functions of distance.
  Index basis = 16;
};

namespace detail {

inline void check(const Equivariant& network) {
  const auto require = [](const char* name, auto value, double low, double end) {
    require_within("Equivariant", name, static_cast<double>(value), low, end);
  };
  require("channels", network.channels, 1, 1e4);
  require("layers", network.layers, 1, 100);
  require("degree", network.degree, 1, highest_degree + 1);
  require("cutoff", network.cutoff, 1, 100);
  require("basis", network.basis, 2, 1e4);
}

template <class T>
class EquivariantNetwork;

/// With what `fit_potential` finds in the training data.
struct PotentialForm : Equivariant {
  std::vector<Index> elements{};
  /// For each of the elements, the energy that an atom adds before the network.
  std::vector<double> references{};
  /// [elements, elements]. It projects a composition on those whose energy the training data leaves open.
  std::vector<double> open_compositions{};
  /// How many an atom usually has.
  double neighbours = 1;
  Index most_atoms = 1;
  bool has_energies = false;
  bool has_forces = false;
  bool has_stress = false;

  template <class T>
  [[gnu::noinline]] EquivariantNetwork<T> build(NetworkSpec spec) const {
    check(*this);
    const std::size_t count = elements.size();
    if (count == 0 || references.size() != count || open_compositions.size() != count * count ||
        !(neighbours >= 1) || most_atoms < 1 || spec.target_shape[-1] != 3)
      fail("its potential is damaged");
    return {*this, spec.random};
  }
};

template <>
struct Fields<Equivariant> {
  static constexpr const char* name = "equivariant";

  static void each(auto& self, const auto& visit) {
    visit("channels", self.channels);
    visit("layers", self.layers);
    visit("degree", self.degree);
    visit("cutoff", self.cutoff);
    visit("basis", self.basis);
  }
};

template <>
struct Fields<PotentialForm> : Fields<Equivariant> {
  static void each(auto& self, const auto& visit) {
    Fields<Equivariant>::each(self, visit);
    visit("elements", self.elements);
    visit("references", self.references);
    visit("open_compositions", self.open_compositions);
    visit("neighbours", self.neighbours);
    visit("most_atoms", self.most_atoms);
    visit("has_energies", self.has_energies);
    visit("has_forces", self.has_forces);
    visit("has_stress", self.has_stress);
  }
};

}  // namespace detail
}  // namespace posta

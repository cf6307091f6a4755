#pragma once

#include <algorithm>
#include <map>
#include <posta/posta.hpp>
#include <set>
#include <string>
#include <vector>

#include "../../cli/flags.hpp"

namespace task {

/// What a model's training molecules were like, to hold others against. It is kept in the model's metadata,
/// where release 1.0 kept only the target and the elements.
class TrainingSet {
 public:
  using Notes = std::map<std::string, std::string>;

  explicit TrainingSet(Notes notes) : notes_(std::move(notes)) { notes_.emplace("target", "mu"); }

  TrainingSet(const posta::Splits<std::vector<posta::Molecule>>& splits, const std::string& target)
      : notes_{{"target", target}} {
    const std::vector<posta::Molecule>& molecules = splits.train;
    std::set<posta::Index> elements;
    std::set<std::string> states;
    std::size_t most_atoms = 0;
    for (const posta::Molecule& molecule : molecules) {
      elements.insert(molecule.elements.begin(), molecule.elements.end());
      most_atoms = std::max(most_atoms, molecule.elements.size());
    }
    // Whether a run starts must not depend on where the seed puts a lone ion.
    for (const auto* part : {&splits.train, &splits.validation, &splits.test}) {
      for (const posta::Molecule& molecule : *part) states.insert(state_of(molecule));
    }
    notes_["elements"] = posta::detail::join(elements, ",");
    notes_["states"] = posta::detail::join(states, "");
    notes_["most_atoms"] = std::to_string(most_atoms);
    if (target == "mu")
      notes_["unit"] = std::ranges::all_of(molecules, is_in_e_angstrom) ? e_angstrom : "debye";
  }

  const Notes& notes() const { return notes_; }
  const std::string& target() const { return notes_.at("target"); }

  /// Empty if they were not noted.
  std::vector<posta::Index> elements() const { return numbers("elements"); }

  /// Refuses molecules of which the model can know nothing, and warns of far larger ones.
  void admit(const std::vector<posta::Molecule>& molecules) const {
    const std::vector<posta::Index> known = elements();
    for (const posta::Molecule& molecule : molecules) {
      const auto refuse = [&](const auto&... cause) {
        throw posta::DataError(cli::text("molecule '", molecule.name, "' ", cause...));
      };
      for (const int element : molecule.elements) {
        if (!known.empty() && std::ranges::count(known, element) == 0)
          refuse("has the element ", posta::detail::element_symbol(element),
                 ", which no training molecule has");
      }
      if (molecule.properties.contains("periodic"))
        refuse(
            "meets its images in a periodic Lattice, which this network cannot see; if it is on its own, "
            "give it pbc=\"F F F\"");
      if (notes_.contains("states") && notes_.at("states").find(state_of(molecule)) == std::string::npos)
        refuse("has ", state_of(molecule),
               ", and the network, which sees neither charge nor spin, was trained only on ",
               notes_.at("states"));
    }
    warn_of_size(molecules);
  }

  /// Admitted, and with their dipoles in the model's unit.
  posta::MoleculeDataset dataset(std::vector<posta::Molecule> molecules) const {
    admit(molecules);
    constexpr double debyes_in_e_angstrom = 4.80320471;
    for (posta::Molecule& molecule : molecules) {
      if (target() != "mu" || !molecule.properties.contains("mu")) continue;
      const bool is_vector = is_in_e_angstrom(molecule);
      molecule.properties.erase("dipole_length");
      if (!notes_.contains("unit")) {
        if (is_vector)
          cli::warn(
              "ASE writes dipole vectors in e·Å, and this model does not say whether its unit is that or "
              "debye");
      } else if (is_vector != (notes_.at("unit") == e_angstrom)) {
        molecule.properties["mu"] *= is_vector ? debyes_in_e_angstrom : 1 / debyes_in_e_angstrom;
        cli::warn("mu is taken to be in debye, and a dipole vector in e·Å; all are converted to ",
                  notes_.at("unit"));
      }
    }
    return {std::move(molecules), target()};
  }

 private:
  static constexpr const char* e_angstrom = "e·Å";

  static bool is_in_e_angstrom(const posta::Molecule& molecule) {
    return posta::detail::has_mu_from_vector(molecule);
  }

  std::string state_of(const posta::Molecule& molecule) const {
    const std::string state = posta::detail::hidden_state(molecule, target());
    return cli::text('(', state.empty() ? "no charge or spin" : state, ')');
  }

  std::vector<posta::Index> numbers(const std::string& key) const {
    using List = std::vector<posta::Index>;
    return notes_.contains(key) ? posta::detail::from_text<List>(notes_.at(key)).value_or(List()) : List();
  }

  void warn_of_size(const std::vector<posta::Molecule>& molecules) const {
    const std::vector<posta::Index> most = numbers("most_atoms");
    const auto is_large = [&](const posta::Molecule& one) {
      return !most.empty() && 2 * std::ssize(one.elements) > 3 * most[0] + 4;
    };
    const auto first = std::ranges::find_if(molecules, is_large);
    if (first == molecules.end()) return;
    const auto others = std::count_if(first + 1, molecules.end(), is_large);
    cli::warn("molecule '", first->name, "' has ", first->elements.size(),
              " atoms, and no training molecule had more than ", most[0],
              others > 0 ? cli::text("; ", others, " more are also far larger") : "");
  }

  Notes notes_;
};

}  // namespace task

#pragma once

#include <iostream>
#include <set>
#include <string>
#include <vector>

#include "../task.hpp"
#include "files.hpp"

// How the molecules program fits its network to the data, and applies it.
namespace task {

inline std::vector<posta::Index> elements_in(const std::vector<posta::Molecule>& molecules) {
  std::set<posta::Index> found;
  for (const posta::Molecule& molecule : molecules)
    found.insert(molecule.elements.begin(), molecule.elements.end());
  return {found.begin(), found.end()};
}

/// Before training, so that an hour is not lost to one molecule.
inline void require_elements(const std::vector<posta::Molecule>& molecules,
                             const std::vector<posta::Index>& known) {
  for (const posta::Molecule& molecule : molecules) {
    for (const int element : molecule.elements) {
      if (std::ranges::count(known, element) > 0) continue;
      throw posta::DataError(cli::text("molecule '", molecule.name, "' has the element ",
                                       posta::detail::element_symbol(element),
                                       ", which no training molecule has"));
    }
  }
}

/// QM9's rotational constants and orbital energies do not grow with the molecule, and its other properties
/// do.
inline posta::MessagePassing::Readout readout_for(const std::string& property) {
  using enum posta::MessagePassing::Readout;
  if (property == "mu" || property == "dipole") return dipole;
  return std::set<std::string>{"A", "B", "C", "homo", "lumo", "gap"}.contains(property) ? mean : sum;
}

/// Gives a network with the sum readout each element's share of the target, by least squares.
inline void fit_references(posta::MessagePassing& network, const posta::MoleculeDataset& data) {
  if (network.readout != posta::MessagePassing::Readout::sum) return;
  Eigen::MatrixXd counts(data.size(), network.elements.size());
  for (posta::Index row = 0; row < counts.rows(); ++row) {
    for (posta::Index kind = 0; kind < counts.cols(); ++kind) {
      counts(row, kind) =
          static_cast<double>(std::ranges::count(data.molecules()[row].elements, network.elements[kind]));
    }
  }
  const Eigen::VectorXd targets = as_matrix(data.targets()).col(0);
  // Gauss-Seidel on the normal equations, which needs no more of Eigen and tolerates formulas that are all
  // alike.
  const Eigen::MatrixXd gram = counts.transpose().lazyProduct(counts);
  const Eigen::VectorXd moments = counts.transpose().lazyProduct(targets);
  Eigen::VectorXd shares = Eigen::VectorXd::Zero(counts.cols());
  for (posta::Index update = 0; update < 10'000 * shares.size(); ++update) {
    const posta::Index kind = update % shares.size();
    shares[kind] += (moments[kind] - gram.col(kind).dot(shares)) / gram(kind, kind);
  }
  network.references.assign(shares.begin(), shares.end());
  const double left = (targets - counts.lazyProduct(shares)).norm();
  network.residual_sigma =
      (left + (1e-6 * targets.norm()) + 1e-30) / std::sqrt(static_cast<double>(data.size()));
}

/// One batch at a time, so that one large molecule pads few others.
template <class T>
posta::Prediction predict_molecules(const posta::Model<T>& model,
                                    std::span<const posta::Molecule> molecules) {
  std::vector<posta::Prediction> batches;
  for (std::size_t count = 0; !molecules.empty(); molecules = molecules.subspan(count)) {
    count = std::min<std::size_t>(molecules.size(), 64);
    batches.push_back(model.predict(to_tensor(molecules.first(count))));
  }
  return posta::detail::joined(batches);
}

template <class T>
void report(const Program& program, const posta::Model<T>& model, const posta::MoleculeDataset& test) {
  program.report(model, predict_molecules(model, test.molecules()), test.targets());
}

/// For a later run with --model.
template <class T>
void note_data(posta::Model<T>& model, const std::string& target, const std::vector<posta::Index>& elements) {
  model.metadata()["target"] = target;
  model.metadata()["elements"] = posta::detail::to_text(elements);
}

template <class T>
std::string target_of(const posta::Model<T>& model) {
  return model.metadata().contains("target") ? model.metadata().at("target") : "mu";
}

template <class T>
void predict_file(const Program& program, const posta::Model<T>& model) {
  const std::vector<posta::Molecule> molecules = read_molecules(program.options().predict);
  if (const auto noted = model.metadata().find("elements"); noted != model.metadata().end()) {
    if (const auto known = posta::detail::from_text<std::vector<posta::Index>>(noted->second))
      require_elements(molecules, *known);
  }
  cli::Names names;
  for (const posta::Molecule& molecule : molecules) names.push_back(molecule.name);
  program.write_predictions(predict_molecules(model, molecules), {target_of(model)}, names);
}

}  // namespace task

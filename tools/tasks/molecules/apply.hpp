#pragma once

#include <set>
#include <string>
#include <vector>

#include "../task.hpp"
#include "files.hpp"
#include "training_set.hpp"

// How the molecules program fits its network to the data, and applies it.
namespace task {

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

template <class T>
void predict_file(const Program& program, const posta::Model<T>& model) {
  const TrainingSet training(model.metadata());
  const std::vector<posta::Molecule> molecules = read_molecules(program.options().predict);
  training.admit(molecules);
  cli::Names names;
  for (const posta::Molecule& molecule : molecules) names.push_back(molecule.name);
  program.write_predictions(predict_molecules(model, molecules), {training.target()}, names);
}

}  // namespace task

#pragma once

#include <iostream>
#include <set>
#include <string>
#include <vector>

#include "molecule_files.hpp"
#include "task.hpp"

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

/// Quoted, and kept from being read as a formula by a spreadsheet.
inline std::string csv_text(std::string words) {
  posta::detail::replace_all(words, "\"", "\"\"");
  return (words.find_first_of("=+-@\t\r") == 0 ? "\"'" : "\"") + words + '"';
}

/// One batch at a time, so that one large molecule pads few others.
template <class T>
posta::Prediction predict_molecules(const posta::Model<T>& model,
                                    std::span<const posta::Molecule> molecules) {
  std::vector<posta::Tensor<double>> means;
  std::vector<posta::Tensor<double>> sigmas;
  for (std::size_t count = 0; !molecules.empty(); molecules = molecules.subspan(count)) {
    count = std::min<std::size_t>(molecules.size(), 64);
    const auto [mean, sigma] = model.predict(to_tensor(molecules.first(count)));
    means.push_back(mean);
    sigmas.push_back(sigma);
  }
  return {concat(means, 0), concat(sigmas, 0)};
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
  const posta::Prediction prediction = predict_molecules(model, molecules);
  const auto [lower, upper] = prediction.interval(0.95);
  std::string csv = "name";
  for (const char* column : {"_mean", "_sigma", "_lower", "_upper"})
    csv += ',' + csv_text(target_of(model) + column);
  for (posta::Index row = 0; row < std::ssize(molecules); ++row) {
    csv += '\n' + csv_text(molecules[row].name);
    for (const auto& column : {prediction.mean, prediction.sigma, lower, upper})
      csv += ',' + posta::detail::exact_text(column(row, 0));
  }
  const auto path = program.prediction_output("_predictions.csv");
  posta::detail::write_file(path, csv + '\n');
  std::cout << "Wrote " << molecules.size() << " predictions, with 95% intervals, to " << path.string()
            << '\n';
}

}  // namespace task

#pragma once

#include <cmath>
#include <memory>
#include <vector>

#include "posta/core/warn.hpp"
#include "posta/potential/structure_dataset.hpp"
#include "posta/train/data_sample.hpp"
#include "posta/train/fitted.hpp"
#include "posta/train/novelty_fit.hpp"
#include "posta/uncertainty/calibration_fit.hpp"

// A potential's sigma, which grows atom by atom.
namespace posta::detail {

/// What a potential's method makes of one structure.
struct RawPotential {
  /// [1, slots, 3].
  Prediction prediction;
  /// [atoms, features].
  Tensor<float> features;

  static Index place(Quantity quantity, Index slot) { return (slot * quantity_count) + quantity; }
};

template <class T>
RawPotential predict_lines(const Fitted<T>& model, std::span<double> lines) {
  const AtomTap<T> tap;
  Prediction prediction = model.predict(
      Tensor<double>::borrow({1, std::ssize(lines) / line_width, line_width}, lines), model.sigma_scale);
  return {std::move(prediction), tap.features()};
}

/// How far each atom, and the whole, is from the training data.
class AtomSeparations {
 public:
  /// All are 0 if the summary is empty.
  AtomSeparations(const DataSummary& summary, const Tensor<float>& features, std::span<const double> lines)
      : of_atoms_(features.shape(0)) {
    if (!summary.centres.defined()) return;
    const Index atoms = features.shape(0);
    std::vector<double> squares(atoms);
    std::ranges::transform(summary.measure(features, {atoms}), squares.begin(),
                           [](const Separation& own) { return own.distance * own.distance; });
    // A force is the slope of the neighbours' energies too, and so errs when they are unusual.
    std::vector<double> around = squares;
    std::vector<double> counts(atoms, 1);
    for (Index i = atoms * line_width; i < std::ssize(lines); i += line_width) {
      const std::array ends{static_cast<Index>(-1 - lines[i]), static_cast<Index>(lines[i + 1])};
      for (const int end : {0, 1}) {
        around[ends[end]] += squares[ends[1 - end]];
        counts[ends[end]] += 1;
      }
    }
    for (Index atom = 0; atom < atoms; ++atom)
      of_atoms_[atom] = std::sqrt(std::lerp(squares[atom], around[atom] / counts[atom], 0.75));
    of_whole_ = std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0) / static_cast<double>(atoms));
  }

  Separation of_whole() const { return {of_whole_}; }
  Separation at(Quantity quantity, Index slot) const {
    return {quantity == force_channel ? of_atoms_[slot / 3] : of_whole_};
  }

 private:
  std::vector<double> of_atoms_;
  double of_whole_ = 0;
};

template <class T>
DataSummary summary_of_atoms(const Fitted<T>& model, const StructureDataset& train) {
  std::vector<Tensor<float>> features;
  Index atoms = 0;
  for (const Index row : Random().permutation(train.size())) {
    std::vector<double> lines = train.lines(row);
    features.push_back(predict_lines(model, lines).features);
    atoms += features.back().shape(0);
    if (atoms >= most_summarised_rows) break;
  }
  const Tensor<float> rows = concat(features, 0);
  // The elements differ far more than one element's surroundings do, so the usual ridge would hide those.
  DataSummary summary{.features = Features::network, .projection = whitening_projection(rows, 1e-6)};
  summary.set_unit(rows);
  return summary.of(rows);
}

/// Forces outnumber the energies in training, and leave those a bias that the references can take up.
template <class T>
std::vector<double> references_without_bias(const Fitted<T>& model, const StructureDataset& train,
                                            const PotentialForm& form) {
  CompositionFit biases(form.elements);
  for (const Index row : spread_over(train.size(), 500)) {
    const Structure& structure = train.structure(row);
    if (!structure.energy) continue;
    std::vector<double> lines = train.lines(row);
    const double own =
        root_of_atoms(structure) * predict_lines(model, lines).prediction.mean.data()[energy_channel];
    biases.add(structure, *structure.energy - reference_energy(structure, form) - own);
  }
  std::vector<double> references = biases.references();
  std::ranges::transform(references, form.references, references.begin(), std::plus());
  return references;
}

/// A potential learns the forces first, since they are many. If its energies then fit worse than a constant,
/// the two contradict each other.
inline void warn_of_contradiction(const HeldOutPoints& points) {
  const auto unexplained = [&](Quantity quantity) {
    double errors = 0;
    double labels = 0;
    for (const HeldOutPoint& point : points[quantity]) {
      errors += point.squared_error();
      labels += point.target * point.target;
    }
    return errors / labels;
  };
  if (points[energy_channel].size() >= 5 && unexplained(force_channel) < 0.1 &&
      unexplained(energy_channel) > 2) {
    warn(
        "the forces are learnt, and yet the energies fit worse than a constant; check that the forces are "
        "minus the energy's gradient, in its unit over ångströms");
  }
}

/// Errors grow by so many times their own size with each usual distance. Potentials that were trained on the
/// lower half of a molecule's energies needed this for the highest.
inline constexpr double growth_of_potentials = 12;

template <class T>
Calibration calibrate_potential(const Fitted<T>& model, const StructureDataset& train,
                                const StructureDataset& validation, bool novelty) {
  Calibration start{.outputs = std::vector<OutputCalibration>(quantity_count)};
  if (novelty) start.novelty.summary = summary_of_atoms(model, train);
  HeldOutPoints points(quantity_count);
  std::vector<double> of_wholes;
  for (const Index row : spread_over(validation.size(), 500)) {
    std::vector<double> lines = validation.lines(row);
    const RawPotential raw = predict_lines(model, lines);
    const AtomSeparations apart(start.novelty.summary, raw.features, lines);
    of_wholes.push_back(apart.of_whole().distance);
    validation.for_each_label(validation.structure(row), [&](Quantity quantity, Index slot, double label) {
      points[quantity].push_back(
          point_at(raw.prediction, RawPotential::place(quantity, slot), label, apart.at(quantity, slot)));
    });
  }
  warn_of_contradiction(points);
  std::ranges::sort(of_wholes);
  const double usual_distance = std::max(of_wholes[of_wholes.size() * 4 / 5], 0.05);
  for (Index quantity = 0; quantity < quantity_count; ++quantity) {
    if (points[quantity].empty()) continue;
    const std::vector<HeldOutError> errors = errors_of(points[quantity]);
    double squares = 0;
    for (const HeldOutError& error : errors)
      squares += error.squared_error / static_cast<double>(errors.size());
    start.outputs[quantity] = {.variance = fit_variance(errors),
                               .growth = growth_of_potentials * std::sqrt(squares) / usual_distance};
  }
  CalibrationFitter fitter(std::move(start), points);
  if (novelty) fitter.fit_onset();
  fitter.fit_scales();
  Calibration calibration = fitter.result();
  // A structure's novelty is its rank among structures.
  if (novelty) calibration.novelty.held_out = of_wholes;
  return calibration;
}

}  // namespace posta::detail

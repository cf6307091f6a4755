#pragma once

#include <filesystem>
#include <vector>

#include "posta/core/warn.hpp"
#include "posta/methods/from_file.hpp"
#include "posta/potential/potential_calibration.hpp"

namespace posta {
namespace detail {

inline void require_method_for_potentials(const std::string& name) {
  const auto refuse = [&](const char* reason) { fail("fit_potential: the method '", name, "' ", reason); };
  if (name.ends_with("dropout")) refuse("needs dropout, under which no energy would be conserved");
  if (name == "quantile" || name == "collaborating")
    refuse("takes one number a sample, and a structure has many");
  if (name == "faithful") refuse("would change nothing: a potential's sigma never moves its features");
}

inline void warn_of_uncalibrated_labels(const PotentialForm& form, const std::vector<Structure>& validation) {
  const auto check = [&](bool is_trained, const char* label, Index enough, const auto& has) {
    const Index count = std::ranges::count_if(validation, has);
    if (!is_trained || count >= enough) return;
    if (count == 0) return warn("no validation structure has ", label, ", so that sigma is not calibrated");
    warn("only ", count, " validation structures have ", label, ", so its intervals may be far too narrow");
  };
  check(form.has_energies, "an energy", fewest_calibrating_rows,
        [](const Structure& one) { return one.energy.has_value(); });
  check(form.has_forces, "forces", 1, [](const Structure& one) { return !one.forces.empty(); });
  check(form.has_stress, "a stress", 1, [](const Structure& one) { return one.stress.has_value(); });
}

/// Past the memory's end, the system would kill the program without a word. Measured peaks are 1.5 to 2.3
/// times this bound.
inline void require_room(const Equivariant& network, Index pairs, std::size_t scalar_bytes, double memory) {
  const double least = 4 * static_cast<double>(pairs * network.channels * network.layers * network.degree) *
                       static_cast<double>(scalar_bytes);
  if (memory > 0 && least > memory) {
    fail<DataError>("predict: the structure's ", pairs, " pairs of atoms need over ", std::floor(least / 1e9),
                    " GB of memory, and this machine has ", std::floor(memory / 1e9));
  }
}

/// Builds that round differently fit references that differ in their last bits, so a run keeps its own.
inline void keep_saved_references(PotentialForm& form, const Resumption& resumption) {
  PotentialForm saved;
  resumption.complete_architecture(saved);
  const auto is_near = [](double a, double b) { return std::abs(a - b) <= 1e-6 * (1 + std::abs(a)); };
  for (const auto part : {&PotentialForm::references, &PotentialForm::open_compositions}) {
    if (std::ranges::equal(form.*part, saved.*part, is_near)) form.*part = saved.*part;
  }
}

}  // namespace detail

/// Each value is the mean of a Gaussian. A sigma is infinite if the training data had no label of its kind,
/// as is the energy's for a composition that those in training do not add up to.
struct PotentialPrediction {
  double energy = 0;
  double energy_sigma = 0;
  std::vector<Vector3> forces{};
  std::vector<Vector3> forces_sigma{};
  /// As `Structure::stress`; 0 without a periodic cell that has a volume.
  Matrix3 stress{};
  Matrix3 stress_sigma{};
  /// From 0 to 1: the share of held-out structures whose atoms were nearer to the training data. NaN if the
  /// potential was trained without novelty.
  double novelty = 0;
};

/// An interatomic potential: what `fit_potential` and `load_potential` return. Any number of threads may use
/// its const functions at once.
template <class T = float>
class Potential {
 public:
  explicit Potential(Model<T> model)
      : model_(std::move(model)),
        network_(detail::read_setting<detail::PotentialForm>(fitted().recipe, "posta.architecture")) {}

  [[gnu::noinline]] PotentialPrediction predict(const Structure& structure) const {
    using detail::Quantity;
    std::vector<double> lines = detail::about(
        "the structure", [&] { return detail::lines_of(structure, network_.elements, network_.cutoff); });
    const Index pairs = (std::ssize(lines) / detail::line_width) - std::ssize(structure.elements);
    if (fitted().device == Device::cpu)
      detail::require_room(network_, pairs, sizeof(T), detail::physical_memory());
    const detail::RawPotential raw = detail::predict_lines(fitted(), lines);
    detail::require_finite("predict: the predicted energy and forces", raw.prediction.mean);
    detail::require_finite("predict: the predicted sigmas", raw.prediction.sigma);
    const detail::Novelty& novelty = calibration().novelty;
    const detail::AtomSeparations apart(novelty.summary, raw.features, lines);
    const std::array is_known{network_.has_energies && !detail::has_open_composition(structure, network_),
                              network_.has_forces, network_.has_stress};
    // Beyond the training structures' size, all the atoms may well err alike.
    const double repeats = std::max(
        static_cast<double>(structure.elements.size()) / static_cast<double>(network_.most_atoms), 1.0);
    const auto read = [&](Quantity quantity, Index slot, double factor, double& mean, double& sigma) {
      const Index place = detail::RawPotential::place(quantity, slot);
      detail::calibrate_element(raw.prediction, place, calibration().outputs[quantity],
                                apart.at(quantity, slot).reach(novelty.onset), 0);
      mean += factor * raw.prediction.mean.data()[place];
      sigma = factor * raw.prediction.sigma.data()[place] *
              (quantity == detail::force_channel ? 1 : std::sqrt(repeats));
      if (!is_known[quantity]) sigma = detail::infinity;
    };

    const std::vector<Vector3> zeros(structure.elements.size());
    PotentialPrediction result{
        .energy = detail::reference_energy(structure, network_),
        .forces = zeros,
        .forces_sigma = zeros,
        .novelty = novelty.is_on() ? novelty.share_nearer(apart.of_whole()) : std::nan("")};
    const double root = detail::root_of_atoms(structure);
    read(detail::energy_channel, 0, root, result.energy, result.energy_sigma);
    for (Index i = 0; i < 3 * std::ssize(zeros); ++i)
      read(detail::force_channel, i, 1, result.forces[i / 3][i % 3], result.forces_sigma[i / 3][i % 3]);
    const double volume = structure.cell.is_periodic() ? structure.cell.volume() : 0;
    for (Index i = 0; i < 9 && volume > 0; ++i)
      read(detail::virial_channel, i, root / volume, result.stress[i / 3][i % 3],
           result.stress_sigma[i / 3][i % 3]);
    return result;
  }

  const Equivariant& network() const { return network_; }
  /// The atomic numbers that it knows.
  std::vector<int> elements() const { return {network_.elements.begin(), network_.elements.end()}; }
  /// For its history, method and metadata. Only the potential can make its inputs.
  const Model<T>& model() const { return model_; }
  Model<T>& model() { return model_; }

  void to(Device device) { model_.to(device); }
  void save(const std::filesystem::path& path) const { model_.save(path); }

 private:
  const detail::Fitted<T>& fitted() const { return detail::ModelAccess::fitted(model_); }

  /// A checkpoint has none.
  const detail::Calibration& calibration() const {
    static const detail::Calibration none{.outputs =
                                              std::vector<detail::OutputCalibration>(detail::quantity_count)};
    return fitted().calibration ? *fitted().calibration : none;
  }

  Model<T> model_;
  detail::PotentialForm network_;
};

/// Copies of the structures, in three parts. Give the frames of a trajectory `times` or `groups`.
inline Splits<std::vector<Structure>> split(const std::vector<Structure>& structures,
                                            const SplitOptions& options = {}) {
  const Index count = std::ssize(structures);
  const auto rows = detail::split_rows(count, options,
                                       detail::dependence_of("split", count, options.groups, options.times));
  const auto copy = [&](const std::vector<Index>& part) {
    std::vector<Structure> some(part.size());
    std::ranges::transform(part, some.begin(), [&](Index row) { return structures[row]; });
    return some;
  };
  return {copy(rows.train), copy(rows.validation), copy(rows.test)};
}

/// Trains on whichever of its energy, forces and stress each structure has.
/// `Structures` is deduced only so that braces in its place mean options.
template <class T = float, std::same_as<std::vector<Structure>> Structures>
Potential<T> fit_potential(const Equivariant& network, const std::vector<Structure>& train,
                           const Structures& validation, const FitOptions& options = {},
                           const std::type_identity_t<Method<T>>& method = {}) {
  return detail::made_together("fit_potential", [&] {
    detail::require_method_for_potentials(method.name());
    detail::require_sound_labels("training", train);
    detail::require_sound_labels("validation", validation);
    const detail::Resumption resumption(options, detail::current_ranks());
    Equivariant given = network;
    resumption.complete_architecture(given);
    detail::PotentialForm form = detail::form_for(train, given);
    detail::keep_saved_references(form, resumption);
    detail::warn_of_uncalibrated_labels(form, validation);
    const detail::StructureDataset training("training", train, form);
    const detail::StructureDataset held_out("validation", validation, form);
    FitOptions own = options;
    own.standardize_inputs = false;
    own.standardize_targets = true;
    own.input_units = {};
    own.target_units = training.units();
    const auto describe = [&](const detail::Resumption& /*same*/) {
      detail::Settings settings = detail::describe_architecture(form);
      detail::require_latest_version(settings);
      return settings;
    };
    Model<T> model = detail::fit_new<T>(describe, detail::factory_of<T>(form), training, held_out, own,
                                        method, {.caller_calibrates = true});
    auto& fitted = detail::ModelAccess::fitted(model);
    if (const FitOptions settled = resumption.options(); settled.calibrate) {
      form.references = detail::references_without_bias(fitted, training, form);
      detail::overlay(fitted.recipe, describe(resumption));
      fitted.calibration = std::make_shared<const detail::Calibration>(
          detail::calibrate_potential(fitted, training, held_out, settled.novelty));
    }
    return Potential<T>(std::move(model));
  });
}

/// Holds out `options.validation` of the structures.
template <class T = float>
Potential<T> fit_potential(const Equivariant& network, const std::vector<Structure>& structures,
                           const FitOptions& options = {},
                           const std::type_identity_t<Method<T>>& method = {}) {
  const Index count = std::ssize(structures);
  detail::require_sound_labels("given", structures);
  const auto parts = split(structures, detail::Resumption(options, detail::current_ranks()).hold_out(count));
  FitOptions rest = options;
  rest.groups = rest.times = {};
  return fit_potential<T>(network, parts.train, parts.validation, rest, method);
}

/// Opens a saved potential, or a checkpoint of one, in precision `T`.
template <class T = float>
Potential<T> load_potential(const std::filesystem::path& path, const detail::GivenMethod<T>& method = {}) {
  const SafeTensors file = detail::open_model_file(path);
  return detail::reading(file, [&] {
    if (detail::find_setting(file.metadata, "posta.architecture") != detail::Fields<Equivariant>::name)
      detail::fail("this model is not a potential");
    auto network = detail::read_setting<detail::PotentialForm>(file.metadata, "posta.architecture");
    return Potential<T>(Model<T>(detail::fitted_from<T>(file, network, method)));
  });
}

}  // namespace posta

// A potential's derivatives, symmetries, training and files.
#include <posta/potential.hpp>

#include "../../tools/tasks/potential/copper.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/scratch.hpp"
#include "support/told.hpp"
#include "vectors.hpp"

using namespace posta;
using doctest::Approx;
using test::tensor_of;

namespace {

const Potential<double>& alloy() {
  static const auto potential = load_potential<double>(test::fixture("format/2/potential.safetensors"));
  return potential;
}

std::vector<Structure> alloys() { return read_structures(test::fixture("structures/ase.xyz")); }

/// Every position and vector of the cell, times a matrix.
Structure mapped(Structure structure, const Matrix3& matrix) {
  for (Vector3& position : structure.positions) position = detail::moved_by({}, position, matrix);
  for (Vector3& vector : structure.cell.vectors) vector = detail::moved_by({}, vector, matrix);
  return structure;
}

/// Morse's potential, thousands of eV below 0, for bonds between `shortest` and `longest`.
std::vector<Structure> dimers(Index count, double shortest, double longest, Random random) {
  std::vector<Structure> all(count);
  for (Structure& dimer : all) {
    const double length = random.uniform(shortest, longest);
    const double fall = std::exp(-2 * (length - 1.2));
    const double pull = 4 * fall * (1 - fall);
    dimer = {.elements = {6, 8},
             .positions = {{0, 0, 0}, {0.6 * length, 0.8 * length, 0}},
             .energy = -93'000.1 + ((1 - fall) * (1 - fall)),
             .forces = {{0.6 * pull, 0.8 * pull, 0}, {-0.6 * pull, -0.8 * pull, 0}}};
  }
  return all;
}

Equivariant small_network() { return {.channels = 8, .layers = 1, .degree = 1, .cutoff = 4}; }

}  // namespace

TEST_CASE("a saved potential gives the energies and forces of its twin in PyTorch") {
  const auto expected = SafeTensors::load(test::fixture("structures/expected.safetensors"));
  const auto in_float = load_potential(test::fixture("format/2/potential.safetensors"));
  for (Index i = 0; const Structure& structure : alloys()) {
    const PotentialPrediction said = alloy().predict(structure);
    CHECK(said.energy ==
          Approx(expected.get<double>(detail::text(i, ".torch_energy")).item()).epsilon(1e-10));
    const auto forces = expected.get<double>(detail::text(i++, ".torch_forces"));
    CHECK(test::gap(tensor_of(said.forces), forces) < 1e-10);
    CHECK(test::gap(tensor_of(in_float.predict(structure).forces), forces) < 1e-4);
  }
}

TEST_CASE("a potential of format version 2 has the sigmas that it had, and its checkpoint resumes") {
  std::vector<Structure> structures = alloys();
  const PotentialPrediction said = alloy().predict(structures[1]);
  CHECK(said.energy_sigma == Approx(0.5421082).epsilon(1e-4));
  CHECK(said.forces_sigma[0][0] == Approx(3.896272).epsilon(1e-4));
  CHECK(said.stress_sigma[0][0] == Approx(0.2058010).epsilon(1e-4));

  const test::Scratch scratch;
  std::filesystem::copy_file(test::fixture("format/2/checkpoints/potential.safetensors"), scratch / "run");
  structures.erase(structures.begin() + 2);
  const auto resumed =
      fit_potential<double>({}, structures, structures, {.checkpoint = scratch / "run", .resume = true});
  CHECK(resumed.predict(structures[1]).energy == Approx(12.86694324));
  CHECK(resumed.predict(structures[1]).forces[0][0] == Approx(0.2189205091));
}

TEST_CASE("forces and stress are the energy's finite differences") {
  constexpr double step = 1e-5;
  const Structure cell = alloys()[1];
  const PotentialPrediction said = alloy().predict(cell);
  for (int i = 0; i < 9; ++i) {
    const auto strained = [&](double amount) {
      Matrix3 matrix{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
      matrix[i / 3][i % 3] += amount;
      return alloy().predict(mapped(cell, matrix)).energy;
    };
    CHECK(said.stress[i / 3][i % 3] * cell.cell.volume() ==
          Approx((strained(step) - strained(-step)) / (2 * step)).epsilon(1e-6));
    const auto moved = [&](double amount) {
      Structure other = cell;
      other.positions[i / 3 % 2][i % 3] += amount;
      return alloy().predict(other).energy;
    };
    CHECK(said.forces[i / 3 % 2][i % 3] == Approx((moved(-step) - moved(step)) / (2 * step)).epsilon(1e-6));
  }
}

TEST_CASE("a turn with a reflection turns the forces, and a new order or a far place changes nothing") {
  const Matrix3 turn{
      {{1.0 / 3, -2.0 / 3, -2.0 / 3}, {-2.0 / 3, 1.0 / 3, -2.0 / 3}, {-2.0 / 3, -2.0 / 3, 1.0 / 3}}};
  for (const Structure& structure : alloys()) {
    const PotentialPrediction said = alloy().predict(structure);
    Structure other = mapped(structure, turn);
    std::ranges::reverse(other.elements);
    std::ranges::reverse(other.positions);
    for (Vector3& position : other.positions) position[0] += 1000;
    PotentialPrediction turned = alloy().predict(other);
    std::ranges::reverse(turned.forces);
    CHECK(turned.energy == Approx(said.energy).epsilon(1e-10));
    CHECK(turned.forces_sigma.back()[0] == Approx(said.forces_sigma.front()[0]).epsilon(1e-4));
    CHECK(test::gap(tensor_of(turned.forces), matmul(tensor_of(said.forces), tensor_of(turn))) < 1e-9);
  }
}

TEST_CASE("a pair's force fades to 0 at the cutoff, and a lone atom has none") {
  const auto at = [](double gap) {
    return alloy().predict(
        {.elements = {29, 79}, .positions = {{0, 0, 0}, {alloy().network().cutoff - gap, 0, 0}}});
  };
  CHECK(at(1e-4).energy == Approx(at(-1).energy).epsilon(1e-10));
  CHECK(at(1e-3).forces[0][0] / at(2e-3).forces[0][0] == Approx(0.25).epsilon(0.02));
  CHECK(at(-1).forces[0][0] == 0);
}

TEST_CASE("the training loss's gradient is that of finite differences") {
  std::vector<Structure> structures = alloys();
  structures.erase(structures.begin() + 2);
  const detail::PotentialForm form = detail::form_for(structures, alloy().network());
  const detail::StructureDataset data("training", structures, form);
  const Batch batch = data.batch(std::vector<Index>{0, 1, 2, 3, 4}, Random());
  const Network<double>& network = alloy().model().network();
  const auto loss = [&] {
    return sum(square(network(batch.inputs, Context()).mean - batch.targets) * batch.mask);
  };
  loss().backward();
  Random random;
  for (const auto& parameter : network.parameters()) {
    if (parameter.name.starts_with("sigma")) continue;
    CAPTURE(parameter.name);
    const Tensor<double> before = parameter.tensor.clone();
    const auto direction = Tensor<double>::normal(before.shape(), random);
    const auto moved = [&](double amount) {
      parameter.tensor.copy_from(before + (amount * direction));
      return loss().item();
    };
    CHECK(sum(parameter.tensor.grad() * direction).item() ==
          Approx((moved(1e-6) - moved(-1e-6)) / 2e-6).epsilon(1e-5));
    parameter.tensor.copy_from(before);
    parameter.tensor.zero_grad();
  }
}

TEST_CASE("a float network keeps the meV of large energies, and its sigma grows past its data" *
          doctest::test_suite("long")) {
  const auto potential = fit_potential(small_network(), dimers(300, 1, 1.8, Random(1)),
                                       {.epochs = 60, .batch_size = 8, .validation = 0.3});
  const auto score = [&](const std::vector<Structure>& unseen) {
    std::array<double, 4> means{};
    for (const Structure& dimer : unseen) {
      const PotentialPrediction said = potential.predict(dimer);
      const double held =
          std::abs(said.forces[0][1] - dimer.forces[0][1]) < 1.96 * said.forces_sigma[0][1] ? 1 : 0;
      for (std::size_t i = 0; const double value : {std::abs(said.energy - dimer.energy.value_or(0)), held,
                                                    said.forces_sigma[0][1], said.novelty})
        means[i++] += value / static_cast<double>(unseen.size());
    }
    return means;
  };
  const auto [error, coverage, sigma, novelty] = score(dimers(200, 1, 1.8, Random(2)));
  CHECK(error < 0.002);
  CHECK(coverage > 0.75);
  CHECK(novelty < 0.7);
  const auto far = score(dimers(50, 0.7, 0.85, Random(3)));
  CHECK(far[2] > 10 * sigma);
  CHECK(far[3] > 0.99);
}

TEST_CASE("gradients that are given as forces get a warning" * doctest::test_suite("long")) {
  for (const double sign : {1, -1}) {
    std::vector<Structure> structures = dimers(100, 1, 1.8, Random(1));
    for (Structure& dimer : structures) {
      for (Vector3& force : dimer.forces) force = {sign * force[0], sign * force[1], 0};
    }
    const std::string told = test::warnings_of(
        [&] { fit_potential(small_network(), structures, {.epochs = 30, .batch_size = 8}); });
    CHECK((told.find("minus the energy's gradient") != std::string::npos) == (sign < 0));
  }
}

TEST_CASE("stress is learnt, and a saved ensemble predicts as it did" * doctest::test_suite("long")) {
  const std::vector<Structure> crystals = task::generated_copper(31, Random(), 3);
  const auto potential = fit_potential(small_network(), {crystals.begin() + 1, crystals.end()},
                                       {.epochs = 40, .batch_size = 1, .members = 2});
  const PotentialPrediction said = potential.predict(crystals[0]);
  const Tensor<double> truth = tensor_of(crystals[0].stress.value_or(Matrix3{}));
  CHECK(amax(abs(tensor_of(said.stress) - truth)).item() < 0.25 * amax(abs(truth)).item());
  const test::Scratch scratch;
  potential.save(scratch / "model");
  CHECK((load_potential(scratch / "model").predict(crystals[0]).stress_sigma == said.stress_sigma));
  CHECK(test::throws<FileError>([&] { load<float, Mlp>(scratch / "model"); }, {"load_potential opens it"}));
}

TEST_CASE("what training had no labels of has an infinite sigma") {
  std::vector<Structure> structures = dimers(20, 1, 2, Random());
  for (Structure& dimer : structures) dimer.forces.clear();
  const PotentialPrediction said =
      fit_potential(small_network(), structures, {.epochs = 1}).predict(structures[0]);
  CHECK(std::isfinite(said.energy_sigma));
  CHECK(std::isinf(said.forces_sigma[0][0]));
}

TEST_CASE("a repeated cell keeps its stress's sigma, and an undetermined composition has no energy") {
  const auto potential = fit_potential(small_network(), task::generated_copper(2, Random(1), 3),
                                       task::generated_copper(2, Random(2), 3), {.epochs = 1});
  const PotentialPrediction small = potential.predict(task::copper_crystal(3));
  const PotentialPrediction large = potential.predict(task::copper_crystal(4));
  CHECK(large.stress_sigma[0][0] / small.stress_sigma[0][0] == Approx(1).epsilon(1e-3));
  CHECK(large.energy_sigma / small.energy_sigma == Approx(64.0 / 27).epsilon(1e-3));

  const auto of_monoxide = fit_potential(small_network(), dimers(20, 1, 2, Random()), {.epochs = 1});
  Structure molecule{.elements = {6, 8, 8, 6}, .positions = {{0, 0, 0}, {1.2, 0, 0}, {0, 3, 0}, {1.2, 3, 0}}};
  CHECK(std::isfinite(of_monoxide.predict(molecule).energy_sigma));
  molecule.elements.back() = 8;
  CHECK(std::isinf(of_monoxide.predict(molecule).energy_sigma));
}

TEST_CASE("a structure that cannot fit in memory is refused, and a few energies get a warning") {
  // 108,000 atoms of copper, which took 8 GB.
  const auto with_memory = [](double bytes) { detail::require_room({}, 2'268'000, sizeof(float), bytes); };
  CHECK_NOTHROW(with_memory(8e9));
  CHECK(test::throws<DataError>([&] { with_memory(4e9); }, {"over 4 GB", "has 4"}));

  const auto warnings_with = [](std::size_t count) {
    detail::PotentialForm form;
    form.has_energies = true;
    form.has_forces = form.has_stress = false;
    return test::warnings_of(
        [&] { detail::warn_of_uncalibrated_labels(form, std::vector(count, Structure{.energy = 1})); });
  };
  CHECK(warnings_with(12).find("only 12 validation structures have an energy") != std::string::npos);
  CHECK(warnings_with(20).empty());
}

TEST_CASE("structures that cannot be used are refused by number") {
  const auto refuses = [](const auto& damage, const std::string& cause) {
    std::vector<Structure> structures = dimers(4, 1, 2, Random());
    damage(structures[2]);
    return test::throws<DataError>(
        [&] { fit_potential(small_network(), dimers(4, 1, 2, Random()), structures); },
        {"validation structure 3", cause});
  };
  CHECK(refuses([](Structure& s) { s.positions[1] = s.positions[0]; }, "atoms 1 and 2 lie on each other"));
  CHECK(refuses([](Structure& s) { s.elements[0] = 7; }, "knows only C, O"));
  CHECK(refuses([](Structure& s) { s.forces.pop_back(); }, "1 forces for 2 atoms"));
  CHECK(refuses([](Structure& s) { s.energy = test::nan; }, "not finite"));
  CHECK(refuses([](Structure& s) { s.positions[0][0] = test::nan; }, "not finite"));
  CHECK(refuses([](Structure& s) { s.stress.emplace(); }, "no periodic cell"));
  CHECK(test::throws(
      [] { fit_potential(small_network(), dimers(20, 1, 2, Random()), FitOptions(), Faithful{}); },
      {"'faithful'"}));
  CHECK(test::throws<DataError>([] { alloy().predict({}); }, {"0 atoms"}));
  CHECK(test::throws<FileError>([] { load_potential(test::fixture("format/mlp.safetensors")); },
                                {"not a potential"}));
}

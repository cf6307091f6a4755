#include <posta/posta.hpp>

#include "support/checks.hpp"
#include "support/files.hpp"

using namespace posta;
using test::gap;

namespace {

/// Clusters of H, C and O whose dipoles are those of fixed charges, made neutral.
std::vector<Molecule> clusters(Index count, Random random) {
  std::vector<Molecule> all(count);
  for (Molecule& molecule : all) {
    Eigen::Vector3d weighted = Eigen::Vector3d::Zero();
    Eigen::Vector3d total = Eigen::Vector3d::Zero();
    double charge = 0;
    const Index atoms = 3 + random.index(4);
    for (Index atom = 0; atom < atoms; ++atom) {
      const Index kind = random.index(3);
      const Eigen::Vector3d at(1.2 * static_cast<double>(atom), random.uniform(), random.uniform());
      molecule.elements.push_back(std::array{1, 6, 8}[kind]);
      molecule.positions.push_back({at.x(), at.y(), at.z()});
      weighted += static_cast<double>(1 - kind) * at;
      charge += static_cast<double>(1 - kind);
      total += at;
    }
    molecule.properties["mu"] = (weighted - (charge / static_cast<double>(atoms) * total)).norm();
  }
  return all;
}

Model<double> trained(MessagePassing::Readout readout, Index epochs) {
  const MessagePassing network{
      .readout = readout, .channels = 16, .layers = 1, .basis = 8, .self_interaction = true};
  return fit<double>(network, MoleculeDataset(clusters(300, Random(1)), "mu"),
                     {.epochs = epochs, .lr = 0.02});
}

/// Rotated about two axes, shifted, and with the atoms reversed. The padding then comes first.
Tensor<double> moved(const Tensor<double>& atoms) {
  const Tensor<double> about_z({3, 3}, {0.6, 0.8, 0, -0.8, 0.6, 0, 0, 0, 1});
  const Tensor<double> about_x({3, 3}, {1, 0, 0, 0, 0.28, 0.96, 0, -0.96, 0.28});
  const auto parts = split(atoms, 2, {1, 3});
  const auto positions = matmul(matmul(parts[1], about_z), about_x) + Tensor<double>({3}, {5, -7, 11});
  const auto reversed = Tensor<Index>::empty({atoms.shape(1)});
  for (Index i = 0; i < reversed.size(); ++i) reversed(i) = reversed.size() - 1 - i;
  return index_select(concat({parts[0], positions}, 2), 1, reversed);
}

}  // namespace

TEST_CASE("rotation, translation, atom order and batch change no prediction") {
  const auto molecules = clusters(9, Random(2));
  const Tensor<double> atoms = to_tensor(molecules);
  using enum MessagePassing::Readout;
  for (const auto readout : {dipole, sum, mean}) {
    const auto model = trained(readout, 2);
    const Prediction expected = model.predict(atoms);
    CHECK(var(expected.mean).item() > 1e-4);
    CHECK(gap(model.predict(moved(atoms)).mean, expected.mean) < 1e-10);
    CHECK(gap(model.predict(moved(atoms)).sigma, expected.sigma) < 1e-10);
    CHECK(gap(model.predict(to_tensor(std::span(molecules).first(1))).mean, slice(expected.mean, 0, 0, 1)) <
          1e-10);
  }
}

TEST_CASE("the network learns dipoles, differentiates them by position, and reloads") {
  auto model = trained(MessagePassing::Readout::dipole, 60);
  const MoleculeDataset unseen(clusters(50, Random(3)), "mu");
  const Tensor<double> atoms = to_tensor(unseen.molecules());
  CHECK(evaluate(model.predict(atoms), unseen.targets()).mae < 0.1 * std::sqrt(var(unseen.targets()).item()));

  const auto nudged = [&](double step) {
    const auto copy = slice(atoms, 0, 0, 1).clone();
    copy(0, 1, 2) += step;
    return model.predict(copy).mean.item();
  };
  CHECK(model.input_gradients(atoms).mean(0, 1, 2) == doctest::Approx((nudged(1e-6) - nudged(-1e-6)) / 2e-6));

  const test::Scratch scratch;
  model.metadata()["target"] = "µ, in \"Debye\"";
  model.save(scratch / "model");
  const auto loaded = load<double, MessagePassing>(scratch / "model");
  CHECK(gap(loaded.predict(atoms).sigma, model.predict(atoms).sigma) == 0);
  CHECK(loaded.metadata() == model.metadata());

  atoms(0, 0, 0) = 16;
  CHECK(test::throws<DataError>([&] { model.predict(atoms); }, {"element 16 (S)"}));
}

TEST_CASE("molecules unlike the training set are novel however they are turned, and get a larger sigma") {
  const auto model = trained(MessagePassing::Readout::dipole, 10);
  auto molecules = clusters(100, Random(2));
  const Prediction usual = model.predict(to_tensor(molecules));
  CHECK(mean(usual.novelty).item() < 0.7);
  CHECK(gap(model.predict(moved(to_tensor(molecules))).sigma, usual.sigma) < 1e-5);
  for (Molecule& molecule : molecules) {
    for (auto& position : molecule.positions) position[0] *= 0.5;
  }
  const Prediction squeezed = model.predict(to_tensor(molecules));
  CHECK(mean(squeezed.novelty).item() > mean(usual.novelty).item() + 0.2);
  CHECK(mean(squeezed.sigma / squeezed.aleatoric_sigma()).item() > 1.2);
}

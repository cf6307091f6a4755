// Training on derivatives, on the GPU against the CPU.
#include <posta/potential.hpp>

#include "gpu.hpp"
#include "potential/vectors.hpp"
#include "support/files.hpp"
#include "support/tasks.hpp"

using namespace posta;

TEST_SUITE_BEGIN("training");

TEST_CASE("replayed steps on gradient targets are the CPU's") {
  Random random;
  const auto x = Tensor<double>::normal({11, 3}, random);
  const TensorDataset data = TensorDataset(x, sum(sin(x), 1)).set_gradients(cos(x));
  const auto on = [&](Device device) {
    return fit<double>(Mlp{.hidden = {5}}, data, data, test::brief_run(device)).predict_gradients(x);
  };
  CHECK(test::gap_between(on(gpu), on(Device::cpu)) < 1e-6);
}

TEST_CASE("a potential trains and predicts as on the CPU, and its replays give the bits of eager steps") {
  const std::vector<Structure> all = read_structures(test::fixture("structures/ase.xyz"));
  const std::vector few{all[1], all[3], all[1]};
  const auto on = [&](Device device, bool replay = true) {
    const FitOptions options{
        .epochs = 3, .batch_size = 2, .optimizer = OptimizerKind::adamw, .device = device, .replay = replay};
    return fit_potential<double>({.channels = 3, .cutoff = 3.5, .basis = 4}, few, few, options)
        .predict(all[1]);
  };
  const PotentialPrediction expected = on(Device::cpu);
  const PotentialPrediction found = on(gpu);
  CHECK(found.energy == doctest::Approx(expected.energy).epsilon(1e-8));
  CHECK(test::gap(test::tensor_of(found.forces), test::tensor_of(expected.forces)) < 1e-8);
  CHECK(test::gap(test::tensor_of(found.stress_sigma), test::tensor_of(expected.stress_sigma)) < 1e-5);
  CHECK(found.novelty == doctest::Approx(expected.novelty));
  CHECK(found.energy == on(gpu, false).energy);
}

TEST_SUITE_END();

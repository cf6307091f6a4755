// A U-Net on volumes.
#include "posta/posta.hpp"
#include "support/checks.hpp"
#include "support/scratch.hpp"

TEST_CASE("a U-Net learns from neighbouring slices, and takes volumes of any size" *
          doctest::test_suite("long")) {
  using Volumes = posta::Tensor<double>;
  posta::Random random;
  // Each voxel's target is the voxel of the slice before.
  const auto shifted = [](const Volumes& x) { return pad(slice(x, 1, 0, -1), 1, 1, 0); };
  const Volumes x = Volumes::normal({30, 6, 4, 4, 1}, random);
  const auto trained =
      posta::fit(posta::UNet{.channels = {8, 8}}, x, shifted(x), {.epochs = 20, .batch_size = 3, .lr = 0.02});
  const test::Scratch scratch;
  trained.save(scratch / "model");
  const Volumes odd = Volumes::normal({2, 5, 3, 7, 1}, random);
  const posta::Prediction said = posta::load<float, posta::UNet>(scratch / "model").predict(odd);
  CHECK(evaluate(said, shifted(odd)).rmse < 0.5);
  CHECK(test::gap(said.sigma, trained.predict(odd).sigma) == 0);
}

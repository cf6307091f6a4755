// Sigma grows away from the training data.

#include "support/coverage.hpp"
#include "support/files.hpp"

namespace {

using doctest::Approx;
using posta::Index, posta::Prediction, posta::Random, posta::TensorDataset;
using Doubles = posta::Tensor<double>;

/// Two outputs of three inputs, of which the last does nothing. The first input lies between `low` and
/// `high`.
TensorDataset simulated(Index rows, double low, double high, std::uint64_t seed) {
  Random random(seed);
  const auto x = Doubles::uniform({rows, 3}, random);
  const auto y = Doubles::empty({rows, 2});
  for (Index row = 0; row < rows; ++row) {
    const double a = x(row, 0) = std::lerp(low, high, x(row, 0));
    y(row, 0) = std::sin(5 * a) + (x(row, 1) * a) + random.normal(0, 0.01);
    y(row, 1) = (100 * std::cos((4 * a) + x(row, 1))) + random.normal(0, 1);
  }
  return {x, y};
}

posta::Model<> surrogate(posta::FitOptions options = {}, const posta::Method<float>& method = {}) {
  options.epochs = options.epochs.value_or(80);
  options.validation = 0.25;
  return posta::fit(posta::Mlp{.hidden = {32, 32}}, simulated(1200, 0, 1, 1), options, method);
}

/// Smooth waves, and their squares.
TensorDataset waves(Index count, double noise, std::uint64_t seed) {
  Random random(seed);
  const auto x = Doubles::empty({count, 24, 24, 1});
  for (Index image = 0; image < count; ++image) {
    const std::array phase{random.uniform(0, 6), random.uniform(0, 6)};
    for (Index i = 0; i < 24; ++i) {
      for (Index j = 0; j < 24; ++j)
        x(image, i, j, 0) = std::sin((0.3 * static_cast<double>(i)) + phase[0]) *
                            std::sin((0.2 * static_cast<double>(j)) + phase[1]);
    }
  }
  return {x + (noise * Doubles::normal(x.shape(), random)), square(x)};
}

/// It takes only whole numbers, as an embedding would.
struct Fussy : posta::TrunkAndHead<float> {
  explicit Fussy(Random random)
      : TrunkAndHead(posta::Linear(1, 4, random), posta::GaussianHead(4, 1, random)) {}

  posta::Gaussian<float> forward(const posta::Tensor<float>& x,
                                 const posta::Context& context) const override {
    for (const float value : x.values()) {
      if (value != std::round(value)) throw std::invalid_argument("not a whole number");
    }
    return TrunkAndHead::forward(x, context);
  }
};

}  // namespace

TEST_CASE("outside the training box each output's interval holds, and inside it is no wider") {
  const auto model = surrogate();
  const auto plain = surrogate({.novelty = false});
  const TensorDataset outside = simulated(1000, 1.05, 1.3, 2);
  const Prediction far = model.predict(outside.inputs());
  for (const Index output : {0, 1}) {
    CHECK(test::share_within(far.interval(), outside.targets(), output) > 0.85);
    CHECK(test::share_within(plain.predict(outside.inputs()).interval(), outside.targets(), output) < 0.8);
  }
  CHECK(test::share_flagged(far) > 0.9);
  CHECK(test::gap(far.aleatoric_sigma(), plain.predict(outside.inputs()).sigma) < 0.1);

  const TensorDataset inside = simulated(3000, 0, 1, 3);
  const Prediction near = model.predict(inside.inputs());
  CHECK(evaluate(near, inside.targets()).log_likelihood > evaluate(plain, inside).log_likelihood - 0.02);
  CHECK(test::gap(near.mean, plain.predict(inside.inputs()).mean) == 0);
  // New rows like the held-out ones have ranks like theirs.
  CHECK(test::share_flagged(near) < 0.03);
  CHECK(mean(near.novelty).item() == Approx(0.5).epsilon(0.04));
  CHECK(!plain.predict(inside.inputs()).novelty.defined());
}

TEST_CASE("sigma grows in a gap, and on and on past the edge, in any units") {
  Random random(4);
  const Doubles x =
      posta::concat({Doubles::uniform({200}, random, -4, -1), Doubles::uniform({200}, random, 1, 4)}, 0);
  const Doubles y = tanh(x) + Doubles::normal({400}, random, 0, 0.02);
  for (const bool standardize : {true, false}) {
    const auto model =
        posta::fit(posta::Mlp{.hidden = {16}}, x, y, {.epochs = 100, .standardize_inputs = standardize});
    const auto sigma = model.predict(Doubles({6}, {-2, 0, 7, 15, 1e3, 1e9})).sigma;
    CHECK(sigma(1) > 2.5 * sigma(0));
    CHECK(sigma(2) > 2 * sigma(0));
    for (const Index i : {3, 4, 5}) CHECK(sigma(i) > 2 * sigma(i - 1));
  }
}

TEST_CASE("every method notices rows outside the box") {
  const TensorDataset outside = simulated(100, 1.1, 1.3, 2);
  for (const std::string& name : posta::method_names()) {
    INFO(name);
    const auto one_output = [](const TensorDataset& data) {
      return TensorDataset(data.inputs(), slice(data.targets(), 1, 0, 1));
    };
    const auto model = posta::fit(posta::Mlp{.hidden = {8}}, one_output(simulated(400, 0, 1, 1)),
                                  {.epochs = 5}, posta::method_named(name));
    const Prediction far = model.predict(outside.inputs());
    CHECK(test::share_flagged(far) > 0.9);
    CHECK(amin(far.epistemic_sigma).item() > 0);
  }
}

TEST_CASE("input gradients include the growth of sigma") {
  const auto model = posta::fit<double>(posta::Mlp{.hidden = {8}}, simulated(400, 0, 1, 1), {.epochs = 20});
  const Doubles x({2, 3}, {0.5, 0.5, 0.5, 1.4, 0.5, 0.5});
  const auto slopes = model.input_gradients(x, 1);
  const Doubles step({3}, {1e-3, 0, 0});
  const Doubles expected = (model.predict(x + step).sigma - model.predict(x - step).sigma) / 2e-3;
  for (const Index row : {0, 1}) CHECK(slopes.sigma(row, 0) == Approx(expected(row, 1)).epsilon(0.01));
  CHECK(slopes.sigma(1, 0) > 10);
}

TEST_CASE("the summary is bounded, holds no training row, and is saved whole") {
  const test::Scratch scratch;
  const auto saved = [&](Index rows) {
    const auto model =
        posta::fit(posta::Mlp{.hidden = {8}}, simulated(rows, 0, 1, 1), {.epochs = 1, .batch_size = 256});
    model.save(scratch / "model");
    const Doubles x = simulated(50, -1, 2, 5).inputs();
    const Prediction again = posta::load<float, posta::Mlp>(scratch / "model").predict(x);
    CHECK(test::gap(again.novelty, model.predict(x).novelty) == 0);
    CHECK(test::gap(again.interval().upper, model.predict(x).interval().upper) == 0);
    return posta::SafeTensors::load(scratch / "model");
  };
  saved(40'000);
  CHECK(std::filesystem::file_size(scratch / "model") < 30'000);

  const posta::SafeTensors file = saved(200);
  const auto part = [&](const std::string& name) { return file.get<double>("posta." + name); };
  const Doubles rows = matmul((simulated(200, 0, 1, 1).inputs() - part("input.offset")) / part("input.scale"),
                              part("novelty.projection"));
  const Doubles centres = part("novelty.centres");
  CHECK(amin(sum(abs(reshape(rows, {200, 3, 1}) - centres), 1)).item() > 1e-4);
}

TEST_CASE("a damaged calibration is refused") {
  const test::Scratch scratch;
  surrogate({.epochs = 1}).save(scratch / "model");
  const auto refuses = [&](const auto& damage) {
    auto file = posta::SafeTensors::load(scratch / "model");
    damage(file);
    file.save(scratch / "damaged");
    return test::throws<posta::FileError>([&] { posta::load<float, posta::Mlp>(scratch / "damaged"); },
                                          {"damaged: ", " is damaged"});
  };
  for (const auto& [key, value] :
       {std::pair("scale", "-1"), std::pair("shape.values", "1,1"), std::pair("shape.scores", "0"),
        std::pair("lower_pile.log_odds", "1"), std::pair("growth", "nan")})
    CHECK(refuses([&](posta::SafeTensors& file) {
      file.metadata[std::string("posta.calibration.outputs.0.") + key] = value;
    }));
  for (const std::string name : {"projection", "centres", "box", "weights"})
    CHECK(refuses([&](posta::SafeTensors& file) {
      file.put("posta.novelty." + name, posta::Tensor<float>::ones({2, 5}));
    }));
}

TEST_CASE("noise in an image widens its intervals, alike in tiles") {
  const auto trained = [](bool novelty) {
    return posta::fit(posta::UNet{.channels = {8}}, waves(40, 0, 1), waves(12, 0, 2),
                      {.epochs = 30, .batch_size = 8, .novelty = novelty});
  };
  const auto model = trained(true);
  const TensorDataset noisy = waves(10, 0.15, 3);
  CHECK(evaluate(trained(false), noisy).coverage < 0.7);
  CHECK(evaluate(model, noisy).coverage > 0.88);
  CHECK(test::share_flagged(model.predict(noisy.inputs())) > 0.9);
  CHECK(test::share_flagged(model.predict(waves(10, 0, 3).inputs())) < 0.05);

  const Doubles image = reshape(slice(noisy.inputs(), 0, 0, 3), {72, 24, 1});
  const Prediction whole = model.predict(reshape(image, {1, 72, 24, 1}));
  CHECK(test::gap(predict_tiled(model, image, {.size = 16}).interval().upper,
                  reshape(whole.interval().upper, {72, 24, 1})) < 1e-4);
}

TEST_CASE("a network that refuses inputs beside the data still trains") {
  Random random(6);
  const auto x = Doubles::empty({200, 1});
  for (double& value : x.values()) value = static_cast<double>(random.index(9));
  const auto model = posta::fit(Fussy(Random(1)), x, x + Doubles::normal({200, 1}, random),
                                {.epochs = 20, .standardize_inputs = false});
  const auto sigma = model.predict(Doubles({2, 1}, {4, 30})).sigma;
  CHECK(sigma(1, 0) > 3 * sigma(0, 0));
}

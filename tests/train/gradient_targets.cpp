// fit on values and their gradients, and a model's Jacobian.
#include "posta/posta.hpp"
#include "support/checks.hpp"
#include "support/scratch.hpp"

using namespace posta;

namespace {

/// Two outputs of two inputs, in units far apart. The gradients are noisy by a share of their own units.
TensorDataset sloped_rows(Index rows, double noise, Random random) {
  const auto x = Tensor<double>::empty({rows, 2});
  const auto y = Tensor<double>::empty({rows, 2});
  const auto slopes = Tensor<double>::empty({rows, 2, 2});
  for (Index row = 0; row < rows; ++row) {
    const double a = x(row, 0) = random.uniform(0, 0.01);
    const double b = x(row, 1) = random.uniform(1000, 1200);
    y(row, 0) = 50 * std::sin(300 * a) * b / 1000;
    y(row, 1) = 1e-3 * (b / 100 - 11) * (b / 100 - 11);
    slopes(row, 0, 0) = random.normal(15 * std::cos(300 * a) * b, noise * 15'000);
    slopes(row, 0, 1) = random.normal(std::sin(300 * a) / 20, noise / 4);
    slopes(row, 1, 0) = random.normal(0, noise / 10);
    slopes(row, 1, 1) = random.normal(2e-5 * (b / 100 - 11), noise * 1e-5);
  }
  return TensorDataset(x, y).set_gradients(slopes).set_names({"a", "b"}, {"u", "v"});
}

Mlp small_mlp() { return {.hidden = {16, 16}}; }

}  // namespace

TEST_CASE("gradients are learnt in the data's units, with the sigma of their noise" *
          doctest::test_suite("long")) {
  const auto model = fit(small_mlp(), sloped_rows(600, 0.05, Random(1)), {.epochs = 100, .validation = 0.3});
  const TensorDataset exact = sloped_rows(500, 0, Random(2));
  const Prediction slopes = model.predict_gradients(exact.inputs());
  REQUIRE(slopes.mean.shape() == Shape{500, 2, 2});
  const auto noise = 0.05 * Tensor<double>({2, 2}, {15'000, 0.25, 0.1, 1e-5});
  CHECK(amax(mean(abs(slopes.mean - exact.gradients()), 0) / noise).item() < 0.5);
  CHECK(amax(abs(log(mean(slopes.sigma, 0) / noise))).item() < 0.3);
  const TensorDataset noisy = sloped_rows(500, 0.05, Random(3));
  CHECK(evaluate(model.predict_gradients(noisy.inputs()), noisy.gradients()).coverage ==
        doctest::Approx(0.95).epsilon(0.02));
  CHECK(evaluate(model, exact).rmse < 0.2);
}

TEST_CASE("a model's Jacobian is that of finite differences, and of its predicted gradients") {
  const TensorDataset data = sloped_rows(40, 0, Random());
  const FitOptions options{.epochs = 3, .novelty = false, .calibrate_shape = false};
  const auto informed = fit<double>(small_mlp(), data, options);
  const auto plain = fit<double>(small_mlp(), data.inputs(), data.targets(), options);
  const Tensor<double> units({2}, {0.01, 200});
  for (const auto* model : {&informed, &plain}) {
    const Tensor<double> jacobian = model->jacobian(data.inputs()) * units;
    for (const Index input : {0, 1}) {
      const auto step = Tensor<double>::zeros({2});
      step(input) = 1e-6 * units(input);
      const auto change =
          model->predict(data.inputs() + step).mean - model->predict(data.inputs() - step).mean;
      CHECK(test::gap(reshape(slice(jacobian, 2, input, input + 1), {40, 2}), change / 2e-6) < 1e-6);
    }
  }
  CHECK(test::gap(informed.predict_gradients(data.inputs()).mean, informed.jacobian(data.inputs())) < 1e-12);
  CHECK(test::throws([&] { plain.predict_gradients(data.inputs()); }, {"without gradients", "jacobian"}));
}

TEST_CASE("a model of gradients is saved, resumed and trained on, by any method of many targets") {
  const test::Scratch scratch;
  const auto [train, validation, unseen] = split(sloped_rows(60, 0.1, Random()), {.validation = 0.3});
  for (const char* name : {"posta", "ensemble", "faithful", "evidential", "dropout"}) {
    CAPTURE(name);
    std::atomic<bool> stop = false;
    const FitOptions whole{.epochs = 2, .members = 2};
    FitOptions broken = whole;
    broken.on_epoch = [&](const Epoch& /*epoch*/) { stop = true; };
    broken.stop = &stop;
    broken.checkpoint = scratch / name;
    const auto method = method_named<float>(name);
    fit(small_mlp(), train, validation, broken, method);
    fit(small_mlp(), train, validation, {.checkpoint = scratch / name, .resume = true}, method)
        .save(scratch / "model");
    auto model = load<float, Mlp>(scratch / "model");
    CHECK(test::gap(
              model.predict_gradients(unseen.inputs()).sigma,
              fit(small_mlp(), train, validation, whole, method).predict_gradients(unseen.inputs()).sigma) ==
          0);
    model.fit(train, validation, {.epochs = 1});
    CHECK(model.target_names() == std::vector<std::string>{"u", "v"});
    CHECK(model.predict(unseen.inputs()).interval().lower.shape() == Shape{unseen.size(), 2});
  }
}

TEST_CASE("unknown gradients are passed over, and unusable ones refused") {
  TensorDataset data = sloped_rows(40, 0, Random());
  const auto brief = [&](const Dataset& train) { return fit(small_mlp(), train, data, {.epochs = 1}); };
  data.gradients()(3, 1, 0) = test::nan;
  CHECK(std::isfinite(brief(data).history().result.validation_mae));
  CHECK(test::throws<DataError>([&] { brief(TensorDataset(data.inputs(), data.targets())); },
                                {"only the validation split has gradients"}));
  data.gradients()(7, 0, 0) = test::infinity;
  CHECK(test::throws<DataError>([&] { brief(data); }, {"gradient of row 7", "infinity"}));
  data.set_gradients(Tensor<double>::zeros({40, 4}));
  CHECK(test::throws<ShapeError>([&] { brief(data); }, {"gradient of row 0", "[4]", "[2]"}));
  CHECK(
      test::throws<ShapeError>([&] { data.set_gradients(Tensor<double>::zeros({39, 2, 2})); }, {"40 rows"}));
}

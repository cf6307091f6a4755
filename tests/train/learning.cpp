// What fit learns, from each form of data and network, and what the model then gives.

#include <array>
#include <posta/posta.hpp>
#include <thread>

#include "support/checks.hpp"
#include "support/told.hpp"

namespace {

using posta::Index, posta::Mlp, posta::Random, posta::TensorDataset, test::to_vector;
using Doubles = posta::Tensor<double>;

double true_mean(double x) { return std::sin(3 * x); }
double true_sigma(double x) { return 0.25 + (0.2 * x); }

class NoisyCurve : public posta::Dataset {
 public:
  Index size() const override { return 512; }

  posta::Sample sample(Index /*row*/, Random& random) const override {
    const double x = random.uniform(-1, 1);
    return {.input = {{}, {x}}, .target = {{}, {random.normal(true_mean(x), true_sigma(x))}}};
  }
};

TensorDataset noisy_curve(Index rows) {
  const auto batch = NoisyCurve().batch(Random().permutation(rows), Random(1));
  return {batch.inputs, batch.targets};
}

Eigen::ArrayXd grid() { return Eigen::ArrayXd::LinSpaced(101, -1, 1); }

double median_relative_error(const Doubles& found, const Eigen::ArrayXd& truth) {
  Eigen::ArrayXd errors = ((as_matrix(found).array() / truth) - 1).abs();
  std::sort(errors.begin(), errors.end());
  return errors(errors.size() / 2);
}

double curve_error(const posta::Model<>& model) {
  return posta::evaluate(model.predict(grid()), grid().unaryExpr(&true_mean)).mae;
}

Mlp small() { return {.hidden = {16, 16}}; }

/// Predicts mean 0 and sigma 1 in standardised units, while its learning rate is 0.
class Standard : public posta::Network<> {
 public:
  Standard() : level_(add_parameter("level", posta::Tensor<float>::zeros({1}))) {}

  posta::Gaussian<float> forward(const posta::Tensor<float>& x,
                                 const posta::Context& /*context*/) const override {
    return {x * level_, posta::Tensor<float>::ones(x.shape())};
  }

 private:
  const posta::Tensor<float>& level_;
};

}  // namespace

TEST_CASE("unscaled sigma follows noise that varies with the input") {
  const TensorDataset data = noisy_curve(2000);
  for (const auto& method : {posta::Method<>(), posta::Method<>(posta::Nll())}) {
    CAPTURE(method.name());
    const auto model = posta::fit(small(), data, {.calibrate = false}, method);
    CHECK(median_relative_error(model.predict(grid()).sigma, grid().unaryExpr(&true_sigma)) < 0.15);
    CHECK(curve_error(model) < 0.04);
  }
}

TEST_CASE("noise-free data leaves everything finite and sigma above its floor") {
  for (const auto& method : {posta::Method<>(), posta::Method<>(posta::Nll())}) {
    const auto model =
        posta::fit(small(), grid(), 2 * grid(), {.keep_best = false, .calibrate = false}, method);
    const posta::Prediction prediction = model.predict(grid());
    CHECK(model.history().epochs.back().step >= 5000);
    CHECK(posta::evaluate(prediction, 2 * grid()).mae < 0.01);
    // The targets' deviation is above 1, so the floor of 0.001 is higher still in their units.
    CHECK(as_matrix(prediction.sigma).minCoeff() >= 1e-3);
  }
}

TEST_CASE("the targets' units change nothing but the predictions' units") {
  const TensorDataset data = noisy_curve(300);
  const auto predict = [&](const Doubles& targets) {
    return posta::fit(small(), data.inputs(), targets, {.epochs = 40}).predict(grid());
  };
  const auto plain = predict(data.targets());
  const auto large = predict((1000 * data.targets()) + 1e4);
  CHECK(test::gap((large.mean - 1e4) / 1000, plain.mean) < 0.01);
  CHECK(test::gap(large.sigma / plain.sigma / 1000, Doubles::ones({101})) < 0.01);
}

TEST_CASE("a target near a million that varies by 0.1 is learned beside a constant column") {
  Eigen::MatrixXd inputs(101, 2);
  inputs << grid(), Eigen::VectorXd::Constant(101, 7);
  const Eigen::ArrayXd targets = 1e6 + 0.25 + (0.1 * grid());
  const auto prediction = posta::fit(small(), inputs, targets, {.epochs = 100}).predict(inputs);
  CHECK(posta::evaluate(prediction, targets).mae < 0.003);
  CHECK(posta::detail::text(prediction.mean).starts_with("[1000000.1"));
}

TEST_CASE("scalers come from the training rows alone, for every method") {
  const TensorDataset train(std::array{0.0, 1.0}, std::array{90.0, 110.0});
  const TensorDataset validation(std::array{50.0}, std::array{5000.0});
  posta::FitOptions options{.epochs = 1, .lr = 0, .calibrate = false};
  for (const auto& method : {posta::Method<>(), posta::Method<>(posta::Nll())}) {
    const auto prediction =
        posta::fit(Standard(), train, validation, options, method).predict(std::array{3.0});
    CHECK(prediction.mean.item() == 100);
    CHECK(prediction.sigma.item() == 10);
  }
  options.standardize_targets = false;
  CHECK(posta::fit(Standard(), train, validation, options).predict(std::array{3.0}).sigma.item() == 1);
}

TEST_CASE("tensors and Eigen matrices of either order train the same model") {
  Random random(2);
  const auto inputs = posta::Tensor<float>::normal({40, 3}, random);
  const auto targets = posta::Tensor<float>::normal({40, 2}, random);
  const auto predict = [](const auto& x, const auto& y) {
    return to_vector(posta::fit(small(), x, y, {.epochs = 2}).predict(x).mean);
  };
  const auto expected = predict(inputs, targets);
  CHECK(predict(as_matrix(inputs), as_matrix(targets)) == expected);
  CHECK(predict(Eigen::MatrixXf(as_matrix(inputs)), Eigen::MatrixXf(as_matrix(targets))) == expected);
}

TEST_CASE("a user's data set trains a user's network with batch norm and dropout") {
  const auto network = [](posta::NetworkSpec spec) {
    posta::Sequential trunk(posta::Linear(spec.input_shape[0], 32, spec.random), posta::BatchNorm(32),
                            posta::Activation::gelu, posta::Dropout(0.05), posta::Linear(32, 32, spec.random),
                            posta::Activation::gelu);
    return posta::TrunkAndHead<float>(std::move(trunk), posta::GaussianHead(32, 1, spec.random));
  };
  const auto model = posta::fit(network, NoisyCurve(), {.epochs = 80, .batch_size = 64, .validation = 0.3});
  CHECK(curve_error(model) < 0.1);
  CHECK(model.predict(grid().segment(30, 1)).mean.item() == doctest::Approx(model.predict(grid()).mean(30)));
}

TEST_CASE("predictions have the targets' shape, and each channel its own units") {
  const Doubles inputs = posta::to_tensor(grid());
  for (const posta::Shape& shape : {posta::Shape{101}, {101, 1}, {101, 2}, {101, 3, 2}, {101, 2, 2, 2}}) {
    CAPTURE(shape);
    const auto units = Doubles::empty(shape);
    const auto targets = Doubles::empty(shape);
    for (Index i = 0; i < shape.size(); ++i) {
      units.data()[i] = shape[-1] == 2 && i % 2 == 1 ? 1e4 : 1e-2;
      targets.data()[i] = units.data()[i] * inputs(i / (shape.size() / 101));
    }
    const auto prediction = posta::fit(small(), inputs, targets, {.epochs = 100}).predict(inputs);
    CHECK(prediction.sigma.shape() == shape);
    CHECK(test::gap(prediction.mean / units, targets / units) < 0.1);
  }
}

TEST_CASE("masked targets have no say, even if they are NaN") {
  const TensorDataset data = noisy_curve(200);
  const auto mask = Doubles::ones({200});
  const auto predict = [&](double hidden) {
    const Doubles targets = data.targets().clone();
    for (Index row = 0; row < 200; row += 3) {
      targets(row) = hidden;
      mask(row) = 0;
    }
    // Some batches this small are masked whole.
    const auto model =
        posta::fit(small(), TensorDataset(data.inputs(), targets, mask), {.epochs = 20, .batch_size = 2});
    CHECK(curve_error(model) < 0.2);
    return to_vector(model.predict(grid()).sigma);
  };
  CHECK(predict(test::nan) == predict(1e9));
}

TEST_CASE("a DilatedCnn denoises series of any length") {
  Random random(3);
  const auto levels = [&](Index rows, Index length) {
    const Doubles clean = Doubles::normal({rows, 1, 2}, random) * Doubles::ones({rows, length, 2});
    return TensorDataset(clean + Doubles::normal(clean.shape(), random, 0, 0.5), clean);
  };
  const TensorDataset train = levels(128, 16);
  const posta::DilatedCnn network{.channels = 8, .dilations = {1, 2}, .add_input = true};
  const auto model = posta::fit(network, train, levels(16, 21), {.epochs = 60, .lr = 0.02});
  const TensorDataset longer = levels(20, 53);
  CHECK(posta::evaluate(model.predict(longer.inputs()), longer.targets()).rmse < 0.25);

  const auto refused = [&](const posta::DilatedCnn& bad, const TensorDataset& data,
                           const std::string& cause) {
    return test::throws([&] { posta::fit(bad, data); }, {cause});
  };
  CHECK(refused(network, noisy_curve(20), "[length, channels]"));
  CHECK(refused(network, {train.inputs(), Doubles::ones({128, 16, 1})}, "add_input"));
  CHECK(refused({.kernel_size = 4}, train, "odd"));
  CHECK(refused({.dilations = {0}}, train, "dilation"));
}

TEST_CASE("a run that blows up and stays finite gets a warning") {
  const TensorDataset data = noisy_curve(300);
  const auto warnings_at = [&](double lr) {
    return test::warnings_of(
        [&] { posta::fit(small(), data, {.epochs = 1, .lr = lr, .optimizer = posta::OptimizerKind::adam}); });
  };
  CHECK(warnings_at(30).find("far worse than a constant's") != std::string::npos);
  CHECK(warnings_at(0.01).empty());
}

TEST_CASE("training further starts from the weights, and a failure leaves them") {
  const TensorDataset data = noisy_curve(300);
  auto model = posta::fit(small(), data, {.epochs = 2});
  const double brief = curve_error(model);
  model.fit(data, data, {.epochs = 1, .lr = 0});
  CHECK(curve_error(model) == brief);
  model.fit(data, data, {.epochs = 60});
  CHECK(curve_error(model) < brief / 2);

  const auto before = to_vector(model.predict(grid()).sigma);
  CHECK_THROWS_AS(model.fit(data, data, {.lr = 1e30}), posta::DivergenceError);
  CHECK_THROWS_AS(model.fit(TensorDataset(Doubles::ones({20, 2}), Doubles::ones({20})), data),
                  posta::ShapeError);
  CHECK(to_vector(model.predict(grid()).sigma) == before);
  CHECK(model.history().epochs.size() == 60);
}

TEST_CASE("input gradients match finite differences in the data's units") {
  Random random(4);
  const Doubles units({2}, {0.1, 30});
  const Doubles inputs = Doubles::normal({60, 2}, random) * units;
  const Doubles targets = (inputs * 5) + Doubles::normal({60, 2}, random);
  const auto model = posta::fit<double>(small(), inputs, targets, {.epochs = 5, .novelty = false});
  const posta::NoGradGuard no_grad;
  for (const Index output : {0, 1}) {
    const auto gradients = model.input_gradients(inputs, output);
    for (const Index input : {0, 1}) {
      const auto step = Doubles::zeros({2});
      step(input) = 1e-5 * units(input);
      const auto above = model.predict(inputs + step);
      const auto below = model.predict(inputs - step);
      const auto slope = [&](const Doubles& change) {
        return slice(change, 1, output, output + 1) / (2 * step(input));
      };
      CHECK(test::gap(slice(gradients.mean, 1, input, input + 1), slope(above.mean - below.mean)) < 1e-6);
      CHECK(test::gap(slice(gradients.sigma, 1, input, input + 1), slope(above.sigma - below.sigma)) < 1e-6);
    }
  }
  CHECK(test::throws<posta::ShapeError>([&] { model.input_gradients(inputs, 2); }, {"no output 2 among 2"}));
}

TEST_CASE("a model predicts any number of rows, from several threads at once") {
  const auto model = posta::fit(small(), noisy_curve(100), {.epochs = 3});
  const Eigen::ArrayXd inputs = Eigen::ArrayXd::LinSpaced(2500, -1, 1);
  CHECK(model.predict(inputs).mean(2499) == doctest::Approx(model.predict(inputs.tail(1)).mean.item()));
  CHECK(model.predict(inputs.head(0)).mean.shape() == posta::Shape{0});
  CHECK(model.input_gradients(inputs.head(0)).mean.shape() == posta::Shape{0});

  const auto ask = [&] {
    return std::pair(to_vector(model.predict(inputs).sigma), to_vector(model.input_gradients(inputs).mean));
  };
  std::array<decltype(ask()), 4> answers;
  std::vector<std::thread> threads;
  threads.reserve(answers.size());
  for (auto& answer : answers) threads.emplace_back([&] { answer = ask(); });
  for (std::thread& thread : threads) thread.join();
  for (const auto& answer : answers) CHECK(answer == ask());
}

TEST_CASE("one seed and one thread count give the same model") {
  const TensorDataset data = noisy_curve(1200);
  for (const int count : {1, 3}) {
    const test::Threads threads(count);
    const auto predict = [&](std::uint64_t seed) {
      const Mlp wide{.hidden = {128, 128}, .dropout = 0.1};
      return to_vector(
          posta::fit(wide, data, {.epochs = 2, .batch_size = 600, .seed = seed}).predict(grid()).mean);
    };
    CHECK(predict(1) == predict(1));
    CHECK(predict(1) != predict(2));
  }
}

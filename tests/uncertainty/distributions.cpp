// The distribution that a model predicts: its shape, its bounds, and that all its uses agree.

#include "support/coverage.hpp"
#include "support/scratch.hpp"

namespace {

using doctest::Approx;
using posta::Index, posta::Prediction, posta::Random, posta::TensorDataset;
using Doubles = posta::Tensor<double>;

using Law = double (*)(double x, Random&);

double exponential(Random& random) { return -std::log(1 - random.uniform()); }
double skewed_law(double x, Random& random) { return (3 * x) - 5 + ((0.3 + x) * exponential(random)); }
double heavy_law(double x, Random& random) { return x + (random.normal() * std::exp(random.normal(0, 0.8))); }
double positive_law(double x, Random& random) { return (0.1 + x) * exponential(random); }
double rain_law(double x, Random& random) {
  return random.uniform() < 0.85 - (0.7 * x) ? 0 : (1 + x) * (0.5 + exponential(random));
}
double share_law(double x, Random& random) {
  return std::clamp(random.normal((1.4 * x) - 0.2, 0.25), 0.0, 1.0);
}

TensorDataset drawn_from(Law law, Index rows, std::uint64_t seed) {
  Random random(seed);
  const auto x = Doubles::uniform({rows, 1}, random);
  const auto y = Doubles::empty({rows});
  for (Index row = 0; row < rows; ++row) y(row) = law(x(row, 0), random);
  return {x, y};
}

posta::Model<> fitted_to(Law law, posta::FitOptions options = {}, const posta::Method<float>& method = {}) {
  options.epochs = 20;
  options.batch_size = 64;
  return posta::fit(posta::Mlp{.hidden = {16}}, drawn_from(law, 4000, 1), drawn_from(law, 3000, 2), options,
                    method);
}

/// How far the quantiles are, at worst, from having their share of the targets below them.
double worst_level(const Prediction& prediction, const Doubles& truth) {
  double worst = 0;
  for (const double level : {0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975}) {
    const Doubles quantile = prediction.quantile(level);
    const double below =
        test::share_of(truth.size(), [&](Index i) { return truth.data()[i] < quantile.data()[i]; });
    const double at_or_below =
        test::share_of(truth.size(), [&](Index i) { return truth.data()[i] <= quantile.data()[i]; });
    worst = std::max({worst, below - level, level - at_or_below});
  }
  return worst;
}

}  // namespace

TEST_CASE(
    "every level holds for skewed, heavy-tailed, bounded and mostly zero targets, as a Gaussian's do not" *
    doctest::test_suite("long")) {
  for (const Law law : {skewed_law, heavy_law, positive_law, rain_law, share_law}) {
    const TensorDataset unseen = drawn_from(law, 6000, 3);
    const Prediction shaped = fitted_to(law).predict(unseen.inputs());
    const Prediction gaussian = fitted_to(law, {.calibrate_shape = false}).predict(unseen.inputs());
    CHECK(worst_level(shaped, unseen.targets()) < 0.035);
    CHECK(worst_level(shaped, unseen.targets()) <
          worst_level(gaussian, unseen.targets()) / (law == share_law ? 1 : 2));
    const posta::Metrics metrics = evaluate(shaped, unseen.targets());
    CHECK(metrics.ece < 0.025);
    CHECK(metrics.crps < evaluate(gaussian, unseen.targets()).crps);
    CHECK(metrics.rmse < 1.005 * evaluate(gaussian, unseen.targets()).rmse);
    CHECK(metrics.coverage == test::share_within(shaped.interval(0.95), unseen.targets()));
  }
}

TEST_CASE("a quantile method's own quantiles are calibrated too") {
  const TensorDataset unseen = drawn_from(skewed_law, 6000, 3);
  const Prediction prediction =
      fitted_to(skewed_law, {}, posta::method_named("quantile")).predict(unseen.inputs());
  CHECK(prediction.quantiles.defined());
  CHECK(worst_level(prediction, unseen.targets()) < 0.03);
}

TEST_CASE("Gaussian errors keep a Gaussian") {
  const Law normal = [](double x, Random& random) { return random.normal(x, 0.5); };
  const Prediction prediction = fitted_to(normal).predict(Doubles({1, 1}, {0.5}));
  CHECK(prediction.quantile(0.975).item() ==
        Approx(prediction.mean.item() + (1.959963984540054 * prediction.sigma.item())));
  CHECK(prediction.probability_above(prediction.mean.item() + prediction.sigma.item()).item() ==
        Approx(0.15865525393145707));
}

TEST_CASE("bounds are kept, and a mass at one has its probability") {
  const Doubles x({3, 1}, {0.1, 0.5, 0.9});
  const Prediction rain = fitted_to(rain_law).predict(x);
  CHECK(test::gap(rain.probability_above(0), Doubles({3}, {0.22, 0.5, 0.78})) < 0.05);
  CHECK(test::gap(rain.probability_above(-1e-9), Doubles::ones({3})) == 0);
  CHECK(test::gap(rain.interval(0.95).lower, Doubles::zeros({3})) == 0);
  CHECK(rain.quantile(0.6)(0) == 0);

  const auto everywhere = drawn_from(positive_law, 500, 4).inputs();
  CHECK(amin(fitted_to(positive_law).predict(everywhere).interval(0.9999).lower).item() >= 0);
  const auto [lower, upper] = fitted_to(share_law).predict(everywhere).interval(0.99);
  CHECK(amin(lower).item() == 0);
  CHECK(amax(upper).item() == 1);
}

TEST_CASE("samples, quantiles, probabilities, moments and scores are of one distribution") {
  constexpr Index draws = 40'000;
  for (const Law law : {skewed_law, positive_law, rain_law, share_law}) {
    const Prediction many = fitted_to(law).predict(Doubles::full({draws, 1}, 0.3));
    Random random(5);
    const Doubles samples = many.sample(random);
    const double sigma = many.sigma(0);
    CHECK(std::abs(mean(samples).item() - many.mean(0)) < 0.02 * sigma);
    CHECK(std::sqrt(var(samples).item()) == Approx(sigma).epsilon(0.03).scale(0));
    const double high = many.quantile(0.9)(0);
    CHECK(many.probability_above(high)(0) == Approx(0.1).epsilon(1e-9));
    CHECK(test::share_of(draws, [&](Index i) { return samples(i) > high; }) == Approx(0.1).epsilon(0.005));

    // The CRPS is E|X - y| - E|X - X'| / 2, and the density is the slope of the probability.
    const double crps =
        mean(abs(samples - high)).item() - (mean(abs(samples - many.sample(random))).item() / 2);
    const posta::Metrics metrics = evaluate(many, Doubles::full({draws}, high + 1e-4));
    CHECK(metrics.crps == Approx(crps).epsilon(0.02).scale(0));
    const double density =
        (many.probability_above(high + 0.9e-4)(0) - many.probability_above(high + 1.1e-4)(0)) / 2e-5;
    CHECK(metrics.log_likelihood == Approx(std::log(density)).epsilon(1e-4));
  }
  const Prediction dry = fitted_to(rain_law).predict(Doubles({1, 1}, {0.3}));
  CHECK(evaluate(dry, Doubles::zeros({1})).log_likelihood ==
        Approx(std::log(1 - dry.probability_above(0).item())));
}

TEST_CASE("a prediction in other units keeps its shape and its bounds") {
  Prediction prediction = fitted_to(rain_law).predict(Doubles({2, 1}, {0.2, 0.8}));
  const auto [lower, upper] = prediction.interval(0.9);
  prediction.mean = (prediction.mean * 10) + 3;
  prediction.sigma = prediction.sigma * 10;
  CHECK(test::gap(prediction.interval(0.9).lower, (lower * 10) + 3) < 1e-12);
  CHECK(test::gap(prediction.interval(0.9).upper, (upper * 10) + 3) < 1e-12);
}

TEST_CASE("each channel of an image is calibrated apart") {
  // Untrained, the network gives both channels about the same sigma, in the data's own units.
  const auto images = [](std::uint64_t seed) {
    Random random(seed);
    return TensorDataset(Doubles::normal({20, 12, 12, 1}, random),
                         Doubles::normal({20, 12, 12, 2}, random) * Doubles({2}, {2, 9}));
  };
  const auto model = posta::fit(posta::UNet{.channels = {4}}, images(1), images(2),
                                {.epochs = 0, .standardize_targets = false});
  const TensorDataset unseen = images(3);
  const posta::Interval interval = model.predict(unseen.inputs()).interval(0.95);
  for (const Index channel : {0, 1})
    CHECK(test::share_within(interval, unseen.targets(), channel) == Approx(0.95).epsilon(0.01));
}

TEST_CASE("isotonic recalibration gives the mean and the sigma of its own distribution") {
  Random random(6);
  const Doubles errors = -3 * log(Doubles::uniform({50'000}, random));
  const Prediction after =
      posta::Isotonic(test::standard({50'000}), errors).recalibrated(test::standard({1}));
  CHECK(after.mean.item() == Approx(3).epsilon(0.02));
  CHECK(after.sigma.item() == Approx(3).epsilon(0.04));

  const TensorDataset held_out = drawn_from(rain_law, 3000, 7);
  const auto model = fitted_to(rain_law);
  const Prediction rain = posta::Isotonic(model.predict(held_out.inputs()), held_out.targets())
                              .recalibrated(model.predict(held_out.inputs()));
  CHECK(amin(rain.quantile(1e-4)).item() == 0);
  CHECK(evaluate(rain, held_out.targets()).ece < 0.02);
}

TEST_CASE("bad levels and thresholds are named") {
  const Prediction prediction = test::standard({2});
  CHECK(test::throws([&] { prediction.quantile(1); }, {"quantile", "between 0 and 1"}));
  CHECK(
      test::throws<posta::DataError>([&] { prediction.probability_above(test::nan); }, {"threshold", "NaN"}));
  CHECK(test::throws<posta::ShapeError>([&] { prediction.probability_above(Doubles::ones({3})); },
                                        {"[2]", "[3]"}));
}

TEST_CASE("a range ends at a pile, or at 0, 1 or 100 where the targets suggest it") {
  const auto range_of = [](const auto& target_at) {
    std::vector<double> targets(400);
    for (std::size_t i = 0; i < targets.size(); ++i) targets[i] = target_at(static_cast<double>(i) / 400);
    return posta::detail::range_of(targets);
  };
  CHECK(range_of([](double u) { return u - 0.5; }).lower == -test::infinity);
  CHECK(range_of([](double u) { return 5 + u; }).lower == 0);
  CHECK(range_of([](double u) { return 99.9 * u; }).upper == 100);
  CHECK(range_of([](double u) { return 0.6 * u; }).upper == test::infinity);
  CHECK(range_of([](double u) { return std::min(50.0, 52 * u); }).upper == 50);
  // Ages from 18 to 57, in whole years.
  CHECK(!range_of([](double u) { return std::floor(18 + (40 * u)); }).has_lower_pile);
}

TEST_CASE("narrowing a shape's middle leaves its 95% interval alone") {
  const auto shape = posta::detail::with_narrower_middle({}, 0.9);
  CHECK(shape.curve().at(0.5) == Approx(0.45));
  CHECK(shape.curve().at(-2) == Approx(-2));
  CHECK(shape.curve().at(4) == Approx(4));
}

// Conformal intervals, isotonic recalibration, and the metrics that judge them.

#include "posta/uncertainty/recalibration.hpp"

#include "posta/metrics/metrics.hpp"
#include "posta/metrics/sparsification.hpp"
#include "posta/ops/arithmetic.hpp"
#include "posta/ops/unary.hpp"
#include "support/coverage.hpp"

namespace {

using doctest::Approx;
using posta::Conformal, posta::Index, posta::Isotonic, posta::Prediction, posta::Random, posta::Shape;
using test::standard;
using Doubles = posta::Tensor<double>;

/// Exponential with mean 3: off centre, too wide and skewed for a standard normal.
Doubles skewed(const Shape& shape, Random& random) { return -3 * log(Doubles::uniform(shape, random)); }

}  // namespace

TEST_CASE("the scores match uncertainty-toolbox's own example") {
  const posta::Metrics metrics =
      posta::evaluate(Doubles({3}, {1, 2, 3}), Doubles({3}, {0.1, 0.5, 1}), Doubles({3}, {1.5, 3, 2}));
  CHECK(metrics.rmsce == Approx(0.416575747656).epsilon(1e-11));
  CHECK(metrics.miscalibration_area == Approx(0.377104377104).epsilon(1e-11));
  CHECK(metrics.check_score == Approx(0.298014373238).epsilon(1e-11));
  CHECK(metrics.interval_score == Approx(3.207557008620).epsilon(1e-11));
  CHECK(metrics.ence == Approx(5.0 / 3));
}

TEST_CASE("AUSE is the area between two sparsification curves") {
  const Doubles errors({2}, {1, 7});
  const auto ause_with = [&](double first, double second) {
    return posta::ause({Doubles::zeros({2}), Doubles({2}, {first, second})}, errors);
  };
  CHECK(ause_with(1, 2) == 0);
  // At 49 of the 51 abscissae one point is left: the larger error, where the oracle has the smaller.
  CHECK(ause_with(2, 1) == Approx((7 - 1) * 49.0 / 50));
  // A tie stays, with an RMSE of 5.
  CHECK(ause_with(1, 1) == Approx((5 - 1) * 49.0 / 50));
  CHECK(test::throws<posta::DataError>([&] { posta::ause(standard({2}), errors, Doubles::zeros({2})); },
                                       {"no points"}));
}

TEST_CASE("the conformal bound is the score of rank ceil((n + 1) level)") {
  const auto scores = Doubles::empty({19});
  for (Index i = 0; i < 19; ++i) scores(i) = static_cast<double>((i % 2 == 0 ? 1 : -1) * (19 - i));
  const Conformal conformal(standard({19}), scores);
  const Prediction next{Doubles({1}, {100}), Doubles({1}, {2})};
  CHECK(conformal.interval(next, 0.95).upper.item() == 100 + (2 * 19));
  CHECK(conformal.interval(next, 0.9).lower.item() == 100 - (2 * 18));
  CHECK(conformal.interval(next, 0.51).upper.item() == 100 + (2 * 11));
  CHECK(test::throws<posta::DataError>([&] { conformal.interval(next, 0.96); },
                                       {"at least 24", "there are 19"}));
  CHECK(test::throws<posta::DataError>(
      [&] { Conformal(standard({18}), Doubles::ones({18})).interval(next, 0.95); },
      {"at least 19", "there are 18"}));
  CHECK(test::throws([&] { conformal.interval(next, 1); }, {"level"}));
}

TEST_CASE("conformal intervals from nine points hold as often as they promise, for a wrong model") {
  Random random(1);
  constexpr int trials = 4000;
  double held = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const auto interval = Conformal(standard({9}), skewed({9}, random)).interval(standard({1}), 0.8);
    held += skewed({1}, random).item() <= interval.upper.item() ? 1 : 0;
  }
  CHECK(std::abs((held / trials) - 0.8) < 0.02);
}

TEST_CASE("calibration takes images batch by batch, and passes over what the mask hides") {
  const Shape image{1, 2, 2, 1};
  const Doubles mask(image, {1, 1, 0, 1});
  Conformal conformal;
  Isotonic isotonic;
  for (const Doubles& truth : {Doubles(image, {1, 5, test::nan, 3}), Doubles(image, {6, 2, 99, 4})}) {
    conformal.add(standard(image), truth, mask);
    isotonic.add(standard(image), truth, mask);
  }
  CHECK(test::gap(conformal.interval(standard(image), 0.85).upper, Doubles::full(image, 6)) == 0);
  CHECK(test::gap(isotonic.quantile(standard(image), 0.5), Doubles::full(image, 3.5)) < 1e-12);
}

TEST_CASE("isotonic recalibration finds the quantiles of skewed errors") {
  Random random(2);
  const Shape many{20'000};
  const Isotonic isotonic(standard(many), skewed(many, random));
  for (const double level : {0.05, 0.5, 0.95})
    CHECK(isotonic.quantile(standard({1}), level).item() == Approx(-3 * std::log(1 - level)).epsilon(0.03));

  const Doubles truth = skewed({3000}, random);
  CHECK(posta::evaluate(standard({3000}), truth).ece > 0.2);
  CHECK(posta::evaluate(isotonic.recalibrated(standard({3000})), truth).ece < 0.02);
  CHECK(
      test::throws<posta::DataError>([] { Isotonic().interval(standard({1})); }, {"no calibration points"}));
}

TEST_CASE("calibration and AUSE never broadcast a column against a vector") {
  const auto refuses = [](const auto& use) {
    return test::throws<posta::ShapeError>([&] { use(standard({30, 1}), Doubles::ones({30})); },
                                           {"[30, 1]", "[30]"});
  };
  CHECK(refuses([](const auto&... both) { return posta::ause(both...); }));
  CHECK(refuses([](const auto&... both) { return Conformal(both...); }));
  CHECK(refuses([](const auto&... both) { return Isotonic(both...); }));
}

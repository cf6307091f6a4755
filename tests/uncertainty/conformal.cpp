// Conformal intervals by output, by group, jointly, and as truths arrive.

#include "support/coverage.hpp"
#include "support/scratch.hpp"

namespace {

using doctest::Approx;
using posta::AdaptiveConformal, posta::Index, posta::Prediction, posta::Random;
using test::standard;
using Doubles = posta::Tensor<double>;

}  // namespace

TEST_CASE("Conformal and Isotonic correct each output apart, if each has enough points") {
  Random random(1);
  const auto errors = [&](Index rows) { return Doubles::normal({rows, 2}, random) * Doubles({2}, {0.5, 3}); };
  const Doubles held_out = errors(4000);
  const Doubles truth = errors(4000);
  const Prediction prediction = standard({4000, 2});
  for (const Index output : {0, 1}) {
    CHECK(test::share_within(posta::Conformal(prediction, held_out).interval(prediction, 0.9), truth,
                             output) == Approx(0.9).epsilon(0.01));
    CHECK(test::share_within(posta::Isotonic(prediction, held_out).interval(prediction, 0.9), truth,
                             output) == Approx(0.9).epsilon(0.01));
  }
  const Doubles upper = posta::Conformal(standard({10, 2}), errors(10)).interval(standard({1, 2})).upper;
  CHECK(upper(0, 0) == upper(0, 1));
}

TEST_CASE("conformal intervals by group hold in each group") {
  Random random(2);
  std::vector<std::string> wards(6000, "day");
  const auto spreads = Doubles::ones({6000});
  for (Index row = 0; row < 6000; row += 4) {
    wards[row] = "night";
    spreads(row) = 5;
  }
  const posta::GroupConformal conformal(standard({6000}), spreads * Doubles::normal({6000}, random), wards);
  const auto upper = conformal.interval(standard({2}), std::vector{"night", "day"}, 0.9).upper;
  CHECK(upper(0) == Approx(5 * 1.645).epsilon(0.05));
  CHECK(upper(1) == Approx(1.645).epsilon(0.03));
  CHECK(test::throws<posta::DataError>([&] { conformal.interval(standard({1}), std::vector{"dusk"}); },
                                       {"at least 19", "there are 0", "'dusk'"}));
  CHECK(test::throws<posta::ShapeError>([&] { conformal.interval(standard({3}), wards); },
                                        {"6000 groups for 3 rows"}));
}

TEST_CASE("joint conformal intervals from nine rows hold all of a row's outputs as often as they promise") {
  Random random(3);
  const double held = test::share_of(4000, [&](Index /*trial*/) {
    const posta::JointConformal conformal(standard({9, 3}), 4 * Doubles::normal({9, 3}, random));
    return test::share_within(conformal.interval(standard({1, 3}), 0.8),
                              4 * Doubles::normal({1, 3}, random)) == 1;
  });
  CHECK(held == Approx(0.8).epsilon(0.01));
}

TEST_CASE("a conformal interval reaches targets beyond a model's bound") {
  Random random(4);
  const auto x = Doubles::uniform({400}, random);
  const auto model =
      posta::fit(posta::Mlp{.hidden = {4}}, x, x + Doubles::uniform({400}, random), {.epochs = 5});
  const Doubles truth = Doubles::normal({400}, random);
  const Prediction prediction = model.predict(x);
  CHECK(amin(prediction.interval(0.999).lower).item() >= 0);
  CHECK(test::share_within(posta::Conformal(prediction, truth).interval(prediction, 0.9), truth) >= 0.9);
}

TEST_CASE("adaptive intervals keep their level through jumps and endless growth") {
  using Spread = double (*)(double step);
  const Spread jumps = [](double step) { return std::fmod(step, 1500) < 750 ? 0.2 : 30; };
  const Spread grows = [](double step) { return std::exp(step / 300); };
  for (const Spread spread : {jumps, grows}) {
    Random random(5);
    AdaptiveConformal adaptive({.level = 0.9});
    const double held = test::share_of(4500, [&](Index step) {
      const Doubles truth({1}, {random.normal(0, spread(static_cast<double>(step)))});
      const posta::Interval interval = adaptive.interval(standard({1}));
      REQUIRE(std::isfinite(interval.upper.item()));
      adaptive.update(standard({1}), truth);
      return test::share_within(interval, truth) == 1;
    });
    CHECK(held == Approx(0.9).epsilon(0.005));
  }
}

TEST_CASE("adaptive intervals learn from late truths, for each output, and go on from a file") {
  Random random(6);
  const test::Scratch scratch;
  AdaptiveConformal adaptive({.level = 0.8, .rate = 0.005});
  CHECK(test::gap(adaptive.interval(standard({1, 2})).upper, standard({1, 2}).interval(0.8).upper) == 0);
  for (int day = 0; day < 200; ++day) {
    const posta::Interval issued = adaptive.interval(standard({10, 2}));
    const Doubles truth = Doubles::normal({10, 2}, random) * Doubles({2}, {0.1, 10});
    truth(0, 1) = test::nan;
    adaptive.update(standard({10, 2}), truth, issued);
  }
  const Doubles upper = adaptive.interval(standard({1, 2})).upper;
  CHECK(test::gap(upper / Doubles({2}, {0.1, 10}), Doubles::full({1, 2}, 1.28)) < 0.15);
  adaptive.save(scratch / "state");
  CHECK(test::gap(AdaptiveConformal::load(scratch / "state").interval(standard({1, 2})).upper, upper) == 0);

  CHECK(
      test::throws<posta::ShapeError>([&] { adaptive.interval(standard({1, 3})); }, {"[1, 3]", "2 outputs"}));
  CHECK(test::throws([] { AdaptiveConformal({.rate = 0}); }, {"rate"}));
  posta::SafeTensors().save(scratch / "other");
  CHECK(
      test::throws<posta::FileError>([&] { AdaptiveConformal::load(scratch / "other"); }, {"did not save"}));
}

// fit_table, on tables whose noise is known. The model in fixtures/format/ was written by format version 1,
// and is never remade.

#include <posta/posta.hpp>

#include "support/coverage.hpp"
#include "support/files.hpp"

namespace {

using doctest::Approx;
using posta::Index, posta::Prediction, posta::Random, posta::Table, posta::TableFitOptions;
using posta::detail::read_file;
using test::share_within;
using Doubles = posta::Tensor<double>;

/// y is 1000 + 100 tanh(2x), with noise of sigma 20 + 10x.
Table curve(Index rows, std::uint64_t seed) {
  Random random(seed);
  const auto x = Doubles::uniform({rows, 1}, random, -1, 1);
  const Doubles y = 1000 + (100 * tanh(2 * x)) + ((20 + (10 * x)) * Doubles::normal({rows, 1}, random));
  return Table(concat(std::vector{x, y}, 1), {"x", "y"});
}

constexpr Index few_steps = 30;

}  // namespace

TEST_CASE("the variance fit finds a factor and a floor") {
  Random random(1);
  std::vector<posta::detail::HeldOutError> errors(40'000);
  for (auto& error : errors) {
    const double aleatoric = std::exp(random.normal(0, 1.5));
    error = {std::pow(random.normal(0, std::sqrt((3 * aleatoric) + 2 + 1)), 2), aleatoric, 1};
  }
  const auto fit = posta::detail::fit_variance(errors);
  CHECK(fit.factor == Approx(3).epsilon(0.04));
  CHECK(fit.floor == Approx(2).epsilon(0.04));
}

TEST_CASE("fit_table finds the mean and the noise, and its intervals hold" * doctest::test_suite("long")) {
  const auto model = posta::fit_table(curve(1500, 1), {.steps = 1000});
  const Doubles x({3, 1}, {-0.7, 0, 0.7});
  const Prediction prediction = model.predict(Table(x, {"x"}));
  CHECK(test::gap((prediction.mean - 1000) / 100, tanh(2 * x)) < 0.05);
  CHECK(test::gap(prediction.sigma / (20 + (10 * x)), Doubles::ones({3, 1})) < 0.15);

  const Table unseen = curve(5000, 2);
  CHECK(std::abs(share_within(model.predict(unseen).interval(0.9), unseen.values("y")) - 0.9) < 0.02);
}

TEST_CASE("out-of-fold figures do not flatter a network that could learn its rows by heart") {
  Random random(3);
  const Table noise(Doubles::normal({150, 21}, random));
  const auto model = posta::fit_table(noise, {.steps = 500});
  const auto& [prediction, truth] = model.out_of_fold();
  CHECK(truth.shape() == posta::Shape{150, 1});
  CHECK(posta::evaluate(prediction, truth).rmse > 0.9);

  const Table unseen(Doubles::normal({2000, 21}, random));
  CHECK(posta::evaluate(model.predict(unseen), unseen.values("21")).coverage > 0.92);
}

TEST_CASE("intervals from twenty rows hold on average" * doctest::test_suite("long")) {
  double held = 0;
  constexpr int trials = 30;
  for (std::uint64_t seed = 1; seed <= trials; ++seed) {
    const Table unseen = curve(500, trials + seed);
    held += share_within(posta::fit_table(curve(20, seed), {.steps = 200}).predict(unseen).interval(),
                         unseen.values("y")) /
            trials;
  }
  CHECK(std::abs(held - 0.95) < 0.02);
}

TEST_CASE("an input that spans orders of magnitude is learnt throughout" * doctest::test_suite("long")) {
  Random random(5);
  const auto table_of = [&](Index rows) {
    const auto z = Doubles::normal({rows, 1}, random);
    return Table(concat(std::vector{exp(3 * z), (2 * z) + Doubles::normal({rows, 1}, random, 0, 0.2)}, 1));
  };
  const Table unseen = table_of(1000);
  CHECK(posta::evaluate(posta::fit_table(table_of(500), {.steps = 300}).predict(unseen), unseen.values("2"))
            .rmse < 0.3);
}

TEST_CASE("conformal intervals hold on average, however little the model has learnt") {
  double held = 0;
  constexpr int trials = 60;
  for (std::uint64_t seed = 1; seed <= trials; ++seed) {
    const auto model =
        posta::fit_table(curve(95, seed), {.members = 1, .steps = 1, .conformal = true, .level = 0.8});
    CHECK(model.out_of_fold().targets.size() == 61);
    const Table unseen = curve(500, trials + seed);
    held += share_within(model.conformal_interval(model.predict(unseen), 0.8), unseen.values("y")) / trials;
  }
  CHECK(std::abs(held - 0.8) < 0.03);
  CHECK(test::throws<posta::DataError>([] { posta::fit_table(curve(50, 1), {.conformal = true}); },
                                       {"95% interval needs at least 19", "there are 10"}));
}

TEST_CASE("each of several targets is learnt where it is known, in its own units" *
          doctest::test_suite("long")) {
  Random random(4);
  const auto cells = Doubles::empty({600, 3});
  for (Index row = 0; row < 600; ++row) {
    const double x = cells(row, 0) = random.normal();
    cells(row, 1) = row % 3 == 0 ? test::nan : random.normal(x * 1e-6, 1e-7);
    cells(row, 2) = row % 3 == 1 ? test::nan : random.normal(1e12 - x, 0.5);
  }
  const auto model =
      posta::fit_table(Table(cells, {"x", "tiny", "huge"}), {.targets = {"huge", "tiny"}, .steps = 600});
  const auto [mean, sigma] = model.predict(Table(Doubles::ones({1, 1}), {"x"}));
  CHECK(std::abs(mean(0, 0) - (1e12 - 1)) < 0.2);
  CHECK(mean(0, 1) * 1e6 == Approx(1).epsilon(0.03));
  CHECK(sigma(0, 0) / 0.5 == Approx(1).epsilon(0.12));
  CHECK(sigma(0, 1) * 1e7 == Approx(1).epsilon(0.12));
}

TEST_CASE("the seed decides the model, and the number of threads does not") {
  const test::Scratch scratch;
  const auto file_from = [&](std::uint64_t seed, int threads) {
    const test::Threads scope(threads);
    posta::fit_table(curve(60, 1), {.steps = few_steps, .seed = seed}).save(scratch / "model");
    return read_file(scratch / "model");
  };
  CHECK(file_from(1, 1) == file_from(1, 3));
  CHECK(file_from(1, 1) != file_from(2, 1));
}

TEST_CASE("on_progress rises to 1, and can end the fit") {
  std::vector<double> shares;
  TableFitOptions options{.steps = few_steps};
  options.on_progress = [&](double share) { shares.push_back(share); };
  posta::fit_table(curve(50, 1), options);
  REQUIRE(shares.size() > 1);
  CHECK(std::ranges::is_sorted(shares));
  CHECK(shares.back() == 1);
  options.on_progress = [](double /*share*/) { throw posta::Error("enough"); };
  CHECK(test::throws([&] { posta::fit_table(curve(50, 1), options); }, {"enough"}));
}

TEST_CASE("a model of any method predicts the same after saving") {
  const test::Scratch scratch;
  const Table table = curve(100, 1);
  for (const std::string& name : posta::method_names()) {
    CAPTURE(name);
    const auto model = posta::fit_table(table, {.members = 2, .steps = few_steps}, posta::method_named(name));
    model.save(scratch / "model");
    const auto loaded = posta::load_table_model(scratch / "model");
    CHECK(loaded.method() == name);
    CHECK(loaded.members() == 2);
    CHECK(test::gap(loaded.predict(table).interval(0.9).upper, model.predict(table).interval(0.9).upper) ==
          0);
    CHECK(test::gap(loaded.conformal_interval(loaded.predict(table), 0.9).lower,
                    model.conformal_interval(model.predict(table), 0.9).lower) == 0);
  }
}

TEST_CASE("a table model of format version 1 predicts what it did") {
  const auto model = posta::load_table_model(test::fixture("format/table.safetensors"));
  const test::Scratch scratch;
  const Prediction prediction = model.predict(
      posta::read_table(scratch.write("new.csv", "area,town,sold\n80,\"Lynn, MA\",02/03/2020\n,Salem,\n")));
  CHECK(test::gap(prediction.mean, Doubles({2, 1}, {151.7504, 330.4674})) < 1e-5);
  CHECK(test::gap(prediction.sigma, Doubles({2, 1}, {18.9179, 52.8993})) < 1e-5);
  CHECK(test::gap(model.conformal_interval(prediction, model.level()).upper,
                  Doubles({2, 1}, {186.5708, 427.8344})) < 1e-5);
}

TEST_CASE("the wrong kind of model, or a damaged one, is refused") {
  const auto good = test::fixture("format/table.safetensors");
  CHECK(test::throws<posta::FileError>([&] { posta::load<float, posta::Mlp>(good); }, {"load_table_model"}));
  CHECK(test::throws<posta::FileError>(
      [] { posta::load_table_model(test::fixture("format/mlp.safetensors")); }, {"posta::load opens it"}));
  const test::Scratch scratch;
  for (const auto& [key, value] : {std::pair("features", "1"), std::pair("variances.0.floor", "-1"),
                                   std::pair("scores.0", "2,1"), std::pair("features.0.name", "other")}) {
    auto file = posta::SafeTensors::load(good);
    file.metadata.at(std::string("posta.table.") + key) = value;
    file.save(scratch / "bad");
    CHECK(test::throws<posta::FileError>([&] { posta::load_table_model(scratch / "bad"); }, {"damaged"}));
  }
}

TEST_CASE("options out of range are refused") {
  const auto refused = [](const TableFitOptions& options, const std::string& word) {
    return test::throws([&] { posta::fit_table(curve(12, 1), options); }, {word});
  };
  CHECK(refused({.members = 0}, "members"));
  CHECK(refused({.members = 13}, "13 members need as many rows"));
  CHECK(refused({.steps = 0}, "steps"));
  CHECK(refused({.level = 95}, "level"));
}

// Cells that look alike and are not, and a few that would ruin the rest.

#include <functional>
#include <posta/posta.hpp>

#include "support/coverage.hpp"
#include "support/files.hpp"
#include "support/told.hpp"

namespace {

using posta::detail::text;
using Rule = std::function<std::string(posta::Index row, double x, posta::Random&)>;

/// Each line is x, which is uniform on [0, 1], and what the rule gives.
posta::Table generated(const std::string& names, posta::Index rows, const Rule& rule,
                       std::uint64_t seed = 0) {
  posta::Random random(seed);
  std::string bytes = "x," + names + '\n';
  for (posta::Index row = 0; row < rows; ++row) {
    const double x = random.uniform();
    bytes += text(x, ',', rule(row, x, random), '\n');
  }
  return posta::read_table(test::Scratch().write("data.csv", bytes));
}

/// The column c repeats the cells, and each adds its effect to y.
posta::Table with_effects(const std::vector<std::string>& cells, const std::vector<double>& effects) {
  return generated("c,y", 120, [&](posta::Index row, double x, posta::Random& /*random*/) {
    return text(cells[row % cells.size()], ',', x + effects[row % effects.size()]);
  });
}

std::vector<std::string> categories_of(const posta::Table& table,
                                       const posta::TableFitOptions& options = {}) {
  return posta::detail::TrainingTable(table, options).schema().features.front().categories;
}

posta::TableModel<> reloaded(const posta::TableModel<>& model) {
  const test::Scratch scratch;
  model.save(scratch / "model");
  return posta::load_table_model(scratch / "model");
}

double error_of(const posta::TableModel<>& model, const posta::Table& table) {
  return posta::evaluate(model.predict(table), table.values("y")).rmse;
}

std::string decades(posta::Index /*row*/, double x, posta::Random& random) {
  return text(std::pow(10, 8 * x) * std::exp(random.normal(0, 0.2)));
}

}  // namespace

TEST_CASE("spellings are one category only where the data shows it") {
  using Words = std::vector<std::string>;
  const test::Told told;
  CHECK(categories_of(with_effects({"AA", "Aa", "aa"}, {0})) == Words{"AA", "Aa", "aa"});
  CHECK(categories_of(with_effects({"March", "march", "walk"}, {0, 1, 0})) ==
        Words{"March", "march", "walk"});
  CHECK(categories_of(with_effects({"None", "mild", "", "-"}, {0})) == Words{"", "-", "mild", "none"});
  CHECK(categories_of(with_effects({"NA", "EU", ""}, {1, 0, 0})) == Words{"", "NA", "eu"});
  CHECK(categories_of(with_effects({"NA", "K", "", "Na"}, {0})) == Words{"", "Na", "k"});
  CHECK(categories_of(with_effects({"NA", "EU", "AS"}, {0})) == Words{"NA", "as", "eu"});
  CHECK(categories_of(with_effects({"AA", "Aa", "BB", "Bb"}, {0})).size() == 4);
  CHECK(categories_of(with_effects({"1.1", "1.10", "1.2"}, {0, 5, 0}), {.categorical = "c"}).size() == 3);
  CHECK(told.all().empty());
  CHECK(categories_of(with_effects({"Salem", "SALEM", "Lynn"}, {0, 0, 1})) == Words{"lynn", "salem"});
  CHECK(told.says("'SALEM' = 'Salem'"));
  CHECK(categories_of(with_effects({"M", "m", "F", "f"}, {0, 0, 1, 1})) == Words{"f", "m"});
  CHECK(categories_of(with_effects({"Salem", "SALEM"}, {0}), {.literal = "c"}) == Words{"SALEM", "Salem"});
  categories_of(with_effects({"1.1", "1.10", "1.2"}, {0}), {.categorical = "c"});
  CHECK(told.says("1.1 with more or fewer digits"));
}

TEST_CASE("a saved model tells apart spellings, currencies and kinds of gap") {
  const test::Told told;
  for (const auto& cells : std::vector<std::vector<std::string>>{
           {"AA", "Aa", "aa", "None", ""}, {"$5", "€5", "5 £", "$6", "6 EUR"}, {"1", "2", "-", "", "-999"}}) {
    CAPTURE(cells[0]);
    const posta::Table table = with_effects(cells, {0, 2, 4, 6, 8});
    const auto model = reloaded(posta::fit_table(table, {.members = 1, .steps = 300}));
    CHECK(error_of(model, table) < 0.2);
    CHECK(model.input_names() == std::vector<std::string>{"x", "c"});
  }
  CHECK(told.says("mixes $, € and £"));
}

TEST_CASE("a flag is the same as words and as digits") {
  const posta::Table words = with_effects({"False", "TRUE"}, {0, 3});
  const posta::Table digits = with_effects({"0", "1.0"}, {0, 3});
  for (const posta::Table& training : {words, digits}) {
    const auto model = posta::fit_table(training, {.members = 1, .steps = 30});
    CHECK(test::gap(model.predict(words).mean, model.predict(digits).mean) == 0);
  }
}

TEST_CASE("new rows in another currency or spelling are warned of") {
  const auto causes = [](const std::vector<std::string>& old_cells, const std::string& cell) {
    const posta::detail::TrainingTable data(with_effects(old_cells, {0}), {});
    std::vector<posta::TableWarning> warnings;
    posta::detail::read_cells(data.schema(), {with_effects({cell}, {0})}, warnings);
    return warnings.empty() ? "" : warnings.front().cause;
  };
  CHECK(causes({"$5", "$7"}, "€6").starts_with("a currency"));
  CHECK(causes({"$5", "$7"}, "6 USD").empty());
  CHECK(causes({"5", "70"}, "60%").starts_with("a currency or another sign"));
  CHECK(causes({"Co", "Fe"}, "CO").starts_with("a new spelling"));
  CHECK(causes({"mild", ""}, "None").starts_with("a new spelling"));
  CHECK(causes({"mild", ""}, "MILD").empty());
}

TEST_CASE("codes and wild targets do not spoil the other rows") {
  const Rule clean = [](posta::Index /*row*/, double x, posta::Random& random) {
    const double z = random.uniform();
    return text(z, ',', x + z + random.normal(0, 0.1));
  };
  const posta::Table spoilt = generated("z,y", 300, [&](posta::Index row, double x, posta::Random& random) {
    if (row % 70 == 10) return text(random.uniform(), ',', 1000 + row);
    if (row % 9 == 0) return text("-999,", x + 0.5);
    return row % 31 == 0 ? text(random.uniform(), ",-9999") : clean(row, x, random);
  });
  const test::Told told;
  const posta::Table unseen = generated("z,y", 500, clean, 1);
  CHECK(error_of(posta::fit_table(spoilt, {.members = 1, .steps = 300}), unseen) < 0.13);
  CHECK(told.says("(lines 12, 82, 152, 222 and 292). Such outliers are left out"));
  CHECK(told.says("'z': -999 looks like a code"));
  CHECK(told.says("for want of a target: lines 33, 64"));
  CHECK(error_of(posta::fit_table(spoilt, {.members = 1, .steps = 30, .literal = "y"}), unseen) > 5);
}

TEST_CASE("large targets that an input explains are kept") {
  const test::Told told;
  const posta::detail::TrainingTable data(
      generated("c,y", 200,
                [](posta::Index row, double x, posta::Random& /*random*/) {
                  return row % 50 == 7 ? text("castle,", 500 + x) : text("flat,", x);
                }),
      {});
  CHECK(data.teaches(7));
  CHECK(told.says("They are kept"));
  const Rule both_ends = [](posta::Index /*row*/, double x, posta::Random& /*random*/) {
    return text(std::abs(x - 0.5) > 0.49 ? 100 + x : x);
  };
  const posta::detail::TrainingTable ends(generated("y", 500, both_ends), {});
  CHECK(test::gap(ends.targets(), ends.given_targets()) == 0);
  const Rule glitch = [](posta::Index row, double x, posta::Random& /*random*/) {
    return text(row, ',', row / 4 == 9 ? 1000 + x : x);
  };
  CHECK_FALSE(posta::detail::TrainingTable(generated("day,y", 200, glitch), {}).teaches(37));
}

TEST_CASE("a target over eight decades is right in each, and its distribution is one whole" *
          doctest::test_suite("long")) {
  const auto model = reloaded(posta::fit_table(generated("y", 400, decades), {.steps = 600}));
  const posta::Table unseen = generated("y", 1000, decades, 1);
  const auto truth = unseen.values("y");
  const posta::Prediction prediction = model.predict(unseen);
  // A log-normal's mean is 2% above its median, and its deviation a fifth of that.
  const auto expected = 1.02 * exp(8 * std::numbers::ln10 * unseen.values("x"));
  CHECK(mean(abs((prediction.mean / expected) - 1)).item() < 0.08);
  CHECK(mean(prediction.sigma / expected).item() == doctest::Approx(0.2).epsilon(0.04));
  CHECK(std::abs(test::share_within(prediction.interval(0.9), truth) - 0.9) < 0.05);
  CHECK(std::abs(test::share_within(model.conformal_interval(prediction, 0.9), truth) - 0.9) < 0.05);
  CHECK(std::ranges::min(prediction.quantile(1e-9).values()) >= 0);
  CHECK(test::gap(prediction.probability_above(prediction.quantile(0.3)),
                  posta::Tensor<double>::full({1000, 1}, 0.7)) < 1e-6);

  const double step = 1e-5;
  const auto mass =
      prediction.probability_above(truth * (1 - step)) - prediction.probability_above(truth * (1 + step));
  CHECK(posta::evaluate(prediction, truth).log_likelihood ==
        doctest::Approx(mean(log(mass / (2 * step * truth))).item()).epsilon(1e-3));
  const posta::Prediction recalibrated = posta::Isotonic(prediction, truth).recalibrated(prediction);
  CHECK(std::abs(test::share_within(recalibrated.interval(0.8), truth) - 0.8) < 0.01);

  const test::Told told;
  const posta::Prediction far =
      model.predict(posta::Table(posta::Tensor<double>({2, 1}, {-1e4, 1e4}), {"x"}));
  CHECK(std::isfinite(sum(far.mean + far.sigma + far.interval().upper).item()));
}

TEST_CASE("a logarithm keeps a mass at zero, beside a plain target and for quantile methods too") {
  const Rule rule = [](posta::Index row, double x, posta::Random& random) {
    return text(row % 4 == 0 ? "0" : decades(row, x, random), ',', random.normal(x, 0.1));
  };
  const posta::Table table = generated("y,plain", 400, rule);
  const posta::Table unseen = generated("y,plain", 500, rule, 1);
  const auto both =
      posta::fit_table(table, {.targets = {"y", "plain"}, .members = 1, .steps = 300, .conformal = true})
          .predict(unseen);
  for (const posta::Index target : {0, 1})
    CHECK(test::share_within(both.interval(), unseen.values({"y", "plain"}), target) > 0.9);
  CHECK(both.quantile(0.02)(0, 0) == 0);
  const auto quantiles =
      posta::fit_table(table, {.targets = "y", .members = 1, .steps = 300}, posta::method_named("quantile"));
  CHECK(test::share_within(quantiles.predict(unseen).interval(), unseen.values("y")) > 0.8);
}

TEST_CASE("long labels and a site named None are groups, and eight digits may be a date") {
  const posta::Table sites = with_effects({"100000000000000001", "100000000000000002", "None"}, {0});
  CHECK(posta::detail::count_groups(
            posta::detail::TrainingTable(sites, {.group = "c"}).dependence().groups) == 3);
  const posta::detail::TrainingTable days(with_effects({"19700131", "19700201"}, {0}), {});
  CHECK(days.schema().features.front().highest == 31);
}

TEST_CASE("a trend runs on through a bound that was only a guess") {
  const auto level = [](posta::Index first, posta::Index rows) {
    return generated(
        "day,y", rows,
        [first](posta::Index row, double x, posta::Random& random) {
          return text(first + row, ',',
                      random.normal(100 - (0.27 * static_cast<double>(first + row)) + x, 0.3));
        },
        first);
  };
  const test::Told told;
  const auto model = posta::fit_table(level(0, 360), {.members = 1, .steps = 1000, .time = "day"});
  CHECK(test::share_within(model.predict(level(360, 60)).interval(), level(360, 60).values("y")) > 0.85);
}

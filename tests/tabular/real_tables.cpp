// fit_table on what real tables have: calendars, many categories, useless columns, odd targets and weights.

#include <sstream>

#include "support/coverage.hpp"
#include "support/scratch.hpp"

namespace {

using doctest::Approx;
using posta::Index, posta::Random, posta::Table, posta::TableFitOptions;
using posta::detail::text;
using Doubles = posta::Tensor<double>;

Table table_of(const std::string& header, Index rows, std::uint64_t seed,
               const std::function<std::string(Random&)>& line) {
  Random random(seed);
  std::string bytes = header + '\n';
  for (Index row = 0; row < rows; ++row) bytes += line(random) + '\n';
  const test::Scratch scratch;
  return posta::read_table(scratch.write("data.csv", bytes));
}

double rmse_on(const posta::TableModel<>& model, const Table& table) {
  std::vector<posta::TableWarning> unheeded;
  return evaluate(model.predict(table, unheeded), table.values("y")).rmse;
}

const posta::ColumnEffect& effect_of(const std::vector<posta::ColumnEffect>& effects,
                                     const std::string& title) {
  const auto found = std::ranges::find(effects, title, &posta::ColumnEffect::title);
  REQUIRE(found != effects.end());
  return *found;
}

/// 1 January 2015 was a Thursday. The noise's sigma is 1.
std::string visitors(Random& random) {
  const Index day = random.index(1461);
  const Index hour = random.index(24);
  const bool is_weekend = day % 7 == 2 || day % 7 == 3;
  const double season = 3 * std::cos(2 * std::numbers::pi * static_cast<double>(day) / 365.25);
  const double level = season + (is_weekend ? 6 : 0) + (hour >= 8 && hour < 17 ? 4 : 0);
  return text(posta::detail::date_text(static_cast<double>(16'436 + day)), hour < 10 ? " 0" : " ", hour,
              ":00,", random.normal(level, 1));
}

/// 2,000 shops' own levels have a deviation of 2, and the noise one of 1.
std::string sales(Random& random) {
  const Index shop = random.index(2000);
  const double x = random.normal();
  return text("shop ", shop, ',', x, ',', Random(shop).normal(0, 2) + random.normal(3 * x, 1));
}

}  // namespace

TEST_CASE("the calendar names days as an almanac does") {
  using posta::detail::calendar_name, posta::detail::DatePart;
  // Thanksgiving 2024, at noon, and the day before 1970.
  CHECK(calendar_name(20'055.5, DatePart::weekday) == "4 Thu");
  CHECK(calendar_name(20'055.5, DatePart::day_of_year) == "11-28");
  CHECK(calendar_name(20'055.5, DatePart::weekday_of_month) == "11 Thu 4");
  CHECK(calendar_name(-0.5, DatePart::weekday) == "3 Wed");
  CHECK(calendar_name(-0.5, DatePart::day_of_month) == "31");
}

TEST_CASE("the season, the weekday and the time of day are learnt from a date" *
          doctest::test_suite("long")) {
  const Table table = table_of("when,y", 2000, 1, visitors);
  const auto model = posta::fit_table(table, {.effort = posta::TableEffort::low});
  CHECK(rmse_on(model, table_of("when,y", 1000, 2, visitors)) < 1.15);
  CHECK(model.input_names() == std::vector<std::string>{"when"});

  const std::vector<posta::ColumnEffect> effects = model.effects(table);
  const posta::ColumnEffect& week = effect_of(effects, "when, weekday");
  REQUIRE(week.labels.size() == 7);
  CHECK(week.labels[5] == "Sat");
  CHECK(week.mean[5] - week.mean[4] == Approx(6).epsilon(0.1));
  CHECK(effect_of(effects, "when, time of year").importance == Approx(3 / std::sqrt(2)).epsilon(0.15));
}

TEST_CASE("thousands of categories are learnt about as well as their rows allow, and saved" *
          doctest::test_suite("long")) {
  const auto model =
      posta::fit_table(table_of("shop,x,y", 8000, 1, sales), {.effort = posta::TableEffort::low});
  // An oracle that knew all but the shops' levels would have 1.15, and a model without the shops 2.24.
  const Table unseen = table_of("shop,x,y", 3000, 2, sales);
  CHECK(rmse_on(model, unseen) < 1.22);
  CHECK(evaluate(model.out_of_fold().prediction, model.out_of_fold().targets).rmse > 1.15);

  std::vector<posta::TableWarning> warnings;
  const auto line = [](Random& random) { return text("shop 77777,0,", random.normal(0, std::sqrt(5))); };
  const Table new_shops = table_of("shop,x,y", 1000, 3, line);
  CHECK(evaluate(model.predict(new_shops, warnings), new_shops.values("y")).coverage > 0.88);

  const test::Scratch scratch;
  model.save(scratch / "model");
  CHECK(rmse_on(posta::load_table_model(scratch / "model"), unseen) == rmse_on(model, unseen));
  for (const auto& [key, value] :
       {std::pair("table.features.0.effects", "1,2"), std::pair("architecture.parts", "0"),
        std::pair("architecture.parts.0.mean_shares", "0.5,0.5")}) {
    auto file = posta::SafeTensors::load(scratch / "model");
    file.metadata.at(std::string("posta.") + key) = value;
    file.save(scratch / "bad");
    CHECK_THROWS_AS(posta::load_table_model(scratch / "bad"), posta::FileError);
  }
}

TEST_CASE("numbers that only describe a category do not spoil its effect in new rows" *
          doctest::test_suite("long")) {
  const auto line = [](Random& random) {
    const Index code = random.index(60);
    return text(10'000 + (37 * code), ',', Random(code).fork(1).uniform(), ',',
                random.normal(Random(code).normal(), 0.1));
  };
  const auto model =
      posta::fit_table(table_of("zip,area,y", 1000, 1, line), {.effort = posta::TableEffort::low});
  CHECK(rmse_on(model, table_of("zip,area,y", 1000, 2, line)) < 0.12);
}

TEST_CASE("categories that mean nothing do not pass a row's own target to the network" *
          doctest::test_suite("long")) {
  const auto line = [](Random& random) { return text('c', random.index(300), ',', random.normal()); };
  const auto model = posta::fit_table(table_of("code,y", 1000, 1, line), {.steps = 1000});
  CHECK(rmse_on(model, table_of("code,y", 5000, 2, line)) < 1.03);
}

TEST_CASE("useless columns cost little, and the effects tell them from the useful ones" *
          doctest::test_suite("long")) {
  const auto table = [](Index rows, std::uint64_t seed) {
    Random random(seed);
    const auto cells = Doubles::uniform({rows, 41}, random, -1, 1);
    for (Index row = 0; row < rows; ++row)
      cells(row, 40) = random.normal((3 * cells(row, 0)) + (3 * std::abs(cells(row, 1))), 0.3);
    std::vector<std::string> names(41, "y");
    for (int i = 0; i < 40; ++i) names[i] = text('x', i);
    return Table(cells, names);
  };
  const auto model = posta::fit_table(table(500, 1));
  CHECK(rmse_on(model, table(2000, 2)) < 0.35);

  const std::vector<posta::ColumnEffect> effects = model.effects(table(1000, 3));
  REQUIRE(effects.size() == 40);
  CHECK(effects[0].importance == Approx(3 / std::sqrt(3)).epsilon(0.1));
  CHECK(effects[1].importance == Approx(3 / std::sqrt(12)).epsilon(0.1));
  CHECK(effects[2].importance < 0.05);
  const posta::ColumnEffect& bent = effects[1];
  CHECK(bent.column == "x1");
  REQUIRE(bent.values.size() == 16);
  for (std::size_t i = 0; i < bent.values.size(); ++i) {
    CHECK(std::abs(bent.mean[i] - bent.mean[0] -
                   (3 * (std::abs(bent.values[i]) - std::abs(bent.values[0])))) < 0.3);
    CHECK((bent.upper[i] - bent.lower[i]) / (2 * 1.96 * 0.3) == Approx(1).epsilon(0.3));
  }
}

TEST_CASE("skewed targets, counts, shares and rain need no logarithm" * doctest::test_suite("long")) {
  using Draw = double (*)(double x, Random&);
  const std::array<std::pair<const char*, Draw>, 4> targets{{
      {"skewed", [](double x, Random& random) { return std::exp(random.normal(2 * x, 0.5)); }},
      {"counts",
       [](double x, Random& random) { return std::floor(-std::log(random.uniform()) * std::exp(1 + x)); }},
      {"shares", [](double x, Random& random) { return 1 / (1 + std::exp(random.normal(3 * x, 1))); }},
      {"rain", [](double x, Random& random) { return std::pow(std::max(random.normal(x - 1, 1), 0.0), 2); }},
  }};
  for (const auto& target : targets) {
    CAPTURE(std::string(target.first));
    const auto line = [&](Random& random) {
      const double x = random.uniform(-1, 1);
      return text(x, ',', target.second(x, random));
    };
    const Table unseen = table_of("x,y", 3000, 2, line);
    const posta::Prediction prediction =
        posta::fit_table(table_of("x,y", 1500, 1, line), {.effort = posta::TableEffort::low}).predict(unseen);
    // The true distribution's CRPS: a draw's gap from the target, less half its gap from another draw.
    double least = 0;
    Random random(3);
    const Doubles cells = unseen.values({"x", "y"});
    for (Index i = 0; i < 60'000; ++i) {
      const auto draw = [&] { return target.second(cells(i % 3000, 0), random); };
      const double first = draw();
      least += (std::abs(first - cells(i % 3000, 1)) - (std::abs(first - draw()) / 2)) / 60'000;
    }
    CHECK(evaluate(prediction, unseen.values("y")).crps < 1.05 * least);
    CHECK(std::ranges::min(prediction.interval(0.99).lower.values()) >= 0);
    CHECK(test::share_within(prediction.interval(0.95), unseen.values("y")) > 0.93);
  }
}

TEST_CASE("weights decide the mean and the spread, and a weight of 0 leaves a row out" *
          doctest::test_suite("long")) {
  // By weight, nine tenths of the targets lie at x and a tenth at x + 10.
  const auto line = [](Random& random) {
    const double x = random.normal();
    const bool is_heavy = random.uniform() < 0.5;
    return text(x, is_heavy ? ",900," : ",100,", random.normal(is_heavy ? x : x + 10, 0.1));
  };
  const Table origin(Doubles::zeros({1, 1}), {"x"});
  const auto model = posta::fit_table(table_of("x,w,y", 2000, 1, line), {.steps = 1000, .weight = "w"});
  CHECK(model.input_names() == std::vector<std::string>{"x"});
  CHECK(model.predict(origin).mean.item() == Approx(1).epsilon(0.2));
  CHECK(model.predict(origin).sigma.item() == Approx(3).epsilon(0.15));

  const auto mean_with = [&](const std::string& more) {
    Index row = 0;
    const auto table =
        table_of("x,w,y", 60, 1, [&](Random& random) { return line(random) + (++row == 30 ? more : ""); });
    return posta::fit_table(table, {.steps = 30, .weight = "w"}).predict(origin).mean.item();
  };
  CHECK(mean_with("\n50,0,-70") == mean_with(""));
  CHECK(mean_with("\n50,,") == mean_with(""));
  CHECK(test::throws([&] { mean_with("\n1,-2,1"); }, {"line 32, column 'w'", "-2 is negative"}));
  CHECK(test::throws([&] { mean_with("\n1,,1"); }, {"line 32, column 'w'", "weight is missing"}));
  CHECK(test::throws([&] { mean_with("\n1,heavy,1"); }, {"line 32, column 'w'", "'heavy'"}));
  CHECK(
      test::throws([&] { posta::fit_table(table_of("x,w,y", 60, 1, line), {.targets = "y", .weight = "y"}); },
                   {"named twice"}));
}

TEST_CASE("conformal intervals hold for rows drawn by weight, and weights on a few rows are warned of") {
  const auto line = [](Random& random) {
    const bool is_heavy = random.uniform() < 0.2;
    return text(random.normal(), is_heavy ? ",1000," : ",1,", random.normal(0, is_heavy ? 3 : 0.3));
  };
  const auto model =
      posta::fit_table(table_of("x,w,y", 3000, 1, line), {.steps = 100, .conformal = true, .weight = "w"});
  const posta::Prediction at_origin = model.predict(Table(Doubles::zeros({1, 1}), {"x"}));
  CHECK(model.conformal_interval(at_origin, 0.9).upper.item() == Approx(1.645 * 3).epsilon(0.2));

  std::ostringstream log;
  posta::fit_table(table_of("x,w,y", 60, 1, line), {.steps = 1, .log = &log, .weight = "w"});
  CHECK(log.str().find("a few rows hold nearly all the weight") != std::string::npos);
}

TEST_CASE("a blend gives each predictor its due") {
  // Two have independent errors, of variances 1 and 4, and a third is off by 20. Only the second knows the
  // noise.
  Random random(1);
  std::vector<posta::detail::HeldOutPoints> parts(3, posta::detail::HeldOutPoints(1));
  for (int i = 0; i < 20'000; ++i) {
    const double sigma = std::exp(random.uniform(-1, 1));
    parts[0][0].push_back({random.normal(0, sigma), 1, 0, 0});
    parts[1][0].push_back({random.normal(0, 2 * sigma), sigma, 0, 0});
    parts[2][0].push_back({20, random.uniform(1, 2), 0, 0});
  }
  const posta::detail::BlendFit fit(parts, 0);
  CHECK(fit.mean_shares == std::vector{0.8, 0.2, 0.0});
  // The blend's errors have 0.8 of the noise's variance.
  CHECK(fit.variance_weights[1] == Approx(0.8).epsilon(0.1));
}

TEST_CASE("a time with no date is told as one, and is no clock unless the rows follow it") {
  const auto traffic = [](Random& random) {
    const Index minute = 360 + random.index(600);
    const double days = static_cast<double>(minute) / 1440;
    return text(posta::detail::time_of_day_text(days), ',', random.normal(10 * days, 0.1));
  };
  std::ostringstream log;
  posta::fit_table(table_of("start,y", 3000, 1, traffic), {.steps = 2, .log = &log});
  CHECK(log.str().find("time of day, 06:00 to 15:59") != std::string::npos);
  CHECK(log.str().find("ordered in time") == std::string::npos);
}

TEST_CASE("an exact simulator's sigma grows little in small gaps" * doctest::test_suite("long")) {
  const auto run = [](Random& random) {
    std::array<double, 5> x{};
    std::string line;
    for (double& value : x) line += posta::detail::exact_text(value = random.uniform()) + ',';
    return line + posta::detail::exact_text(std::sin(3 * x[0] * x[1]) + (x[2] * x[2]) + x[3] - x[4]);
  };
  const auto model = posta::fit_table(table_of("a,b,c,d,e,y", 800, 1, run));
  const Table unseen = table_of("a,b,c,d,e,y", 2000, 2, run);
  std::vector<posta::TableWarning> unheeded;
  const posta::Prediction prediction = model.predict(unseen, unheeded);
  const posta::Metrics metrics = evaluate(prediction, unseen.values("y"));
  CHECK(metrics.coverage > 0.93);
  // With the full growth it would be 1.4 to 1.7.
  CHECK(mean(prediction.sigma).item() < 1.3 * metrics.rmse);
}

TEST_CASE("a new category widens sigma by about as much as its column's known ones differ, and is novel") {
  const auto line = [](const std::string& town, const std::string& colour, double effect, Random& random) {
    const double x = random.uniform();
    return text(town, ',', colour, ',', x, ',', random.normal(x + effect, 0.1));
  };
  const Table known = table_of("town,colour,x,y", 300, 1, [&](Random& random) {
    const Index town = random.index(8);
    return line(text("t", town), text("c", random.index(4)), static_cast<double>(town), random);
  });
  const test::Scratch scratch;
  posta::fit_table(known, {.members = 2, .steps = 500, .effort = posta::TableEffort::low})
      .save(scratch / "model");
  const auto model = posta::load_table_model(scratch / "model");
  const auto predict = [&](const char* town, const char* colour) {
    std::vector<posta::TableWarning> unheeded;
    return model.predict(
        table_of("town,colour,x,y", 1, 2, [&](Random& random) { return line(town, colour, 0, random); }),
        unheeded);
  };
  CHECK(predict("t3", "c1").sigma.item() < 0.3);
  CHECK(predict("t3", "new").sigma.item() < 0.6);
  // The towns' effects have a deviation of 2.3.
  CHECK(predict("new", "c1").sigma.item() > 2.3);
  CHECK(predict("new", "c1").sigma.item() < 4.5);
  CHECK(predict("new", "c1").novelty.item() > 0.99);
}

TEST_CASE("numbers with a unit in their cells are not left out in silence") {
  std::ostringstream log;
  const Table table = table_of("area,name,x,y", 40, 1, [](Random& random) {
    return text(random.uniform(20, 200), " m²,house ", random.index(9999), ',', random.uniform(), ',',
                random.uniform());
  });
  const posta::detail::TrainingTable read(table, {.log = &log});
  CHECK(log.str().find("'area' is left out, but looks like numbers in 'm²'") != std::string::npos);
  CHECK(log.str().find("'name' is left out, but") == std::string::npos);
}

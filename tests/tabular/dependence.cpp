// fit_table on rows that depend on each other, and away from its rows.

#include <chrono>
#include <sstream>

#include "support/coverage.hpp"
#include "support/scratch.hpp"
#include "support/told.hpp"

namespace {

using posta::Index, posta::Random, posta::Table, posta::TableFitOptions;
using Doubles = posta::Tensor<double>;

/// Each patient has 15 rows, three measures that never change, and a level that those do not explain.
Table patients(Index count, std::uint64_t seed, const char* label = "patient") {
  Random random(seed);
  const auto rows = Doubles::empty({15 * count, 6});
  for (Index patient = 0; patient < count; ++patient) {
    const std::array own{random.normal(), random.normal(), random.normal(), random.normal()};
    for (Index visit = 0; visit < 15; ++visit) {
      const double dose = random.uniform();
      as_matrix(rows).row((15 * patient) + visit) << static_cast<double>(patient), own[0], own[1], own[2],
          dose, own[0] + dose + own[3] + random.normal(0, 0.1);
    }
  }
  return Table(rows, {label, "weight", "height", "score", "dose", "y"});
}

/// From day `first` on, y is 2x plus `level(day)` and noise.
Table days(Index first, Index count, double (*level)(double day), std::uint64_t seed) {
  Random random(seed);
  const auto rows = Doubles::empty({count, 3});
  for (Index row = 0; row < count; ++row) {
    const auto day = static_cast<double>(first + row);
    const double x = random.normal();
    as_matrix(rows).row(row) << day, x, (2 * x) + level(day) + random.normal(0, 0.3);
  }
  return Table(rows, {"day", "x", "y"});
}

double rising(double day) { return day / 50; }
double swaying(double day) { return 3 * std::sin(day / 25); }

posta::Metrics scored_on(const posta::TableModel<>& model, const Table& table) {
  return evaluate(model.predict(table), table.values("y"));
}

std::string account_of(const Table& table, TableFitOptions options = {}) {
  std::ostringstream log;
  options.log = &log;
  posta::detail::TrainingTable(table, options).size();
  return log.str();
}

bool says(const std::string& account, const std::string& words) {
  return account.find(words) != std::string::npos;
}

}  // namespace

TEST_CASE("with a group, the figures and the intervals are those of new groups" *
          doctest::test_suite("long")) {
  const Table unseen = patients(300, 2);
  const TableFitOptions plain{.ignore = "patient", .steps = 1500, .novelty = false};
  CHECK(scored_on(posta::fit_table(patients(60, 1), plain), unseen).coverage < 0.7);

  for (const bool conformal : {false, true}) {
    const auto model =
        posta::fit_table(patients(100, 1), {.steps = 500, .conformal = conformal, .group = "patient"});
    const posta::Metrics truth = scored_on(model, unseen);
    CHECK(truth.coverage > 0.9);
    CHECK(test::share_within(model.conformal_interval(model.predict(unseen), 0.95), unseen.values("y")) >
          0.85);
    CHECK(evaluate(model.out_of_fold().prediction, model.out_of_fold().targets).rmse > 0.8 * truth.rmse);
    CHECK(std::ranges::count(model.input_names(), "patient") == 0);
  }
  CHECK(posta::fit_table(patients(3, 1), {.steps = 30, .group = "patient"}).out_of_fold().targets.size() ==
        45);
}

TEST_CASE("repeated rows do not flatter the model") {
  Random random(3);
  const auto once = Doubles::normal({100, 6}, random);
  const Table repeated(posta::concat({once, once, once, once}, 0), {"a", "b", "c", "d", "e", "y"});
  const auto model = posta::fit_table(repeated, {.steps = 500, .novelty = false});
  CHECK(evaluate(model.out_of_fold().prediction, model.out_of_fold().targets).rmse > 0.85);
  CHECK(scored_on(model, Table(Doubles::normal({2000, 6}, random), repeated.names())).coverage > 0.9);
  CHECK(says(account_of(repeated), "300 rows with an earlier row's inputs"));
}

TEST_CASE("with a time, a trend is followed, and a sway does not run off" * doctest::test_suite("long")) {
  const TableFitOptions options{.steps = 1000, .time = "day"};
  const posta::Metrics trend =
      scored_on(posta::fit_table(days(0, 600, rising, 1), options), days(600, 200, rising, 2));
  CHECK(trend.rmse < 0.4);
  CHECK(trend.coverage > 0.9);

  const auto model = posta::fit_table(days(0, 1000, swaying, 1), options);
  const posta::Metrics sway = scored_on(model, days(1000, 1000, swaying, 2));
  CHECK(sway.rmse < 3.5);
  CHECK(sway.coverage > 0.9);
  // Between the training days the sway is easy, so only figures of the future are this bad.
  CHECK(evaluate(model.out_of_fold().prediction, model.out_of_fold().targets).rmse > 1.5);

  const test::Scratch scratch;
  model.save(scratch / "model");
  CHECK(scored_on(posta::load_table_model(scratch / "model"), days(1000, 1000, swaying, 2)).crps ==
        sway.crps);
}

TEST_CASE("with a time, the calibration of a figure knows nothing later" * doctest::test_suite("long")) {
  // The noise is ten times as large in the last stretch, which could not be foreseen.
  const auto storm = [](double day) {
    return day < 880 ? 0 : Random(static_cast<std::uint64_t>(day)).normal(0, 3);
  };
  const auto model = posta::fit_table(days(0, 1000, storm, 1), {.steps = 300, .time = "day"});
  const auto& [prediction, truth] = model.out_of_fold();
  REQUIRE(truth.size() == 480);
  const auto [lower, upper] = prediction.interval();
  const auto last = [](const Doubles& all) { return slice(all, 0, 360, 480); };
  CHECK(test::share_within({last(lower), last(upper)}, last(truth)) < 0.4);
}

TEST_CASE("a table that looks grouped or ordered in time gets a warning that names the option") {
  CHECK(says(account_of(patients(40, 1)), "TableFitOptions::group 'patient'"));
  CHECK(says(account_of(patients(40, 1, "k")), "TableFitOptions::group"));
  CHECK(!says(account_of(patients(40, 1), {.group = "patient"}), "warning"));
  CHECK(says(account_of(days(0, 300, swaying, 1)), "TableFitOptions::time 'day'"));
  CHECK(!says(account_of(days(0, 300, swaying, 1), {.time = "day"}), "warning"));
  CHECK(!says(account_of(days(0, 300, [](double /*day*/) { return 0.0; }, 1)), "warning"));
}

TEST_CASE("bad groups and times are named") {
  const test::Scratch scratch;
  const auto refuses = [&](const std::string& third_row, const TableFitOptions& options,
                           std::initializer_list<std::string> words) {
    std::string csv = "when,x,y\n";
    for (int row = 0; row < 20; ++row)
      csv += row == 2 ? third_row + '\n' : posta::detail::text("5,", row, ',', row % 7, '\n');
    return test::throws([&] { posta::fit_table(posta::read_table(scratch.write("a.csv", csv)), options); },
                        words);
  };
  CHECK(refuses(",1,1", {.time = "when"}, {"line 4", "'when'", "time is missing"}));
  CHECK(refuses("soon,1,1", {.time = "when"}, {"line 4", "'soon'", "a time is a number"}));
  CHECK(refuses("5,1,1", {.time = "when"}, {"too few different times"}));
  CHECK(refuses("5,1,1", {.group = "when"}, {"only one group"}));
  CHECK(refuses("5,1,1", {.group = "y"}, {"as a target, and as the group"}));
  CHECK(refuses("5,1,1", {.group = "wen"}, {"did you mean 'when'"}));
}

TEST_CASE("a table's intervals hold in a hole and outside its box" * doctest::test_suite("long")) {
  const auto ring = [](double inner, double outer, std::uint64_t seed) {
    Random random(seed);
    const auto rows = Doubles::empty({500, 3});
    for (Index row = 0; row < 500; ++row) {
      const double radius = random.uniform(inner, outer);
      const double angle = random.uniform(0, 2 * std::numbers::pi);
      as_matrix(rows).row(row) << radius * std::cos(angle), radius * std::sin(angle),
          std::cos(4 * radius) + (radius * std::cos(angle));
    }
    return Table(rows, {"a", "b", "y"});
  };
  const auto model = posta::fit_table(ring(0.5, 1, 1), {.steps = 2000});
  const auto plain = posta::fit_table(ring(0.5, 1, 1), {.steps = 2000, .novelty = false});
  for (const Table& away : {ring(0, 0.35, 2), ring(1.3, 1.5, 2)}) {
    CHECK(scored_on(model, away).coverage > 0.8);
    CHECK(scored_on(plain, away).coverage < scored_on(model, away).coverage - 0.1);
    CHECK(test::share_flagged(model.predict(away)) > 0.9);
  }
  CHECK(test::share_flagged(model.predict(ring(0.5, 1, 2))) < 0.03);
  CHECK(!plain.predict(ring(0.5, 1, 2)).novelty.defined());
}

TEST_CASE("a random walk's chance trend is not followed into the future" * doctest::test_suite("long")) {
  int followed = 0;
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    posta::Random random(seed);
    auto rows = posta::Tensor<double>::zeros({400, 3});
    for (posta::Index row = 1; row < 400; ++row) {
      rows(row, 0) = static_cast<double>(row);
      rows(row, 1) = rows(row - 1, 2);
      rows(row, 2) = random.normal(rows(row, 1), 1);
    }
    const auto model =
        posta::fit_table(posta::Table(rows, {"t", "last", "y"}), {.members = 1, .steps = 400, .time = "t"});
    std::vector<posta::TableWarning> unheeded;
    const auto means =
        model.predict(posta::Table(posta::Tensor<double>({2, 2}, {500, 1, 900, 1}), {"t", "last"}), unheeded)
            .mean;
    followed += std::abs(means(0, 0) - means(1, 0)) > 1e-6 ? 1 : 0;
  }
  CHECK(followed == 0);
}

TEST_CASE("in a dated series of under two years, the season does not pass for the trend" *
          doctest::test_suite("long")) {
  const auto dated = [](int first, int count) {
    Random random(first);
    const auto rows = Doubles::empty({count, 2});
    for (int day = first; day < first + count; ++day) {
      const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(19'000 + day))};
      rows(day - first, 0) = (1e4 * int{date.year()}) + (100 * unsigned{date.month()}) + unsigned{date.day()};
      rows(day - first, 1) = random.normal(1000 + (1.5 * day), 1);
    }
    return Table(rows, {"date", "y"});
  };
  REQUIRE(says(account_of(dated(0, 600), {.time = "date"}), "season"));
  const auto model = posta::fit_table(dated(0, 600), {.time = "date", .effort = posta::TableEffort::low});
  CHECK(evaluate(model.out_of_fold().prediction, model.out_of_fold().targets).rmse < 2);
  CHECK(model.predict(dated(600, 1)).sigma.item() < 2);
}

TEST_CASE("intervals that held too few of the held-out rows get a warning") {
  // In the last tenth of the days, the slope changes.
  const auto warnings_for = [](double last_slope) {
    Random random(1);
    const auto rows = Doubles::empty({200, 3});
    for (Index day = 0; day < 200; ++day) {
      const double x = random.normal();
      as_matrix(rows).row(day) << static_cast<double>(day), x,
          random.normal((day < 180 ? 1 : last_slope) * x, 0.05);
    }
    const TableFitOptions options{
        .ignore = "day", .members = 1, .steps = 300, .time = "day", .effort = posta::TableEffort::low};
    return test::warnings_of([&] { posta::fit_table(Table(rows, {"day", "x", "y"}), options); });
  };
  CHECK(warnings_for(1).empty());
  CHECK(says(warnings_for(-10), "the 95% intervals of 'y' held only"));
}

TEST_CASE("a target that is predicted no better than by its mean gets a warning") {
  const Doubles truth({3, 2}, {1, 1, 2, 2, 3, 3});
  const posta::OutOfFold out_of_fold{{Doubles({3, 2}, {1.5, 2.1, 2, 2, 2.5, 1.9}), Doubles::ones({3, 2})},
                                     truth};
  posta::detail::TableParts parts;
  parts.schema.targets = {"good", "bad"};
  CHECK(test::warnings_of([&] { posta::detail::warn_of_poor_fit(out_of_fold, parts); }) ==
        "warning: the model predicts 'bad' no better than a constant");
}

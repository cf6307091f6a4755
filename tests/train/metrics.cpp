// Metrics, sigma scaling and intervals.

#include "posta/metrics/metrics.hpp"

#include <array>
#include <span>
#include <sstream>

#include "support/checks.hpp"

namespace {

using posta::Index, posta::Metrics, posta::MetricAccumulator;
using Doubles = posta::Tensor<double>;

// The example in uncertainty-toolbox's own tests.
constexpr std::array means{1.0, 2.0, 3.0};
constexpr std::array sigmas{0.1, 0.5, 1.0};
constexpr std::array targets{1.5, 3.0, 2.0};

doctest::Approx about(double value) { return doctest::Approx(value).epsilon(1e-11); }

std::array<double, 11> figures(const Metrics& m) {
  return {m.mae,
          m.mse,
          m.rmse,
          m.corr,
          m.uce,
          m.log_likelihood,
          m.ece,
          m.sharpness,
          m.crps,
          m.coverage,
          static_cast<double>(m.count)};
}

struct Points {
  Doubles mean;
  Doubles sigma;
  Doubles target;
};

Points calibrated_points(Index count) {
  posta::Random random(1);
  const Points points{.mean = Doubles::normal({count}, random),
                      .sigma = Doubles::uniform({count}, random, 0.5, 2),
                      .target = Doubles::empty({count})};
  for (Index i = 0; i < count; ++i) points.target(i) = random.normal(points.mean(i), points.sigma(i));
  return points;
}

}  // namespace

TEST_CASE("metrics match uncertainty-toolbox and hand calculation") {
  const Metrics metrics = posta::evaluate(means, sigmas, targets);
  CHECK(metrics.ece == about(0.373333333333));
  CHECK(metrics.sharpness == about(0.648074069841));
  CHECK(metrics.log_likelihood == about(-4.920361108687));
  CHECK(metrics.crps == about(0.590806106936));
  CHECK(metrics.uce == about(0.33));
  CHECK(metrics.mae == about(2.5 / 3));
  CHECK(metrics.mse == about(0.75));
  CHECK(metrics.rmse == about(std::sqrt(0.75)));
  CHECK(metrics.corr == about(0.3075 / std::sqrt(0.5334 * 0.375)));
  CHECK(metrics.coverage == about(1.0 / 3));
  CHECK(metrics.count == 3);
  CHECK_FALSE(metrics.recalibrated_uce);
}

TEST_CASE("metric options change the level, the bins and the recalibration") {
  CHECK(posta::evaluate(means, sigmas, targets, {.level = 0.99}).coverage == about(2.0 / 3));
  // Doubled, the variances are 0.04, 1 and 4 against squared errors 0.25, 1 and 1.
  const auto doubled = [](Index bins) {
    return posta::evaluate(means, sigmas, targets, {.uce_bins = bins, .recalibration = 2}).recalibrated_uce;
  };
  CHECK(doubled(15).value_or(0) == about((0.21 + 3) / 3));
  CHECK(doubled(1).value_or(0) == about((3 - 0.21) / 3));
  CHECK(test::throws([] { MetricAccumulator({.level = 95}); }, {"level", "95"}));
  CHECK(test::throws([] { MetricAccumulator({.uce_bins = 0}); }, {"uce_bins"}));
}

TEST_CASE("a wrong constant sigma has a UCE, and a correlation of 0") {
  const Metrics metrics = posta::evaluate(means, std::array{0.1, 0.1, 0.1}, targets);
  CHECK(metrics.uce == about(0.74));
  CHECK(metrics.ence > 4);
  CHECK(metrics.corr == 0);
}

TEST_CASE("calibrated predictions score as such") {
  const auto [mean, sigma, target] = calibrated_points(100'000);
  const Metrics metrics = posta::evaluate(mean, sigma, target);
  CHECK(std::abs(metrics.coverage - 0.95) < 0.003);
  CHECK(metrics.ece < 0.003);
  CHECK(metrics.uce < 0.05);
  CHECK(std::abs(posta::sigma_scale(mean, sigma, target) - 1) < 0.01);
}

TEST_CASE("accumulating by batch equals one pass") {
  const auto [mean, sigma, target] = calibrated_points(1000);
  MetricAccumulator accumulator;
  for (Index begin = 0; begin < 1000; begin += 37) {
    const auto part = [&](const Doubles& all) {
      return all.values().subspan(begin, std::min<Index>(37, 1000 - begin));
    };
    accumulator.add(part(mean), part(sigma), part(target));
  }
  CHECK(figures(accumulator.result()) == figures(posta::evaluate(mean, sigma, target)));
}

TEST_CASE("metrics take Eigen arrays in either order, spans, vectors and floats") {
  const auto expected = figures(posta::evaluate(means, sigmas, targets));
  const std::vector<float> float_targets(targets.begin(), targets.end());
  CHECK(figures(posta::evaluate(Eigen::Array3d(1, 2, 3), std::span(sigmas), float_targets)) == expected);

  const Eigen::Matrix2d by_column{{1, 2}, {3, 4}};
  const Eigen::Matrix<float, 2, 2, Eigen::RowMajor> by_row{{1, 2}, {3, 5}};
  CHECK(posta::evaluate(by_column, Eigen::Array22d::Ones(), by_row).mae == 0.25);
}

TEST_CASE("a mask leaves points out, even NaN ones") {
  const Doubles mean({2, 2}, {1, 2, 9, 3});
  const Doubles sigma({2, 2}, {0.1, 0.5, 0, 1});
  const Doubles target({2, 2}, {1.5, 3, test::nan, 2});
  const Doubles mask({2, 2}, {1, 1, 0, 1});
  MetricAccumulator by_element;
  by_element.add(mean, sigma, target, mask);
  CHECK(figures(by_element.result()) == figures(posta::evaluate(means, sigmas, targets)));
  CHECK(posta::sigma_scale(mean, sigma, target, mask) == about(std::sqrt(10)));

  MetricAccumulator by_row;
  by_row.add(mean, sigma, target, Doubles({2, 1}, {1, 0}));
  CHECK(by_row.result().count == 2);
  CHECK(by_row.result().mae == 0.75);
}

TEST_CASE("mismatched shapes are refused, naming both") {
  const auto column = Doubles::ones({3, 1});
  const auto refused = [](const auto& action) {
    return test::throws<posta::ShapeError>(action, {"[3, 1]", "[3]"});
  };
  CHECK(refused([&] { posta::evaluate(column, column, targets); }));
  CHECK(refused([&] { posta::evaluate(means, column, targets); }));
  CHECK(refused([&] { posta::sigma_scale(means, sigmas, column); }));
  CHECK(refused([&] { MetricAccumulator().add(means, sigmas, targets, column); }));
  CHECK(refused([&] { posta::Prediction{.mean = column, .sigma = Doubles::ones({3})}.interval(); }));
}

TEST_CASE("an unusable point is named, and its batch adds nothing") {
  MetricAccumulator accumulator;
  const auto refused = [&](const auto& sigma, const auto& target) {
    return test::throws<posta::DataError>([&] { accumulator.add(means, sigma, target); }, {"element 2"});
  };
  CHECK(refused(std::array{1.0, 1.0, 0.0}, targets));
  CHECK(refused(std::array{1.0, 1.0, test::infinity}, targets));
  CHECK(refused(sigmas, std::array{1.0, 1.0, test::nan}));
  CHECK(test::throws<posta::DataError>([&] { accumulator.result(); }, {"no points"}));
}

TEST_CASE("sigma_scale is the root mean square of error over sigma, and never 0") {
  CHECK(posta::sigma_scale(means, sigmas, targets) == about(3.162277660168));
  CHECK(posta::sigma_scale(means, sigmas, means) > 0);
  CHECK(test::throws<posta::DataError>(
      [] { posta::sigma_scale(means, sigmas, targets, Doubles::zeros({3})); }, {"no points"}));
}

TEST_CASE("an interval spans the normal's quantiles") {
  const posta::Prediction prediction{.mean = Doubles({2}, {0, 10}), .sigma = Doubles({2}, {1, 2})};
  CHECK(prediction.interval().upper(0) == about(1.959963984540));
  CHECK(prediction.interval().lower(1) == about(10 - (2 * 1.959963984540)));
  CHECK(prediction.interval(0.5).upper(0) == about(0.674489750196));
  CHECK(prediction.interval(0.999999).lower(0) == doctest::Approx(-4.891638476).epsilon(1e-9));
  for (const double level : {0.0, 1.0, 95.0, test::nan})
    CHECK(test::throws([&] { prediction.interval(level); }, {"level"}));
}

TEST_CASE("metrics print as a table") {
  std::ostringstream table;
  table << posta::evaluate(means, sigmas, targets, {.level = 0.9});
  CHECK(table.str().find("  MAE                    0.8333\n") != std::string::npos);
  CHECK(table.str().find("90% coverage") != std::string::npos);
  CHECK(table.str().find("recalibrated") == std::string::npos);
}

TEST_CASE("pooling points past the limit changes UCE by less than a thousandth") {
  posta::detail::VarianceAgainstError exact;
  posta::detail::VarianceAgainstError pooled(100);
  posta::Random random;
  for (int i = 0; i < 50'000; ++i) {
    const double sigma = random.uniform(0.1, 2);
    const double residual = random.normal();
    exact.add(residual, sigma);
    pooled.add(residual, sigma);
  }
  CHECK(pooled.uce(15, 1.1) / exact.uce(15, 1.1) == doctest::Approx(1).epsilon(5e-4));
  CHECK(pooled.correlation() == exact.correlation());
}

TEST_CASE("ten million points are scored batch by batch") {
  const Eigen::ArrayXd ones = Eigen::ArrayXd::Ones(100'000);
  posta::MetricAccumulator accumulator;
  for (int batch = 0; batch < 100; ++batch) accumulator.add(ones * (batch % 2), ones, ones * 0);
  const posta::Metrics metrics = accumulator.result();
  CHECK(metrics.count == 10'000'000);
  CHECK(metrics.mae == 0.5);
  CHECK(metrics.uce == 0.5);
}

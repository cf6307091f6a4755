#include "posta/uncertainty/loss.hpp"

#include "posta/nn/network.hpp"
#include "posta/uncertainty/prior.hpp"
#include "support/checks.hpp"

using namespace posta;
using doctest::Approx;
using test::throws;

TEST_CASE("the loss is Equation 4, for Eigen arrays and spans too") {
  // r = -3 and sigma = 2.
  const double expected = std::log(2.0) + (9.0 / 8) + (10 * 9) + (100 * 1);
  const std::vector<float> sigma{2, 2};
  CHECK(annealed_loss(Eigen::Array2d(1, 0), std::span(sigma), Eigen::Vector2d(4, 3), {.t2 = 10, .t3 = 100}) ==
        Approx(expected));
}

TEST_CASE("a column is never broadcast against a vector") {
  const auto column = Tensor<float>::ones({4, 1});
  const auto vector = Tensor<float>::ones({4});
  CHECK(throws<ShapeError>([&] { annealed_loss(column, column, vector, {}); }, {"mean", "[4, 1]", "[4]"}));
  CHECK(throws<ShapeError>([&] { annealed_loss(column, vector, column, {}); }, {"sigma", "[4, 1]", "[4]"}));
  CHECK(throws<ShapeError>([&] { annealed_loss(column, column, column, {}, {.mask = vector}); }, {"mask"}));
  CHECK(throws([&] { annealed_loss(column, column, column, {.t2 = -1}); }, {"t2", "-1"}));
}

TEST_CASE("loss and gradient are finite at any raw scale") {
  for (const float raw_scale : {0.0F, 100.0F, -100.0F, 1e4F, -1e4F}) {
    for (const float residual : {0.0F, 1e3F}) {
      const auto outputs = Tensor<float>({2}, {residual, raw_scale}).set_requires_grad();
      const auto [mean, sigma] = to_gaussian(outputs);
      const auto loss = annealed_loss(mean, sigma, Tensor<float>::zeros({1}), {.t2 = 100, .t3 = 100});
      loss.backward();
      CHECK(sigma.item() >= 1e-3F);
      CHECK(std::isfinite(loss.item() + sum(outputs.grad()).item()));
    }
  }
}

TEST_CASE("a masked NaN target is as if left out") {
  const auto outputs = Tensor<double>({3, 2}, {1, 0.5, 2, -1, 3, 2}).set_requires_grad();
  const Tensor<double> target({3, 1}, {0, 1, test::nan});
  const auto gradient = [&](Index rows, const Tensor<double>& mask) {
    const auto [mean, sigma] = to_gaussian(slice(outputs, 0, 0, rows));
    return grad(annealed_loss(mean, sigma, slice(target, 0, 0, rows), {.t2 = 1, .t3 = 1}, {.mask = mask}),
                {outputs})[0];
  };
  CHECK(test::gap(gradient(3, Tensor<double>({3, 1}, {1, 1, 0})), gradient(2, {})) < 1e-15);
  CHECK(test::gap(gradient(3, Tensor<double>::zeros({3, 1})), Tensor<double>::zeros({3, 2})) == 0);
}

TEST_CASE("with the residual detached, T3 does not move the mean") {
  const auto mean = Tensor<double>({1}, {3}).set_requires_grad();
  const Tensor<double> sigma({1}, {2});
  annealed_loss(mean, sigma, Tensor<double>::zeros({1}), {.t3 = 50}, {.detach_residual = true}).backward();
  CHECK(mean.grad().item() == Approx(3.0 / 4));
}

TEST_CASE("temperatures fall geometrically, stay or are off") {
  const TemperatureSchedule annealed{.start = 100, .end = 0.01};
  CHECK(annealed(0, 101) == 100);
  CHECK(annealed(50, 101) == Approx(1));
  CHECK(annealed(100, 101) / 0.01 == Approx(1));
  CHECK(TemperatureSchedule::constant(7)(50, 101) == 7);
  CHECK(TemperatureSchedule::off()(50, 101) == 0);
  CHECK(throws([] { TemperatureSchedule{.end = 0}(1, 2); }, {"cannot reach 0"}));
}

TEST_CASE("each prior's penalty is its negative log density") {
  const std::vector<NamedTensor<double>> weights{{"w", Tensor<double>({2}, {3, -4})}};
  CHECK(Prior().penalty(weights).item() == 0);
  CHECK(Prior::gaussian(2).penalty(weights).item() == Approx(25.0 / 8));
  CHECK(Prior::laplace(2).penalty(weights).item() == Approx(3.5));
}

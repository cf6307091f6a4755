// Solves Poisson's equation, -Δu = f on the unit square with u = 0 on its edge, by training a network on the
// equation's residual. No solution is shown to it.

#include <iostream>
#include <numbers>
#include <posta/posta.hpp>

namespace {

using Tensor = posta::Tensor<float>;
constexpr double pi = std::numbers::pi;

Tensor column(const Tensor& points, posta::Index axis) { return slice(points, 1, axis, axis + 1); }

Tensor exact(const Tensor& points) { return sin(pi * column(points, 0)) * sin(2 * pi * column(points, 1)); }

}  // namespace

int main() {
  using posta::Activation, posta::Linear;
  posta::Random random;
  const posta::Sequential<float> network(Linear(2, 32, random), Activation::tanh, Linear(32, 32, random),
                                         Activation::tanh, Linear(32, 1, random));
  const auto solution = [&](const Tensor& points) {
    const Tensor inside = 4 * points * (1 - points);
    return column(inside, 0) * column(inside, 1) * network((4 * points) - 2, posta::Context());
  };

  constexpr posta::Index steps = 2000;
  const posta::CosineSchedule rate{.lr = 0.01, .steps = steps};
  posta::Soap<float> optimizer(network.parameters());
  for (posta::Index step = 0; step < steps; ++step) {
    const posta::SecondOrderGuard second_order;
    const Tensor points = Tensor::uniform({64, 2}, random).set_requires_grad();
    const Tensor slopes = grad(sum(solution(points)), {points}).front();
    Tensor residual = 5 * pi * pi * exact(points.detach());
    for (const posta::Index axis : {0, 1})
      residual = residual + column(grad(sum(column(slopes, axis)), {points}).front(), axis);
    optimizer.zero_grad();
    mean(square(residual)).backward();
    optimizer.set_lr(rate(step));
    optimizer.step();
  }

  const Tensor points = Tensor::uniform({1000, 2}, random);
  std::cout << "Largest error: " << amax(abs(solution(points) - exact(points))).item() << '\n';
}

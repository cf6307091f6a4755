// Posterior annealing in a loop of your own, on a curve whose noise grows from left to right.

#include <iostream>
#include <posta/posta.hpp>

int main() {
  using Tensor = posta::Tensor<float>;
  using posta::Activation, posta::Linear;
  const auto true_mean = [](const Tensor& x) { return tanh(4 * x); };
  const auto true_sigma = [](const Tensor& x) { return 0.2 + (0.15 * x); };

  posta::Random random(0);
  const posta::Sequential network(Linear(1, 32, random), Activation::gelu, Linear(32, 32, random),
                                  Activation::gelu, Linear(32, 2, random));
  posta::Adam adam(network.parameters(), {.max_grad_norm = 1});

  constexpr posta::Index steps = 4000;
  const posta::CosineSchedule lr{.lr = 0.01, .steps = steps};
  const posta::TemperatureSchedule temperature{.start = 100, .end = 0.001};
  const posta::Context training(posta::Mode::train);

  for (posta::Index step = 0; step < steps; ++step) {
    const Tensor x = Tensor::uniform({64, 1}, random, -1, 1);
    const Tensor y = true_mean(x) + (true_sigma(x) * Tensor::normal({64, 1}, random));

    const double t = temperature(step, steps);
    const auto [mean, sigma] = to_gaussian(network(x, training));
    // Dividing spares Adam the huge early gradients, and moves no minimum.
    const Tensor loss = annealed_loss(mean, sigma, y, {.t2 = t, .t3 = t}) / (1 + t);

    adam.zero_grad();
    loss.backward();
    adam.set_lr(lr(step));
    adam.step();
  }

  const posta::NoGradGuard no_grad;
  const Tensor x({3, 1}, {-0.8F, 0.0F, 0.8F});
  const auto [mean, sigma] = to_gaussian(network(x, posta::Context()));
  std::cout << "x, mean, true mean, sigma, true sigma\n"
            << posta::concat({x, mean, true_mean(x), sigma, true_sigma(x)}, 1) << '\n';
}

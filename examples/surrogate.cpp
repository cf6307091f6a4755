// A surrogate of a simulator that also gives its gradients, as an adjoint code does. They are worth many
// runs.

#include <iostream>
#include <posta/posta.hpp>

namespace {

using Tensor = posta::Tensor<double>;

/// One result for each row of six parameters, and its gradient.
posta::TensorDataset simulate(posta::Index runs, posta::Random random) {
  const Tensor x = Tensor::uniform({runs, 6}, random).set_requires_grad();
  const Tensor y = sin(sum(3 * square(slice(x, 1, 0, 3)), 1)) + exp(-sum(x * x * x, 1));
  return posta::TensorDataset(x.detach(), y.detach()).set_gradients(grad(sum(y), {x}).front());
}

}  // namespace

int main() {
  const posta::TensorDataset runs = simulate(150, posta::Random(1));
  const posta::TensorDataset unseen = simulate(1000, posta::Random(2));
  const auto plain = posta::fit(posta::Mlp{}, runs.inputs(), runs.targets(), {.validation = 0.2});
  const auto informed = posta::fit(posta::Mlp{}, runs, {.validation = 0.2});

  const posta::Metrics slopes = evaluate(informed.predict_gradients(unseen.inputs()), unseen.gradients());
  std::cout << "RMSE from values alone: " << evaluate(plain, unseen).rmse << '\n'
            << "RMSE with gradients: " << evaluate(informed, unseen).rmse << '\n'
            << "RMSE of the gradients: " << slopes.rmse << ", whose intervals hold " << slopes.coverage
            << '\n';
}

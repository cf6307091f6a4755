#include <iostream>
#include <posta/posta.hpp>

int main() {
  const auto houses = posta::read_table("data/boston.csv").dataset("medv");
  const auto [train, validation, test] = posta::split(houses, {.validation = 0.1, .test = 0.1});

  const auto model = posta::fit(posta::Mlp{.hidden = {64, 64}}, train, validation);  // posterior annealing
  const auto prediction = model.predict(test.inputs());  // .mean, .sigma, .interval(0.95), in medv's units
  std::cout << posta::evaluate(prediction, test.targets());
  model.save("houses.safetensors");
}

// Draws band.svg: an interval that widens in a gap in the data, and past its edge.

#include <cmath>
#include <iostream>
#include <posta/posta.hpp>

int main() {
  using Numbers = posta::Tensor<double>;
  const auto truth = [](const Numbers& x) {
    return posta::to_tensor((as_matrix(x).array().sin() + (0.2 * as_matrix(x).array())).col(0));
  };
  posta::Random random;
  const auto x =
      posta::concat({Numbers::uniform({200}, random, -4, -0.5), Numbers::uniform({200}, random, 2.5, 6)}, 0);
  const auto y = truth(x) + Numbers::normal(x.shape(), random, 0, 0.08);
  const auto model = posta::fit(posta::Mlp{}, x, y);

  const auto grid = posta::to_tensor(Eigen::VectorXd::LinSpaced(300, -4, 9));
  const posta::Prediction prediction = model.predict(grid);
  const auto [lower, upper] = prediction.interval(0.95);
  posta::Plot("Sigma grows away from the data", {"x"}, {"y"})
      .band(grid, lower, upper, "95% interval")
      .line(grid, prediction.mean, "Mean")
      .points(slice(x, 0, 150, 250), slice(y, 0, 150, 250), "Some data")
      .line(grid, truth(grid), "Truth")
      .save("band.svg");
  std::cout << "The band holds " << evaluate(prediction, truth(grid)).coverage
            << " of the true curve; it is in band.svg\n";
}

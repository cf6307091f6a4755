// A surrogate of a simulator from few runs: each round runs the points of largest sigma. Random points are
// shown beside them. An argument is the seed.

#include <cmath>
#include <iomanip>
#include <iostream>
#include <posta/posta.hpp>
#include <string>

namespace {

using Points = posta::Tensor<double>;

/// The peak temperature of a batch reactor, which runs away if it is charged too strongly for its cooling.
double simulate(double charge, double cooling, double start) {
  constexpr double dt = 0.002;
  double left = 1;
  double temperature = start;
  double peak = start;
  for (int step = 0; step < 2000; ++step) {
    const double burnt = -left * std::expm1(-dt * std::exp(temperature / (1 + (temperature / 20))));
    left -= burnt;
    temperature += ((4 + (6 * charge)) * burnt) - (dt * (8 + (22 * cooling)) * temperature);
    peak = std::max(peak, temperature);
  }
  return peak;
}

posta::TensorDataset run(const Points& points) {
  const auto peaks = Points::empty({points.shape(0)});
  for (posta::Index i = 0; i < peaks.size(); ++i)
    peaks(i) = simulate(points(i, 0), points(i, 1), points(i, 2));
  return {points, peaks};
}

/// Each is the most doubtful of its own candidates, so that they do not all crowd into one spot.
Points most_doubtful(const posta::Model<>& model, posta::Index count, posta::Random& random) {
  std::vector<Points> chosen;
  while (std::ssize(chosen) < count) {
    const auto candidates = Points::uniform({20, 3}, random);
    Eigen::Index best = 0;
    as_matrix(model.predict(candidates).sigma).col(0).maxCoeff(&best);
    chosen.push_back(slice(candidates, 0, best, best + 1));
  }
  return concat(chosen, 0);
}

}  // namespace

int main(int argc, char** argv) {
  constexpr posta::Index runs_in_round = 40;
  posta::Random random(argc > 1 ? std::stoul(argv[1]) : 0);
  const auto test = run(Points::uniform({3000, 3}, random));
  // The chosen points are not like those that the surrogate will meet, so it is calibrated on random ones.
  const auto validation = run(Points::uniform({runs_in_round, 3}, random));
  const auto surrogate = [&](const Points& points) {
    const posta::Index steps_in_epoch = (points.shape(0) + 31) / 32;
    return posta::fit(posta::Mlp{}, run(points), validation,
                      {.epochs = 6000 / steps_in_epoch, .lr = 0.01, .keep_best = false});
  };

  Points asked = Points::uniform({runs_in_round, 3}, random);
  Points drawn = asked;
  std::cout << "Runs  RMSE by sigma  RMSE at random\n" << std::fixed << std::setprecision(4);
  for (int round = 0; round < 10; ++round) {
    const auto model = surrogate(asked);
    std::cout << std::setw(4) << asked.shape(0) + validation.size() << std::setw(15)
              << evaluate(model, test).rmse << std::setw(16) << evaluate(surrogate(drawn), test).rmse
              << std::endl;
    asked = posta::concat({asked, most_doubtful(model, runs_in_round, random)}, 0);
    drawn = posta::concat({drawn, Points::uniform({runs_in_round, 3}, random)}, 0);
  }
}

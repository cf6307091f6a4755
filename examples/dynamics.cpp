// Molecular dynamics with a learnt potential. Left alone, a copper crystal keeps its energy. Heated, it
// leaves the training data, and the forces' sigma says when to stop.

#include <iostream>
#include <posta/potential.hpp>
#include <ranges>

#include "../tools/tasks/potential/copper.hpp"

namespace {

// In eV, ångström and femtoseconds.
constexpr double mass = 63.546 * 103.6427;
constexpr double boltzmann = 8.617333e-5;
constexpr double time_step = 2;

class Simulation {
 public:
  Simulation(const posta::Potential<>& potential, posta::Structure start, double temperature)
      : potential_(potential),
        atoms_(std::move(start)),
        velocities_(atoms_.positions.size()),
        now_(potential.predict(atoms_)) {
    posta::Random random;
    for (posta::Vector3& velocity : velocities_) {
      for (double& component : velocity)
        component = random.normal(0, std::sqrt(boltzmann * temperature / mass));
    }
  }

  /// Velocity Verlet, after multiplying the velocities by `heating`.
  void step(double heating = 1) {
    for (std::size_t i = 0; i < 3 * velocities_.size(); ++i) {
      double& velocity = velocities_[i / 3][i % 3];
      velocity = (heating * velocity) + (time_step / 2 * now_.forces[i / 3][i % 3] / mass);
      atoms_.positions[i / 3][i % 3] += time_step * velocity;
    }
    now_ = potential_.predict(atoms_);
    for (std::size_t i = 0; i < 3 * velocities_.size(); ++i)
      velocities_[i / 3][i % 3] += time_step / 2 * now_.forces[i / 3][i % 3] / mass;
  }

  double kinetic_energy() const {
    double total = 0;
    for (const auto& [x, y, z] : velocities_) total += mass / 2 * ((x * x) + (y * y) + (z * z));
    return total;
  }
  double total_energy() const { return kinetic_energy() + now_.energy; }
  double temperature() const {
    return kinetic_energy() / (1.5 * boltzmann * static_cast<double>(velocities_.size()));
  }

  double largest_sigma() const {
    double largest = 0;
    for (const posta::Vector3& sigma : now_.forces_sigma)
      largest = std::max(largest, std::ranges::max(sigma));
    return largest;
  }

  /// Against the true forces, which only a demonstration has.
  posta::Metrics metrics() const {
    const auto flat = [](const std::vector<posta::Vector3>& vectors) {
      const auto values = std::views::join(vectors);
      return posta::Values(std::vector(values.begin(), values.end())).tensor();
    };
    return evaluate(posta::Prediction{flat(now_.forces), flat(now_.forces_sigma)},
                    flat(task::with_labels(atoms_).forces));
  }

 private:
  const posta::Potential<>& potential_;
  posta::Structure atoms_;
  std::vector<posta::Vector3> velocities_;
  posta::PotentialPrediction now_;
};

}  // namespace

int main() {
  const auto potential = posta::fit_potential(
      {.channels = 16, .layers = 1}, task::generated_copper(60, posta::Random(0)),
      {.epochs = 30, .batch_size = 1, .weight_decay = 0, .keep_best = false, .progress = true});

  Simulation simulation(potential, task::copper_crystal(5), 400);
  const double first_energy = simulation.total_energy();
  double drift = 0;
  for (int step = 0; step < 500; ++step) {
    simulation.step();
    drift = std::max(drift, std::abs(simulation.total_energy() - first_energy));
  }
  const auto tell = [&](const char* when) {
    std::cout << when << ": " << std::lround(simulation.temperature()) << " K, largest sigma "
              << simulation.largest_sigma() << " eV/Å, RMSE " << simulation.metrics().rmse
              << " eV/Å, intervals hold " << simulation.metrics().coverage << '\n';
  };
  std::cout << "The total energy strayed by at most " << drift << " eV, beside a kinetic energy of "
            << simulation.kinetic_energy() << " eV\n";
  tell("Left alone");

  constexpr double most_sigma = 0.05;
  for (int step = 0; step < 5000 && simulation.largest_sigma() < most_sigma; ++step) simulation.step(1.002);
  tell(simulation.largest_sigma() < most_sigma ? "Heated to the end" : "Stopped by sigma");
}

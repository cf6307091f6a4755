// A model inside a simulation. A module of our own learns a pendulum's unknown friction from a data set of
// our own; then it drives the pendulum, and its sigma says how far to trust the result.

#include <cmath>
#include <iostream>
#include <posta/posta.hpp>

namespace {

double true_friction(double speed) { return (0.1 * speed) + (0.05 * speed * std::abs(speed)); }

/// Measurements made on demand, noisier at speed.
class FrictionRig : public posta::Dataset {
 public:
  posta::Index size() const override { return 2000; }

  posta::Sample sample(posta::Index /*row*/, posta::Random& random) const override {
    const double speed = random.uniform(-4, 4);
    const double measured = random.normal(true_friction(speed), 0.01 + (0.02 * std::abs(speed)));
    return {.input = {{1}, {speed}}, .target = {{1}, {measured}}};
  }
};

/// A linear law with one named coefficient, and a small network for what that misses.
class FrictionNetwork : public posta::Network<float> {
 public:
  explicit FrictionNetwork(posta::Random random)
      : viscosity_(add_parameter("viscosity", posta::Tensor<float>::ones({1}))),
        hidden_(add_module("hidden", posta::Linear(1, 32, random))),
        head_(add_module("head", posta::GaussianHead(32, 1, random))) {}

  posta::Gaussian<float> forward(const posta::Tensor<float>& speed,
                                 const posta::Context& /*context*/) const override {
    const auto [correction, sigma] = head_(hidden_(speed, {.activation = posta::Activation::silu}));
    return {(viscosity_ * speed) + correction, sigma};
  }

 private:
  const posta::Tensor<float>& viscosity_;
  const posta::Linear<float>& hidden_;
  const posta::GaussianHead<float>& head_;
};

/// The angles of `count` pendulums five seconds after they are let go. `friction` maps their speeds to
/// forces.
Eigen::ArrayXd swing(Eigen::Index count, const auto& friction) {
  constexpr double dt = 0.01;
  Eigen::ArrayXd angle = Eigen::ArrayXd::Constant(count, 1.2);
  Eigen::ArrayXd speed = Eigen::ArrayXd::Zero(count);
  for (int step = 0; step < 500; ++step) {
    speed -= dt * ((9.81 * angle.sin()) + friction(speed));
    angle += dt * speed;
  }
  return angle;
}

}  // namespace

int main() {
  const auto model = posta::fit(FrictionNetwork(posta::Random(0)), FrictionRig(), {.progress = true});

  // Three pendulums: one with the predicted friction, and one at each end of its 95% interval.
  const Eigen::ArrayXd learned = swing(3, [&](const Eigen::ArrayXd& speed) {
    const posta::Prediction friction = model.predict(speed);
    const Eigen::ArrayXd sigmas = Eigen::Array3d(0, -1.96, 1.96) * speed.sign();
    return (as_matrix(friction.mean).array() + (sigmas * as_matrix(friction.sigma).array())).eval();
  });
  const Eigen::ArrayXd exact =
      swing(1, [](const Eigen::ArrayXd& speed) { return speed.unaryExpr(&true_friction).eval(); });
  const Eigen::ArrayXd speed = Eigen::ArrayXd::Constant(1, 2);

  std::cout << "Angle after 5 s: " << learned(0) << ", from " << learned.minCoeff() << " to "
            << learned.maxCoeff() << " (true " << exact(0) << ")\n"
            << "Slope of friction at speed 2: " << model.input_gradients(speed).mean.item()
            << " (true 0.3)\n";
}

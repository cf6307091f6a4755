// Denoises trajectories of the Lorenz system with a 1D convolutional network.

#include <iostream>
#include <posta/posta.hpp>

#include "../tools/tasks/series.hpp"
#include "../tools/tasks/task.hpp"

namespace {

constexpr double noise = 0.5;

/// From a random start, by Euler steps of 1e-5, sampled every 0.05.
task::Series trajectory(posta::Index length, posta::Random random) {
  constexpr double dt = 1e-5;
  constexpr int steps_per_sample = 5000;
  constexpr posta::Index samples_to_reach_attractor = 500;
  double x = random.normal(1, 5);
  double y = random.normal(1, 5);
  double z = random.normal(25, 5);
  const auto clean = posta::Tensor<double>::empty({length, 3});
  for (posta::Index sample = -samples_to_reach_attractor; sample < length; ++sample) {
    for (int step = 0; step < steps_per_sample; ++step) {
      std::tie(x, y, z) = std::tuple(x + (dt * 10 * (y - x)), y + (dt * ((x * (28 - z)) - y)),
                                     z + (dt * ((x * y) - (8.0 / 3 * z))));
    }
    if (sample >= 0) as_matrix(clean).row(sample) << x, y, z;
  }
  task::Series series = task::with_noise(clean, noise, random);
  series.columns = {{"noisy_x", "noisy_y", "noisy_z"}, {"clean_x", "clean_y", "clean_z"}};
  return series;
}

posta::Splits<task::Series> make_series(const task::Options& flags) {
  const posta::Random random(flags.seed);
  auto series = flags.data.empty() ? posta::Splits<task::Series>{trajectory(51'200, random.fork(0)),
                                                                 trajectory(10'000, random.fork(1)),
                                                                 trajectory(20'000, random.fork(2))}
                                   : task::read_series_splits(flags.data, flags.test.empty());
  if (!flags.test.empty()) series.test = task::read_series(flags.test);
  if (series.test.clean.shape(1) != series.train.clean.shape(1))
    throw posta::DataError(flags.test + ": its channels are not the training series'");
  task::require_channel_order(flags.test, series.test.columns.noisy, series.train.columns.noisy);
  std::cout << "Denoising " << series.train.clean.shape(1) << " channels: " << series.train.length()
            << " points train, " << series.validation.length() << " validate, " << series.test.length()
            << " test" << std::endl;
  return series;
}

/// The first channel's first steps.
posta::Plot plot_start(const posta::TensorDataset& series, const posta::Prediction& prediction) {
  const posta::Index length = std::min<posta::Index>(series.inputs().shape(1), 60);
  const auto start = [&](const posta::Tensor<double>& all) {
    return slice(slice(slice(all, 0, 0, 1), 1, 0, length), 2, 0, 1);
  };
  const Eigen::VectorXd steps = Eigen::VectorXd::LinSpaced(length, 1, static_cast<double>(length));
  return posta::Plot("The first channel", {"Time step"}, {"Value"})
      .line(steps, start(series.targets()), "Truth")
      .points(steps, start(series.inputs()), "Noisy")
      .line(steps, start(prediction.mean), "Denoised");
}

template <class T>
posta::Model<T> train(const task::Program& program, const posta::Splits<task::Series>& series) {
  const task::Windows windows(series.train,
                              program.options().data.empty() ? std::optional(noise) : std::nullopt);
  const posta::DilatedCnn network{.channels = 32, .dilations = {1, 2, 4, 8, 16, 1, 2, 4}, .add_input = true};
  const posta::FitOptions options{.epochs = program.by_preset(40, 150, 200),
                                  .batch_size = 16,
                                  .lr = 0.01,
                                  .warmup_steps = 100,
                                  .momentum = 0.95,
                                  .beta2 = 0.95,
                                  // Clipped too, its steps never settle, and magnify every rounding error.
                                  .max_grad_norm = 0};
  return program.fit<T>(network, windows, series.validation.whole(), options);
}

template <class T>
void report(const task::Program& program, const posta::Model<T>& model, const task::Series& test) {
  const posta::TensorDataset whole = test.whole();
  const posta::Prediction prediction = model.predict(whole.inputs());
  program.report(
      model, prediction, whole.targets(),
      [&](posta::Report& page) { page.plot(plot_start(whole, prediction)); }, test.noisy);
}

}  // namespace

int main(int argc, char** argv) {
  task::Program program(
      "lorenz",
      "Denoises the Lorenz attractor, with a sigma for each value. --data takes a table with a row a time\n"
      "step and columns such as noisy_x and clean_x, or all the noisy columns and then the clean ones.",
      "a table of noisy columns to denoise");

  return program.run(argc, argv, [&]<class T>() {
    const task::Options& flags = program.options();
    if (flags.model.empty()) {
      const auto series = make_series(flags);
      return report(program, train<T>(program, series), series.test);
    }
    const auto model = program.saved_model<T, posta::DilatedCnn>();
    if (!flags.predict.empty()) {
      const auto noisy = task::read_noisy(flags.predict, model.input_names(), model.input_shape()[-1]);
      return program.write_predictions(model.predict(noisy),
                                       cli::output_names(model.target_names(), model.target_shape()[-1]));
    }
    const task::Series test = flags.test.empty() ? make_series(flags).test : task::read_series(flags.test);
    task::require_channel_order(flags.test.empty() ? flags.data : flags.test, test.columns.noisy,
                                model.input_names());
    report(program, model, test);
  });
}

#pragma once

#include <iostream>
#include <string>
#include <vector>

#include "../task.hpp"
#include "files.hpp"

// A potential's scores on a test set, and its predictions for a file.
namespace task {

/// One quantity's labels, with what was predicted for them.
class Comparison {
 public:
  void add(double mean, double sigma, double novelty, double label) {
    // What training left undetermined has no sigma to score.
    if (std::isinf(sigma)) return;
    for (std::size_t i = 0; const double value : {mean, sigma, novelty, label})
      columns_[i++].push_back(value);
  }

  void add(std::span<const posta::Vector3> means, std::span<const posta::Vector3> sigmas, double novelty,
           std::span<const posta::Vector3> labels) {
    for (std::size_t i = 0; i < 3 * labels.size(); ++i)
      add(means[i / 3][i % 3], sigmas[i / 3][i % 3], novelty, labels[i / 3][i % 3]);
  }

  bool empty() const { return columns_[0].empty(); }
  posta::Tensor<double> labels() const { return column(3); }
  posta::Prediction prediction() const {
    return {.mean = column(0),
            .sigma = column(1),
            .novelty = std::isnan(columns_[2].front()) ? posta::Tensor<double>() : column(2)};
  }

 private:
  posta::Tensor<double> column(std::size_t i) const { return {{std::ssize(columns_[i])}, columns_[i]}; }

  std::array<std::vector<double>, 4> columns_;
};

template <class T>
posta::PotentialPrediction predict_frame(const posta::Potential<T>& potential, const Structures& frames,
                                         std::size_t frame, const std::string& source) {
  try {
    return potential.predict(frames[frame]);
  } catch (const posta::DataError& error) {
    throw posta::DataError(cli::text(source, ", frame ", frame + 1, ": ", error.what()));
  }
}

/// The tasks' usual figures are the forces', or without any the first other quantity's.
template <class T>
void report(const Program& program, const posta::Potential<T>& potential, const Structures& test) {
  const posta::Model<T>& model = potential.model();
  program.keep(model);
  if (!cli::leads()) return;
  std::array<std::pair<std::string, Comparison>, 3> quantities{
      {{"forces", {}}, {"energy", {}}, {"stress", {}}}};
  for (std::size_t frame = 0; frame < test.size(); ++frame) {
    const posta::Structure& truth = test[frame];
    const posta::PotentialPrediction said = predict_frame(potential, test, frame, "the test set");
    quantities[0].second.add(said.forces, said.forces_sigma, said.novelty, truth.forces);
    if (truth.energy) quantities[1].second.add(said.energy, said.energy_sigma, said.novelty, *truth.energy);
    if (truth.stress) quantities[2].second.add(said.stress, said.stress_sigma, said.novelty, *truth.stress);
  }
  const auto* first = std::ranges::find_if(quantities, [](const auto& one) { return !one.second.empty(); });
  if (first == quantities.end())
    throw posta::DataError("the test set has no kind of label that the potential was trained on");
  Tally tally(model.sigma_scale(), 1);
  tally.add(first->second.prediction(), first->second.labels());
  Figures figures = tally.print(program.announce(model) << "Of the " << first->first << ":\n");

  posta::SafeTensors predictions;
  std::vector<std::pair<std::string, posta::Plot>> plots;
  std::cout << '\n';
  for (const auto& [name, comparison] : quantities) {
    if (comparison.empty()) continue;
    const posta::Prediction prediction = comparison.prediction();
    const posta::Metrics metrics = evaluate(prediction, comparison.labels());
    std::cout << cli::text(std::setprecision(3), name, ": MAE ", metrics.mae, ", RMSE ", metrics.rmse,
                           ", 95% coverage ", metrics.coverage, '\n');
    figures.insert(figures.end(), {{name + "_mae", metrics.mae},
                                   {name + "_rmse", metrics.rmse},
                                   {name + "_coverage95", metrics.coverage}});
    const std::string prefix = name == first->first ? "" : name + '.';
    predictions.put(prefix + "mean", prediction.mean);
    predictions.put(prefix + "sigma", prediction.sigma);
    const auto [lower, upper] = prediction.interval();
    predictions.put(prefix + "lower", lower);
    predictions.put(prefix + "upper", upper);
    predictions.put(prefix + "target", comparison.labels());
    if (prediction.novelty.defined()) predictions.put(prefix + "novelty", prediction.novelty);
    plots.emplace_back("The " + name, parity_plot(prediction, comparison.labels()));
  }
  program.finish(model, figures, tally.sample(), predictions, [&](posta::Report& page) {
    for (const auto& [title, plot] : plots) page.heading(title).plot(plot);
    page.heading("The " + first->first + " in detail");
  });
}

/// The frame's own labels stay, under MACE's names.
inline posta::Structure with_prediction(posta::Structure frame, const posta::PotentialPrediction& said) {
  using posta::detail::exact_text;
  const auto nine_numbers = [](const posta::Matrix3& matrix) {
    std::string words;
    for (int i = 0; i < 9; ++i) words.append(i > 0 ? " " : "").append(exact_text(matrix[i / 3][i % 3]));
    return words;
  };
  // What another model left would pass for this one's.
  for (const char* key : {"free_energy", "stress", "stress_sigma", "virial", "virials", "novelty"})
    frame.info.erase(key);
  for (const char* column : {"energies:R:1", "stresses:R:6"}) frame.other_columns.erase(column);
  if (frame.energy) frame.info["REF_energy"] = exact_text(*frame.energy);
  if (!frame.forces.empty()) frame.arrays["REF_forces"] = frame.forces;
  if (frame.stress) frame.info["REF_stress"] = nine_numbers(*frame.stress);
  frame.energy = said.energy;
  frame.info["energy_sigma"] = exact_text(said.energy_sigma);
  frame.forces = said.forces;
  frame.arrays["forces_sigma"] = said.forces_sigma;
  if (!std::isnan(said.novelty)) frame.info["novelty"] = exact_text(said.novelty);
  frame.stress.reset();
  if (std::isnormal(said.stress_sigma[0][0])) {
    frame.stress = said.stress;
    frame.info["stress_sigma"] = nine_numbers(said.stress_sigma);
  }
  return frame;
}

/// For --predict: writes NAME_predictions.xyz.
template <class T>
void predict_file(const Program& program, const posta::Potential<T>& potential,
                  const posta::LabelKeys& keys) {
  Structures all;
  posta::Index unusual = 0;
  std::vector<double> seconds;
  const molecule_folder::Contents contents(program.options().predict);
  for (const molecule_folder::File& file : contents.files()) {
    const Structures frames = read_frames(file.path, keys);
    for (std::size_t frame = 0; frame < frames.size(); ++frame) {
      const auto began = std::chrono::steady_clock::now();
      const posta::PotentialPrediction said = predict_frame(potential, frames, frame, file.path.string());
      seconds.push_back(seconds_since(began));
      all.push_back(with_prediction(frames[frame], said));
      unusual += said.novelty > 0.99 ? 1 : 0;
    }
  }
  const auto path = program.prediction_output("_predictions.xyz");
  posta::write_structures(path, all);
  std::cout << "Wrote " << all.size() << " structures, with energies, forces and their sigmas, to "
            << path.string() << '\n';
  std::ranges::sort(seconds);
  std::cout << cli::text(std::setprecision(3), "A structure took ", 1e3 * seconds[seconds.size() / 2],
                         " ms at the median\n");
  if (20 * unusual > std::ssize(all))
    cli::warn(cli::text(unusual, " of ", all.size(),
                        " structures are unlike the training data: their novelty is above 0.99"));
}

}  // namespace task

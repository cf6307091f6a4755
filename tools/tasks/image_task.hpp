#pragma once

#include <functional>
#include <iostream>
#include <map>
#include <posta/images.hpp>
#include <string>
#include <vector>

#include "pictures.hpp"
#include "task.hpp"

// What the two image tasks share: scoring a test set image by image, and applying a model to one image.
namespace task {

/// The patches in an epoch: enough to cover the images four times, and at most `most`.
inline posta::Index patch_count(const posta::ImageDataset& images, posta::Index size, posta::Index most) {
  posta::Index area = 0;
  for (posta::Index row = 0; row < images.size(); ++row) area += images.extent(row).size();
  return std::clamp<posta::Index>(4 * area / (size * size), 32, most);
}

inline void warn_of_skipped(const posta::Patches& patches) {
  for (const std::string& name : patches.skipped())
    cli::warn(name, " is smaller than a patch, and is left out of training");
}

/// Images flattened and joined for predictions.safetensors, until there are too many.
class FlatImages {
 public:
  void add(const posta::Prediction& prediction, const posta::Sample& sample) {
    const posta::Shape& shape = sample.target.shape();
    full_ = full_ || std::ssize(values_["mean"]) + shape.size() > most_values;
    if (full_) return;
    if (shapes_.empty()) first_input_ = sample.input.to<float>();
    shapes_.insert(shapes_.end(), shape.begin(), shape.end());
    append("mean", prediction.mean);
    append("sigma", prediction.sigma);
    const auto [lower, upper] = prediction.interval();
    append("lower", lower);
    append("upper", upper);
    if (prediction.epistemic_sigma.defined()) append("epistemic_sigma", prediction.epistemic_sigma);
    if (prediction.novelty.defined()) append("novelty", prediction.novelty);
    append("target", sample.target);
    if (sample.mask.defined()) append("mask", broadcast_to(sample.mask, shape));
  }

  posta::SafeTensors file(posta::Index images) const {
    posta::SafeTensors file;
    const posta::Index kept = std::ssize(shapes_) / 3;
    file.put("shapes", posta::Tensor<posta::Index>({kept, 3}, shapes_));
    if (kept > 0) file.put("first_input", first_input_);
    for (const auto& [name, values] : values_)
      file.put(name, posta::Tensor<float>({std::ssize(values)}, values));
    if (full_) {
      file.metadata["subset"] = cli::text("the first ", kept, " of ", images, " images");
      std::cout << "predictions.safetensors holds " << file.metadata["subset"]
                << "; the metrics are of all.\n";
    }
    return file;
  }

 private:
  static constexpr posta::Index most_values = 20'000'000;

  void append(const std::string& name, const posta::Tensor<double>& image) {
    values_[name].insert(values_[name].end(), image.values().begin(), image.values().end());
  }

  std::map<std::string, std::vector<float>> values_;
  std::vector<posta::Index> shapes_;
  posta::Tensor<float> first_input_;
  bool full_ = false;
};

struct ImageTest {
  /// A task's own figures for one image, to be averaged over the images that have them.
  std::function<Figures(const posta::Sample&, const posta::Prediction&)> measure;
  /// Changes a sample before it is predicted.
  std::function<void(posta::Sample&, posta::Random&)> corrupt{};
  /// Whether a mask picks out a foreground that is also scored alone, or else all that has a target.
  bool mask_is_foreground = false;
  bool standard_range = true;
};

/// The means of figures that come image by image.
class Averages {
 public:
  void add(const Figures& figures) {
    for (const auto& [name, value] : figures) values_[name].push_back(value);
  }

  Figures print(std::ostream& stream) const {
    Figures means;
    if (!values_.empty()) stream << "\nAveraged by image\n";
    for (const auto& [name, values] : values_) {
      means.emplace_back(
          name, std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size()));
      stream << cli::text("  ", std::left, std::setw(18), name, std::right, std::setw(11), std::showpoint,
                          std::setprecision(4), means.back().second, '\n');
    }
    return means;
  }

 private:
  std::map<std::string, std::vector<double>> values_;
};

/// Calls `use(row, sample, prediction)` for each image in order, on the first rank. The ranks take turns to
/// predict.
template <class T, class Use>
void for_each_prediction(const posta::Model<T>& model, const posta::ImageDataset& images,
                         const ImageTest& test, std::uint64_t seed, const Use& use) {
  const auto sample_at = [&](posta::Index row) {
    posta::Random random = posta::Random(seed).fork(row);
    posta::Sample sample = images.sample(row, random);
    if (test.corrupt) test.corrupt(sample, random);
    return sample;
  };
  auto& ranks = cli::current_ranks();
  for (posta::Index first = 0; first < images.size(); first += ranks.size()) {
    const bool has_turn = first + ranks.rank() < images.size();
    const posta::Sample sample = has_turn ? sample_at(first + ranks.rank()) : posta::Sample();
    const posta::Prediction own = has_turn ? predict_tiled(model, sample.input) : posta::Prediction();
    for (int rank = 0; rank < ranks.size() && first + rank < images.size(); ++rank) {
      const posta::Prediction prediction = broadcast_from(ranks, rank, own);
      if (cli::leads()) use(first + rank, rank == 0 ? sample : sample_at(first + rank), prediction);
    }
  }
}

/// Scores the model, prints the tables and writes the run's files.
template <class T>
void report(const Program& program, const posta::Model<T>& model, const posta::ImageDataset& images,
            const ImageTest& test) {
  program.keep(model);
  Tally all(model.sigma_scale(), recalibration_of(model));
  Tally foreground = all;
  Averages averages;
  FlatImages flat;
  Panel panel;
  constexpr posta::Index panel_rows = 5;
  const auto score = [&](posta::Index row, const posta::Sample& sample, const posta::Prediction& prediction) {
    all.add(prediction, sample.target, test.mask_is_foreground ? posta::Tensor<double>() : sample.mask);
    if (test.mask_is_foreground) foreground.add(prediction, sample.target, sample.mask);
    averages.add(test.measure(sample, prediction));
    flat.add(prediction, sample);
    if (row * panel_rows % images.size() < panel_rows) panel.add(sample, prediction, test.standard_range);
  };
  for_each_prediction(model, images, test, program.options().seed, score);
  if (!cli::leads()) return;

  Figures figures = all.print(program.announce(model));
  if (test.mask_is_foreground) {
    for (const auto& [name, value] : foreground.print(std::cout << "\nInside the head:\n\n"))
      figures.emplace_back(name + "_foreground", value);
  }
  std::ranges::copy(averages.print(std::cout), std::back_inserter(figures));
  posta::write_png(program.output("panel.png"), panel.picture());
  program.finish(model, figures, (test.mask_is_foreground ? foreground : all).sample(),
                 flat.file(images.size()), [&](posta::Report& report) {
                   report.picture(program.output("panel.png"),
                                  "From the left: input, prediction, truth, error and sigma.");
                 });
}

/// As a picture whose brightest colour stands for the largest sigma, which it returns.
inline double write_sigma_map(const std::filesystem::path& path, const posta::Tensor<float>& sigma) {
  const posta::Index pixels = sigma.shape(0) * sigma.shape(1);
  double largest = 0;
  for (posta::Index pixel = 0; pixel < pixels; ++pixel) largest = std::max(largest, level_at(sigma, pixel));
  const auto picture = posta::Tensor<float>::empty({sigma.shape(0), sigma.shape(1), 3});
  for (posta::Index pixel = 0; pixel < pixels; ++pixel)
    std::ranges::copy(heat(level_at(sigma, pixel) / largest), picture.data() + (3 * pixel));
  posta::write_png(path, picture);
  return largest;
}

/// Predicts in tiles and keeps floats, half of what `predict_tiled` would. Where the image has no data, nor
/// does the prediction.
template <class T>
posta::Gaussian<float> predict_floats(const posta::Model<T>& model, const posta::Tensor<float>& image,
                                      posta::Index tile_size, cli::UnusualCount& unusual) {
  posta::Gaussian<float> whole;
  const posta::Tensor<float> filled = image.clone();
  posta::detail::fill_holes(filled);
  for_each_tile(model, filled, {.size = tile_size}, [&](const posta::Tile& tile) {
    if (!whole.mean.defined())
      whole = {posta::Tensor<float>::empty(tile.whole), posta::Tensor<float>::empty(tile.whole)};
    posta::detail::paste(tile.prediction.mean.to<float>(), whole.mean, tile.window);
    posta::detail::paste(tile.prediction.sigma.to<float>(), whole.sigma, tile.window);
    unusual.add(tile.prediction, tile.whole[2]);
  });
  const posta::Index scale = whole.mean.shape(0) / image.shape(0);
  for (posta::Index i = 0; i < image.size(); ++i) {
    if (!std::isnan(image.data()[i])) continue;
    const posta::Index pixel = i / image.shape(2);
    const auto hole = posta::Tensor<float>::full({scale, scale, whole.mean.shape(2)}, image.data()[i]);
    for (const auto& part : {whole.mean, whole.sigma})
      posta::detail::paste(hole, part,
                           {pixel / image.shape(1) * scale, pixel % image.shape(1) * scale, scale, scale});
  }
  return whole;
}

/// Writes NAME_mean.png, or .npy where a picture could not hold it, NAME_sigma.png and NAME_sigma.npy.
template <class T>
void write_prediction(const Program& program, const posta::Model<T>& model, const posta::Tensor<float>& image,
                      posta::Index tile_size, int picture_bits, const std::string& colours_of = "") {
  const std::string& source = program.options().predict;
  if (posta::detail::is_tiff_file(source) && !posta::detail::picture_header(source).place.empty())
    cli::warn(source, ": its place on the map is not carried over to the results");
  cli::UnusualCount unusual;
  posta::Gaussian<float> prediction = predict_floats(model, image, tile_size, unusual);
  unusual.tell("pixel");
  const bool as_picture = picture_bits > 0 && prediction.mean.shape(2) <= 4;
  const auto mean_path = program.prediction_output(as_picture ? "_mean.png" : "_mean.npy");
  if (as_picture) {
    posta::write_png(mean_path, prediction.mean, picture_bits, colours_of);
  } else {
    posta::write_npy(mean_path, prediction.mean);
  }
  prediction.mean = {};
  posta::write_npy(program.prediction_output("_sigma.npy"), prediction.sigma);
  const double largest = write_sigma_map(program.prediction_output("_sigma.png"), prediction.sigma);
  std::cout << "Wrote " << mean_path.string() << ", and sigma as "
            << program.prediction_output("_sigma.npy").string() << " and as a map from 0 (black) to "
            << largest << " (pale yellow)\n";
}

}  // namespace task

#pragma once

#include <algorithm>
#include <cmath>
#include <iostream>
#include <vector>

#include "../image_task.hpp"
#include "scans.hpp"

// How the mri program corrupts, scores and applies.
namespace task {

/// A scanner measures the length of a complex number, with Gaussian noise on both parts. An image with
/// negative values is no such length, and gets the Gaussian noise alone.
template <class T>
void add_rician_noise(const posta::Tensor<T>& image, double share, posta::Random& random) {
  if (share == 0) return;
  const auto [low, high] = std::ranges::minmax(image.values());
  const double sigma = share * (high - low);
  for (T& value : image.values()) {
    const double real = random.normal(value, sigma);
    value = static_cast<T>(low < 0 ? real : std::hypot(real, random.normal(0, sigma)));
  }
}

/// PSNR and SSIM on [0, 1], of those images and masks that can have them.
inline Figures image_quality(const posta::Tensor<double>& mean, const posta::Tensor<double>& truth,
                             const posta::Tensor<double>& mask, const std::string& suffix) {
  Figures figures;
  const auto clipped = clamp(mean, 0, 1);
  try {
    figures.emplace_back("psnr" + suffix, psnr(clipped, truth, 1, mask));
    if (std::min(truth.shape(0), truth.shape(1)) >= 11)
      figures.emplace_back("ssim" + suffix, ssim(clipped, truth, 1, mask));
  } catch (const posta::DataError&) {
    return figures;  // The mask keeps nothing, or a window holds a missing target.
  }
  return figures;
}

inline ImageTest scan_test(const Scans& scans, double noise) {
  const auto measure = [&scans](const posta::Sample& sample, const posta::Prediction& prediction) {
    if (!scans.standard_range) return Figures();
    if (!scans.are_scans) return image_quality(prediction.mean, sample.target, sample.mask, "");
    Figures figures = image_quality(prediction.mean, sample.target, {}, "");
    std::ranges::copy(image_quality(prediction.mean, sample.target, sample.mask, "_foreground"),
                      std::back_inserter(figures));
    return figures;
  };
  return {.measure = measure,
          .corrupt = [noise](posta::Sample& sample,
                             posta::Random& random) { add_rician_noise(sample.input, noise, random); },
          .mask_is_foreground = scans.are_scans,
          .standard_range = scans.standard_range};
}

/// What `translate_file` needs to know of the training data.
template <class T>
void note_data(posta::Model<T>& model, const Scans& scans) {
  model.metadata()["inputs"] = scans.are_scans ? "normalized" : "raw";
  model.metadata()["range"] = scans.standard_range ? "0 to 1" : "any";
  if (scans.pixel_sizes[0] > 0) model.metadata()["pixel_sizes"] = posta::detail::join(scans.pixel_sizes, ",");
}

template <class T>
bool has_note(const posta::Model<T>& model, const std::string& key, const std::string& value) {
  return model.metadata().contains(key) && model.metadata().at(key) == value;
}

template <class T>
void require_same_scaling(const posta::Model<T>& model, const Scans& scans) {
  if (!has_note(model, "inputs", scans.are_scans ? "raw" : "normalized")) return;
  throw posta::DataError(
      "scans are scaled and pairs in input/ and target/ are not, so a model of one cannot be tested on the "
      "other");
}

/// A network knows sizes only in pixels.
template <class T>
void warn_of_pixel_size(const posta::Model<T>& model, const std::string& path, double size) {
  if (!model.metadata().contains("pixel_sizes") || size == 0) return;
  const auto known = posta::detail::from_text<std::vector<double>>(model.metadata().at("pixel_sizes"));
  if (known && known->size() == 2 && (1.25 * size < known->front() || size > 1.25 * known->back()))
    cli::warn(path, ": its voxels' spacing within a slice is ", size, ", and the training scans' was ",
              known->front(), " to ", known->back(), "; resample it");
}

/// The library notices values that are too large, slice by slice. Only a whole file can be called too dark.
template <class T>
void warn_of_darkness(const posta::Model<T>& model, const std::string& path,
                      const posta::Tensor<float>& slices) {
  const posta::Units units = model.input_units();
  double usual = 0;
  for (std::size_t i = 0; i < units.scale.size(); ++i)
    usual = std::max(usual, std::hypot(units.offset[i], units.scale[i]));
  const auto [low, high] = std::ranges::minmax(slices.values());
  if (4 * std::max(-low, high) < usual)
    cli::warn(path, ": its values range from ", low, " to ", high, ", and the training data's were about ",
              usual, "; if it is on another scale, rescale it");
}

template <class T>
void translate_file(const Program& program, const posta::Model<T>& model, double noise) {
  const std::string& path = program.options().predict;
  const bool is_volume = posta::detail::is_volume_file(path);
  const posta::Volume volume = is_volume ? posta::read_nifti(path) : posta::Volume();
  posta::Tensor<float> slices = is_volume ? axial_slices(volume) : posta::detail::read_stack(path);
  if (is_volume) warn_of_pixel_size(model, path, scanning::pixel_size_of(volume));
  if (has_note(model, "inputs", "normalized")) {
    slices = normalized(slices);
  } else {
    warn_of_darkness(model, path, slices);
  }
  posta::Random random(program.options().seed);
  add_rician_noise(slices, noise, random);

  constexpr posta::Index tile_size = 384;
  if (!is_volume && slices.shape(0) == 1) {
    return write_prediction(program, model, posta::detail::slice_of(slices, 0), tile_size,
                            has_note(model, "range", "0 to 1") ? 16 : 0);
  }
  std::vector<posta::Tensor<float>> means;
  std::vector<posta::Tensor<float>> sigmas;
  cli::UnusualCount unusual;
  for (posta::Index i = 0; i < slices.shape(0); ++i) {
    const auto [mean, sigma] = predict_floats(model, posta::detail::slice_of(slices, i), tile_size, unusual);
    means.push_back(reshape(mean, posta::Shape{1} + mean.shape()));
    sigmas.push_back(reshape(sigma, means.back().shape()));
  }
  unusual.tell("voxel");
  for (const auto& [parts, ending] : {std::pair(&means, "_mean"), std::pair(&sigmas, "_sigma")}) {
    const auto output = program.prediction_output(cli::text(ending, is_volume ? ".nii.gz" : ".npy"));
    if (is_volume) {
      posta::write_nifti(output, from_axial_slices(concat(*parts, 0), volume));
    } else {
      posta::write_npy(output, concat(*parts, 0));
    }
    std::cout << "Wrote " << output.string() << '\n';
  }
}

}  // namespace task

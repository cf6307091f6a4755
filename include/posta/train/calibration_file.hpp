#pragma once

#include <cmath>
#include <memory>
#include <string>

#include "posta/io/state.hpp"
#include "posta/uncertainty/model_calibration.hpp"

// A model's `Calibration` in its file. posta.calibration.outputs is the number of target channels, and each
// has under posta.calibration.outputs.N:
//   variance.factor, .floor, scale  Sigma is scale × √(factor × aleatoric variance + floor + epistemic).
//   growth, usual_sigma             The sigma added for a unit of distance; unless 0, where that holds.
//   growth_within                   Its share at short distances within the inputs' ranges; 1 if absent.
//   shape.scores, .values           Knots of the error in sigmas against its level's normal score.
//   shape.correlation               Of those two.
//   shape.lower, .upper             Bounds, if any.
//   lower_pile.exists, .log_odds    Whether targets pile up there, and the mass's log odds by 1,
//   upper_pile.exists, .log_odds    ln(gap / sigma) and ln(gap), for the mean's gap to the bound.
//   narrowing                       How the mass narrows the rest.
// Under posta.novelty, `features` and `onset` are metadata, and the `DataSummary`'s tensors are F32.
// `held_out` is F64: up to 500 quantiles of the held-out rows' distances.
namespace posta::detail {

inline constexpr const char* outputs_key = "posta.calibration.outputs";
inline constexpr const char* novelty_key = "posta.novelty";

inline void store_calibration(SafeTensors& file, const Calibration& calibration) {
  require_latest_version(file.metadata);
  write_setting(file.metadata, outputs_key, calibration.outputs);
  const auto& [summary, held_out, onset] = calibration.novelty;
  if (!calibration.novelty.is_on()) return;
  write_setting(file.metadata, key_of(novelty_key, "features"), summary.features);
  write_setting(file.metadata, key_of(novelty_key, "onset"), onset);
  file.put(key_of(novelty_key, "held_out"), Tensor<double>({std::ssize(held_out)}, held_out));
  file.put(key_of(novelty_key, "projection"), summary.projection);
  file.put(key_of(novelty_key, "centres"), summary.centres);
  if (summary.features != Features::inputs) return;
  file.put(key_of(novelty_key, "weights"), summary.weights);
  file.put(key_of(novelty_key, "box"), summary.box);
}

inline bool is_rising(const std::vector<double>& values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i]) || (i > 0 && values[i] <= values[i - 1])) return false;
  }
  return values.size() >= 2;
}

inline bool is_sound(const OutputCalibration& output) {
  const auto is_sound_pile = [](const Pile& pile, double bound) {
    const std::vector<double>& terms = pile.log_odds;
    return terms.empty() ||
           (std::ssize(terms) == Pile::term_count && std::isfinite(bound + terms[0] + terms[1] + terms[2]));
  };
  const auto& [variance, scale, growth, growth_within, usual_sigma, shape, lower_pile, upper_pile,
               narrowing] = output;
  return std::isfinite(variance.factor + variance.floor + scale + growth + narrowing) &&
         variance.factor >= 0 && variance.floor >= 0 && variance(1) > 0 && scale > 0 && growth >= 0 &&
         growth_within >= 0 && growth_within <= 1 && usual_sigma >= 0 && narrowing > -1 &&
         is_rising(shape.scores) && is_rising(shape.values) && shape.scores.size() == shape.values.size() &&
         shape.correlation >= 0 && shape.correlation < 2 && shape.lower < shape.upper &&
         is_sound_pile(lower_pile, shape.lower) && is_sound_pile(upper_pile, shape.upper);
}

/// `input` is one sample's shape, with its channels.
inline Novelty read_novelty(const SafeTensors& file, const Shape& input) {
  const auto tensor = [&](const char* name) {
    Tensor<float> values = file.get<float>(key_of(novelty_key, name));
    for (const float value : values.values()) {
      if (!std::isfinite(value)) fail("the tensor '", key_of(novelty_key, name), "' holds ", value);
    }
    return values;
  };
  const auto held_out = file.get<double>(key_of(novelty_key, "held_out"));
  Novelty novelty{
      .summary = {.features = read_setting<Features>(file.metadata, key_of(novelty_key, "features")),
                  .projection = tensor("projection"),
                  .centres = tensor("centres")},
      .held_out = {held_out.data(), held_out.data() + held_out.size()},
      .onset = read_setting<double>(file.metadata, key_of(novelty_key, "onset"))};
  auto& [features, projection, weights, centres, box] = novelty.summary;
  bool sound = novelty.is_on() && std::is_sorted(novelty.held_out.begin(), novelty.held_out.end()) &&
               novelty.onset >= 0 && projection.rank() == 2 && projection.shape(1) <= most_axes &&
               centres.rank() == 2 && centres.shape(0) == projection.shape(1) && centres.size() > 0 &&
               centres.shape(1) % centres_in_block == 0;
  if (features == Features::inputs) {
    weights = tensor("weights");
    box = tensor("box");
    sound = sound && input == Shape{projection.shape(0)} && weights.shape() == Shape{2} + input &&
            box.shape() == weights.shape();
  } else if (features == Features::patches) {
    sound = sound && input.rank() > 1 && projection.shape(0) == Planes(Shape{1} + input).patch_size();
  }
  if (!sound) fail("its summary of the training data is damaged");
  return novelty;
}

/// Null if the file has none.
inline std::shared_ptr<const Calibration> read_calibration(const SafeTensors& file, const Shape& input,
                                                           Index outputs) {
  Calibration calibration;
  // Release 1.0 corrected only a table's variances.
  if (const std::string key = "posta.table.variances"; file.metadata.contains(key)) {
    for (const VarianceFit& variance : read_setting<std::vector<VarianceFit>>(file.metadata, key))
      calibration.outputs.push_back({.variance = variance});
  } else if (file.metadata.contains(outputs_key)) {
    calibration.outputs = read_setting<std::vector<OutputCalibration>>(file.metadata, outputs_key);
  } else {
    return nullptr;
  }
  if (std::ssize(calibration.outputs) != outputs ||
      !std::all_of(calibration.outputs.begin(), calibration.outputs.end(), is_sound))
    fail("its calibration is damaged");
  if (file.metadata.contains(key_of(novelty_key, "features")))
    calibration.novelty = read_novelty(file, input);
  return std::make_shared<const Calibration>(std::move(calibration));
}

}  // namespace posta::detail

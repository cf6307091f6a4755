#pragma once

#include <memory>
#include <vector>

#include "posta/core/warn.hpp"
#include "posta/train/novelty_fit.hpp"
#include "posta/uncertainty/calibration_fit.hpp"

// The last stage of `fit`. It reads a bounded sample of the data, the same on every rank.
namespace posta::detail {

/// One row in twenty lies outside a 95% interval.
inline constexpr Index fewest_calibrating_rows = 20;

/// The elements of a batch's targets that begin up to `most` of its rows or pixels, where the mask keeps any.
inline std::vector<Index> kept_places(const Batch& batch, Index most) {
  const MaskReader mask("fit", batch.mask, batch.targets.shape());
  const Index channels = channels_of(batch.targets.shape());
  std::vector<Index> kept;
  for (Index i = 0; i < batch.targets.size(); ++i) {
    if (mask.keeps(i) && (kept.empty() || kept.back() != i - (i % channels)))
      kept.push_back(i - (i % channels));
  }
  std::vector<Index> places = spread_over(std::ssize(kept), most);
  for (Index& place : places) place = kept[place];
  return places;
}

/// Adds up to `most` of a batch's rows or pixels. `separations` are as `DataSummary::measure` gives them, or
/// empty.
inline void add_points(HeldOutPoints& points, const Batch& batch, const Prediction& raw,
                       std::span<const Separation> separations, Index most) {
  const MaskReader mask("fit", batch.mask, batch.targets.shape());
  for (const Index first : kept_places(batch, most)) {
    const Separation separation =
        separations.empty() ? Separation() : separations[first * std::ssize(separations) / raw.mean.size()];
    for (Index i = first; auto& of_output : points) {
      if (mask.keeps(i)) of_output.push_back(point_at(raw, i, batch.targets.data()[i], separation));
      ++i;
    }
  }
}

/// Each output's range, over the targets that the masks keep.
inline std::vector<Range> ranges_of(const std::vector<Batch>& batches, Index outputs) {
  std::vector<std::vector<double>> targets(outputs);
  for (const Batch& batch : batches) {
    const MaskReader mask("fit", batch.mask, batch.targets.shape());
    for (Index i = 0; i < batch.targets.size(); ++i) {
      if (mask.keeps(i)) targets[i % outputs].push_back(batch.targets.data()[i]);
    }
  }
  std::vector<Range> ranges;
  ranges.reserve(targets.size());
  for (const auto& of_output : targets) ranges.push_back(range_of(of_output));
  return ranges;
}

/// What would leave the channel's range is reflected back, since an intensity, say, cannot be negative.
inline void add_noise(const Tensor<double>& batch, Index channel, double sigma, Random& random) {
  double* const values = batch.data();
  const Index channels = batch.shape(-1);
  double lowest = infinity;
  double highest = -infinity;
  for (Index i = channel; i < batch.size(); i += channels) {
    lowest = std::min(lowest, values[i]);
    highest = std::max(highest, values[i]);
  }
  for (Index i = channel; i < batch.size(); i += channels) {
    const double above_lowest = lowest + std::abs(random.normal(values[i], sigma) - lowest);
    values[i] = std::max(highest - std::abs(highest - above_lowest), lowest);
  }
}

template <class T>
class Calibrator {
 public:
  Calibrator(const Fitted<T>& model, const Dataset& train, const Dataset& validation,
             const FitOptions& options)
      : model_(model),
        options_(options),
        training_(sample_of(train, {most_summarised_rows, 2'000'000, options.batch_size, is_local()},
                            options.seed)),
        held_out_(sample_of(validation, {20'000, 4'000'000, options.batch_size, is_local()}, options.seed)),
        start_{.outputs = std::vector<OutputCalibration>(model.target.scaler.channels())} {
    // An image or a series has many targets to calibrate by.
    if (validation.size() < fewest_calibrating_rows && model.target.shape.rank() <= 1) {
      warn("only ", validation.size(),
           " rows calibrate the intervals, which may be far too narrow; hold out ",
           "more, or use fit_table, which calibrates on all the rows");
    }
  }

  Calibration run() {
    if (options_.novelty)
      summarise(start_, model_, training_, options_.standardize_inputs && options_.input_units.scale.empty());
    HeldOutPoints points(start_.outputs.size());
    for (const Batch& batch : held_out_) add(points, batch);
    CalibrationFitter fitter(start_, points);
    if (options_.novelty && start_.novelty.summary.features == Features::patches) {
      fitter.fit_onset(noisy_points(), training_distances());
    } else if (options_.novelty) {
      fitter.fit_onset();
    }
    fitter.fit_scales();
    if (!options_.calibrate_shape) return fitter.result();
    // An image's values are seldom limits, and a bound costs six more numbers for each.
    if (model_.target.shape.rank() > 1) training_.clear();
    if (!training_.empty()) training_.insert(training_.end(), held_out_.begin(), held_out_.end());
    fitter.fit_shapes(ranges_of(training_, std::ssize(points)));
    return fitter.result();
  }

 private:
  bool is_local() const { return model_.learner->network().locality().has_value(); }

  Index most_places(const std::vector<Batch>& batches) const {
    return ceil_div(std::max<Index>(60'000 / std::ssize(start_.outputs), 500), std::ssize(batches));
  }

  void add(HeldOutPoints& points, const Batch& batch) const {
    const Prediction raw = model_.predict(batch.inputs, model_.sigma_scale);
    const auto aligned = [](const Tensor<double>& values) { return Side::with_channels(values); };
    require_usable_points("fit", aligned(raw.mean), aligned(raw.sigma), aligned(batch.targets),
                          aligned(batch.mask));
    add_points(points, batch, raw, model_.separations(start_.novelty.summary, batch.inputs, raw.mean.shape()),
               most_places(held_out_));
  }

  /// Noise takes a series or an image away from the data and leaves its target known, which shows how errors
  /// grow with distance. There are points for each of three levels.
  std::vector<HeldOutPoints> noisy_points() const {
    constexpr std::array levels{0.15, 0.3, 0.6};
    std::vector points(levels.size(), HeldOutPoints(start_.outputs.size()));
    ScalerFitter moments;
    for (const Batch& batch : held_out_) moments.add(batch.inputs);
    const std::vector<double> deviations = moments.scaler().scale;
    Random random;
    try_probe([&] {
      for (std::size_t turn = 0; turn < std::max(held_out_.size(), levels.size()); ++turn) {
        Batch batch = held_out_[turn % held_out_.size()];
        batch.inputs = batch.inputs.clone();
        for (Index channel = 0; const double deviation : deviations) {
          if (model_.learner->network().takes_noise(channel))
            add_noise(batch.inputs, channel, levels[turn % levels.size()] * deviation, random);
          ++channel;
        }
        add(points[turn % levels.size()], batch);
      }
    });
    return points;
  }

  /// A few held-out images may lack textures that are common in training.
  std::vector<double> training_distances() const {
    std::vector<double> distances;
    for (const Batch& batch : training_) {
      const auto separations =
          model_.separations(start_.novelty.summary, batch.inputs, batch.targets.shape());
      for (const Index place : kept_places(batch, most_places(training_)))
        distances.push_back(separations[place * std::ssize(separations) / batch.targets.size()].distance);
    }
    std::sort(distances.begin(), distances.end());
    return distances;
  }

  const Fitted<T>& model_;
  const FitOptions& options_;
  std::vector<Batch> training_;
  std::vector<Batch> held_out_;
  Calibration start_;
};

}  // namespace posta::detail

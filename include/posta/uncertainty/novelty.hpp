#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "posta/core/parallel.hpp"
#include "posta/core/settings.hpp"
#include "posta/uncertainty/centres.hpp"
#include "posta/uncertainty/output_calibration.hpp"
#include "posta/uncertainty/pixels.hpp"
#include "posta/uncertainty/projection.hpp"

// How far a row, or a pixel, is from the training data. docs/uncertainty.md gives the reasons.
namespace posta::detail {

/// Its lengths are in units of the root mean square distance between two training rows.
struct Separation {
  /// To the nearest centre.
  double distance = 0;
  /// Past the training rows' range in each input: as a length, and in the inputs' deviations, whether or not
  /// the network heeds them.
  double excess = 0;
  double overshoot = 0;

  /// What is unusual in a way that the inputs do not show counts as this far out, and so ranks last.
  static constexpr double unseen_overshoot = 0.4;

  void add_unseen(double length) {
    if (length == 0) return;
    excess = std::hypot(excess, length);
    overshoot = std::max(overshoot, unseen_overshoot);
  }

  /// What novelty ranks.
  double remoteness() const { return distance + (4 * overshoot); }

  /// Beyond `onset` it starts as a square, as the error of a smooth fit does.
  Reach reach(double onset) const {
    const double beyond = std::max(distance - onset, 0.0);
    return {beyond * beyond / (beyond + 0.1), excess, overshoot};
  }
};

/// What is compared: a row's standardised inputs, each pixel's patch of them, or `Network::novelty_features`.
enum class Features : std::uint8_t { inputs, patches, network };

template <>
inline constexpr std::array enum_names<Features>{"inputs", "patches", "network"};

/// The training data, in a size that does not grow with it.
struct DataSummary {
  /// Added to a patch's distance, whose logarithm is taken.
  static constexpr double least_distance = 0.01;

  Features features = Features::inputs;
  /// [features, axes].
  Tensor<float> projection{};
  /// For `Features::inputs`, [2, inputs]: what a step along each counts for, and its share of a deviation.
  Tensor<float> weights{};
  /// [axes, count].
  Tensor<float> centres{};
  /// Beside `weights`, [2, inputs]: the lowest and the highest.
  Tensor<float> box{};

  /// Scales the metric to the unit of `Separation`, for training rows [rows, features].
  void set_unit(const Tensor<float>& rows) {
    const double spread =
        std::sqrt(2 * trace_of(covariance_of(project(projection, rows)), projection.shape(1)));
    if (spread < 1e-10) return;
    projection = projection.clone();
    for (float& value : projection.values()) value /= static_cast<float>(spread);
    if (!weights.defined()) return;
    weights = weights.clone();
    for (float& step : weights.values().first(weights.shape(1))) step /= static_cast<float>(spread);
  }

  /// The same metric, with the centres and the box of rows [rows, features].
  DataSummary of(const Tensor<float>& rows) const {
    // So that one row takes about as long to measure as to pass through a small network.
    const Index most =
        features == Features::patches ? 64 : std::min(8192 / projection.shape(1), most_centres);
    DataSummary summary{features, projection, weights, find_centres(project(projection, rows), most)};
    if (!weights.defined()) return summary;
    const Index inputs = weights.shape(1);
    summary.box = Tensor<float>::empty({2, inputs});
    float* lowest = summary.box.data();
    float* highest = lowest + inputs;
    for (Index i = 0; i < rows.size(); ++i) {
      const float value = rows.data()[i];
      lowest[i % inputs] = i < inputs ? value : std::min(lowest[i % inputs], value);
      highest[i % inputs] = i < inputs ? value : std::max(highest[i % inputs], value);
    }
    return summary;
  }

  Separation measure(const float* row) const {
    const double distance =
        std::sqrt(nearest_centre(centres, project(projection, row).data()).squared_distance);
    if (!box.defined()) return {distance};
    const Index inputs = weights.shape(1);
    const float* lowest = box.data();
    const float* highest = lowest + inputs;
    double weighted = 0;
    double plain = 0;
    for (Index i = 0; i < inputs; ++i) {
      if (row[i] >= lowest[i] && row[i] <= highest[i]) continue;
      const double excess = within_reach(std::max(lowest[i] - row[i], row[i] - highest[i]));
      weighted += std::pow(excess * weights.data()[i], 2);
      plain += std::pow(excess * weights.data()[inputs + i], 2);
    }
    return {distance, std::sqrt(weighted), std::sqrt(plain)};
  }

  /// For a batch of features whose prediction has the shape `outputs`. There is one for each of its pixels
  /// if they lie over the inputs', and otherwise one for each row.
  Scratch<Separation> measure(const Tensor<float>& batch, const Shape& outputs) const {
    if (features == Features::patches) return measure_pixels(batch, outputs);
    if (batch.rank() != 2 || batch.shape(0) != outputs[0] || batch.shape(1) != projection.shape(0))
      fail<ShapeError>("novelty: the features have shape ", batch.shape(), " and not ",
                       Shape{outputs[0], projection.shape(0)});
    Scratch<Separation> all(batch.shape(0));
    for (Index row = 0; row < batch.shape(0); ++row)
      all[row] = measure(batch.data() + (row * batch.shape(1)));
    return all;
  }

 private:
  Scratch<Separation> measure_pixels(const Tensor<float>& batch, const Shape& outputs) const {
    // Means of logarithms let a few sharp edges count for little, and noise everywhere for much.
    const Planes planes(batch.shape());
    Scratch<double> logarithms(planes.pixels);
    parallel_for(planes.pixels, 4096, [&](Index begin, Index end) {
      Scratch<float> patch(planes.patch_size());
      for (Index pixel = begin; pixel < end; ++pixel) {
        planes.read_patch(batch.data(), pixel, patch.data());
        logarithms[pixel] = std::log(measure(patch.data()).distance + least_distance);
      }
    });
    Scratch<Separation> all;
    if (outputs.rank() == batch.rank() && planes.lie_under(Planes(outputs))) {
      planes.smooth(logarithms);
      for (double& value : logarithms) value = std::exp(value);
      const Planes larger(outputs);
      all.resize(larger.pixels);
      for (Index pixel = 0; pixel < larger.pixels; ++pixel)
        all[pixel].distance = logarithms[planes.pixel_under(larger, pixel)];
    } else {
      all.resize(batch.shape(0));
      const Index each = axes_of(batch.shape(), 1, batch.rank() - 1).size();
      for (Index pixel = 0; pixel < planes.pixels; ++pixel)
        all[pixel / each].distance += logarithms[pixel] / static_cast<double>(each);
      for (Separation& row : all) row.distance = std::exp(row.distance);
    }
    return all;
  }
};

/// A summary, and how far from it held-out rows were.
struct Novelty {
  DataSummary summary{};
  /// Their remoteness: evenly spaced quantiles, in order.
  std::vector<double> held_out{};
  /// The distance beyond which sigma grows.
  double onset = 0;

  bool is_on() const { return !held_out.empty(); }

  double share_nearer(const Separation& separation) const {
    const auto nearer =
        std::lower_bound(held_out.begin(), held_out.end(), separation.remoteness()) - held_out.begin();
    return static_cast<double>(nearer) / static_cast<double>(held_out.size());
  }
};

}  // namespace posta::detail

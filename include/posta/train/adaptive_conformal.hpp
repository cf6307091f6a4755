#pragma once

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <vector>

#include "posta/train/model_file.hpp"
#include "posta/uncertainty/recalibration.hpp"

namespace posta {

struct AdaptiveConformalOptions {
  double level = 0.95;
  /// How far one miss moves the working level. Larger follows a change sooner, and wanders more.
  double rate = 0.01;
  /// How many of each output's latest errors are kept.
  Index window = 500;
};

namespace detail {

/// What `AdaptiveConformal` knows of one output.
struct AdaptiveState {
  /// It rises after a miss and falls after a hit, and may pass 0 or 1.
  double working_level = 0;
  /// The oldest first.
  std::vector<double> scores{};
};

template <>
struct Fields<AdaptiveConformalOptions> {
  static void each(auto& self, const auto& visit) {
    visit("level", self.level);
    visit("rate", self.rate);
    visit("window", self.window);
  }
};

template <>
struct Fields<AdaptiveState> {
  static void each(auto& self, const auto& visit) {
    visit("working_level", self.working_level);
    visit("scores", self.scores);
  }
};

}  // namespace detail

/// Intervals that a running program corrects as truths arrive (Gibbs and Candès, 2021). Over a long run they
/// hold the stated share of each output's targets, however the data drifts.
class AdaptiveConformal {
 public:
  explicit AdaptiveConformal(const AdaptiveConformalOptions& options = {}) : options_(options) {
    detail::require_level(name, options.level);
    if (std::isnan(options.rate) || options.rate <= 0 || options.rate >= 1)
      detail::fail(name, ": the rate must lie between 0 and 1, not ", options.rate);
    detail::require_within(name, "window", static_cast<double>(options.window), 1, 1e7);
  }

  /// Before any update, the prediction's own interval.
  Interval interval(const Prediction& prediction) const {
    if (outputs_.empty()) return prediction.interval(options_.level);
    require_same_outputs(prediction);
    std::vector<double> bounds;
    bounds.reserve(outputs_.size());
    for (const detail::AdaptiveState& output : outputs_) bounds.push_back(bound_of(output));
    return detail::interval_within(prediction, bounds);
  }

  /// Learns from the truths of a prediction, row by row, as if each had arrived before the next was
  /// predicted. NaN is a truth that is not known.
  void update(const Prediction& prediction, const Values& truth) { learn(prediction, truth, nullptr); }

  /// For truths that arrive late or in batches: `issued` is the interval that was given for them.
  void update(const Prediction& prediction, const Values& truth, const Interval& issued) {
    for (const Tensor<double>* end : {&issued.lower, &issued.upper})
      detail::require_same_shape(name, "the interval", end->shape(), "truth", truth.tensor().shape());
    learn(prediction, truth, &issued);
  }

  /// If it fails, a file already there is untouched.
  void save(const std::filesystem::path& path) const {
    SafeTensors file;
    detail::write_setting(file.metadata, key, options_);
    detail::write_setting(file.metadata, detail::key_of(key, "outputs"), outputs_);
    file.save(path);
  }

  static AdaptiveConformal load(const std::filesystem::path& path) {
    const SafeTensors file = SafeTensors::load(path);
    return detail::reading(file, [&] {
      if (!file.metadata.contains(detail::key_of(key, "level")))
        detail::fail("AdaptiveConformal did not save this file");
      AdaptiveConformal loaded(detail::read_setting<AdaptiveConformalOptions>(file.metadata, key));
      loaded.outputs_ = detail::read_setting<std::vector<detail::AdaptiveState>>(
          file.metadata, detail::key_of(key, "outputs"));
      for (const auto& [level, scores] : loaded.outputs_) {
        if (!std::isfinite(std::accumulate(scores.begin(), scores.end(), level)))
          detail::fail("its scores are damaged");
      }
      return loaded;
    });
  }

 private:
  static constexpr const char* name = "AdaptiveConformal";
  static constexpr const char* key = "posta.adaptive_conformal";

  void require_same_outputs(const Prediction& prediction) const {
    if (detail::channels_of(prediction.mean.shape()) != std::ssize(outputs_))
      detail::fail<ShapeError>(name, ": the prediction ", prediction.mean.shape(), " does not have the ",
                               detail::counted(outputs_.size(), "output"), " of the earlier ones");
  }

  void learn(const Prediction& prediction, const Values& truth, const Interval* issued) {
    const Tensor<double> known = detail::presence_of(truth.tensor());
    std::vector<std::pair<Index, double>> scores;
    detail::Marginals(name, prediction)
        .for_each_target(truth, known, [&](const detail::Marginal& marginal, Index i, double value) {
          scores.emplace_back(i, detail::conformal_score(marginal, value));
        });
    if (outputs_.empty()) outputs_.assign(detail::channels_of(prediction.mean.shape()), {options_.level});
    require_same_outputs(prediction);
    for (const auto& [i, score] : scores) {
      detail::AdaptiveState& output = outputs_[i % outputs_.size()];
      const double value = truth.tensor().data()[i];
      const bool missed = issued != nullptr
                              ? value < issued->lower.data()[i] || value > issued->upper.data()[i]
                              : score > bound_of(output);
      output.working_level += options_.rate * (options_.level - (missed ? 0 : 1));
      // At a point mass even the narrowest interval can hold too often, which must not be saved up against a
      // change.
      output.working_level = std::max(output.working_level, 0.0);
      if (std::ssize(output.scores) >= options_.window) output.scores.erase(output.scores.begin());
      output.scores.push_back(score);
    }
  }

  /// Where the method asks for an infinite interval, this one doubles with every two misses, which keeps the
  /// guarantee and is of more use.
  double bound_of(const detail::AdaptiveState& output) const {
    std::vector<double> scores = output.scores;
    const auto count = static_cast<double>(scores.size());
    const double rank = std::ceil((count + 1) * output.working_level);
    if (rank < 1) return 0;
    if (rank <= count) {
      const auto place = scores.begin() + static_cast<Index>(rank) - 1;
      std::nth_element(scores.begin(), place, scores.end());
      return *place;
    }
    double widest = detail::central_half_width(options_.level);
    for (const double score : scores) widest = std::max(widest, score);
    const double beyond = std::max(output.working_level - std::max(count / (count + 1), options_.level), 0.0);
    return widest * std::exp2(std::min(beyond / (2 * options_.rate), 100.0));
  }

  AdaptiveConformalOptions options_;
  std::vector<detail::AdaptiveState> outputs_;
};

}  // namespace posta

#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "posta/uncertainty/prediction.hpp"

// Intervals corrected by held-out data, for any model and outputs of any shape.
namespace posta {
namespace detail {

inline void merge_sorted(std::vector<double>& sorted, std::vector<double> more) {
  std::sort(more.begin(), more.end());
  std::vector<double> both(sorted.size() + more.size());
  std::merge(sorted.begin(), sorted.end(), more.begin(), more.end(), both.begin());
  sorted = std::move(both);
}

/// The least whole number that is not below `value`. Without the allowance, 20 * 0.95 could round up to 20.
inline Index whole_above(double value) { return static_cast<Index>(std::ceil(value * (1 - 1e-12))); }

inline Index fewest_scores_for(double level) { return whole_above(level / (1 - level)); }

/// The k-th smallest of n scores, for k = ceil((n + 1) level).
inline double conformal_bound(std::span<const double> sorted, double level) {
  require_level("conformal", level);
  const Index rank = whole_above(static_cast<double>(sorted.size() + 1) * level);
  if (rank > std::ssize(sorted))
    fail<DataError>("conformal: a ", 100 * level, "% interval needs at least ", fewest_scores_for(level),
                    " calibration points, and there are ", sorted.size());
  return sorted[rank - 1];
}

/// How far out the narrowest central interval that holds a target reaches, as a normal score.
inline double conformal_score(const Marginal& marginal, double target) {
  return std::abs(marginal.standing_of(target).nearest());
}

/// Held-out targets' scores in order: of each output apart, and of all together.
class SortedScores {
 public:
  /// One list for each output.
  void add(const std::vector<std::vector<double>>& more) {
    if (all_.empty() && more.size() > 1) by_output_.resize(more.size());
    if (by_output_.size() != more.size()) by_output_.clear();
    std::vector<double> together;
    for (const auto& scores : more) together.insert(together.end(), scores.begin(), scores.end());
    merge_sorted(all_, std::move(together));
    for (std::size_t output = 0; output < by_output_.size(); ++output)
      merge_sorted(by_output_[output], more[output]);
  }

  /// `measure(scores)` for each of a prediction's outputs if each has `fewest`, and otherwise once, for all.
  std::vector<double> map(const Prediction& prediction, Index fewest,
                          FunctionRef<double(const std::vector<double>&)> measure) const {
    bool apart = std::ssize(by_output_) == channels_of(prediction.mean.shape());
    for (const auto& scores : by_output_) apart = apart && std::ssize(scores) >= fewest;
    if (!apart) return {measure(all_)};
    std::vector<double> measures;
    measures.reserve(by_output_.size());
    for (const auto& scores : by_output_) measures.push_back(measure(scores));
    return measures;
  }

 private:
  std::vector<double> all_;
  std::vector<std::vector<double>> by_output_;
};

/// For each output, `score(marginal, target)` of each target that the mask keeps.
inline std::vector<std::vector<double>> scores_by_output(const char* operation, const Prediction& prediction,
                                                         const Values& target, const Values& mask,
                                                         FunctionRef<double(const Marginal&, double)> score) {
  std::vector<std::vector<double>> scores(channels_of(prediction.mean.shape()));
  Marginals(operation, prediction)
      .for_each_target(target, mask, [&](const Marginal& marginal, Index i, double value) {
        scores[i % scores.size()].push_back(score(marginal, value));
      });
  return scores;
}

inline std::vector<std::vector<double>> conformal_scores(const Prediction& prediction, const Values& target,
                                                         const Values& mask) {
  return scores_by_output("conformal", prediction, target, mask, [](const Marginal& marginal, double value) {
    return conformal_score(marginal, value);
  });
}

}  // namespace detail

/// Split-conformal intervals. If the held-out targets and a new one are exchangeable, and the model was
/// neither trained nor chosen on them, the interval holds the new one with at least the stated probability.
/// That is so for each output apart, if each has enough points for the level.
class Conformal {
 public:
  Conformal() = default;
  Conformal(const Prediction& held_out, const Values& target, const Values& mask = {}) {
    add(held_out, target, mask);
  }

  void add(const Prediction& held_out, const Values& target, const Values& mask = {}) {
    scores_.add(detail::conformal_scores(held_out, target, mask));
  }

  Interval interval(const Prediction& prediction, double level = 0.95) const {
    detail::require_level("conformal", level);
    const auto bound = [&](const std::vector<double>& scores) {
      return detail::conformal_bound(scores, level);
    };
    return detail::interval_within(prediction,
                                   scores_.map(prediction, detail::fewest_scores_for(level), bound));
  }

 private:
  detail::SortedScores scores_;
};

/// Isotonic recalibration (Kuleshov et al., 2018): each level is replaced by the one below which that share
/// of the held-out targets fell. It corrects bias, skew and tails as well as width, for each output apart if
/// each has 50 points.
class Isotonic {
 public:
  Isotonic() = default;
  Isotonic(const Prediction& held_out, const Values& target, const Values& mask = {}) {
    add(held_out, target, mask);
  }

  void add(const Prediction& held_out, const Values& target, const Values& mask = {}) {
    scores_.add(detail::scores_by_output("isotonic", held_out, target, mask,
                                         [&](const detail::Marginal& marginal, double value) {
                                           return marginal.standing_of(value).drawn(draws_);
                                         }));
  }

  /// The value below which a target lies with probability `level`.
  Tensor<double> quantile(const Prediction& prediction, double level) const {
    detail::require_level("isotonic", level);
    return detail::values_at(prediction, scores_.map(prediction, 50, [&](const std::vector<double>& scores) {
      return score_at(scores, level);
    }));
  }

  Interval interval(const Prediction& prediction, double level = 0.95) const {
    detail::require_level("isotonic", level);
    return {quantile(prediction, (1 - level) / 2), quantile(prediction, (1 + level) / 2)};
  }

  /// The corrected distribution, as 199 quantiles for each element, with its own mean and sigma.
  Prediction recalibrated(Prediction prediction) const {
    const Prediction before = prediction;
    prediction.quantiles = Tensor<double>::empty(before.mean.shape() + Shape{detail::quantile_count});
    for (Index k = 0; k < detail::quantile_count; ++k) {
      const Tensor<double> values = quantile(before, detail::quantile_level(k));
      for (Index i = 0; i < values.size(); ++i)
        prediction.quantiles.data()[(i * detail::quantile_count) + k] = values.data()[i];
    }
    take_moments_from_quantiles(prediction, before);
    return prediction;
  }

 private:
  /// The shares of sorted points already rise, so the isotonic fit passes through them. Beyond the first and
  /// last it has a Gaussian's tails.
  static double score_at(const std::vector<double>& scores, double level) {
    if (scores.empty()) detail::fail<DataError>("isotonic: there are no calibration points");
    const auto count = static_cast<double>(scores.size());
    const double rank = std::clamp(level * (count + 1), 1.0, count);
    const auto below = static_cast<std::size_t>(rank) - 1;
    const double between =
        std::lerp(scores[below], scores[std::min(below + 1, scores.size() - 1)], rank - std::floor(rank));
    return between + (detail::normal_quantile(level) -
                      detail::normal_quantile(std::clamp(level, 1 / (count + 1), count / (count + 1))));
  }

  /// Any bounds stay where they were `before`.
  static void take_moments_from_quantiles(Prediction& result, const Prediction& before) {
    const detail::Marginals old("isotonic", before);
    const Shape& shape = before.mean.shape();
    result.mean = Tensor<double>::empty(shape);
    result.sigma = Tensor<double>::empty(shape);
    result.parameters =
        old.have_bounds() ? Tensor<double>::empty(shape + Shape{detail::Placing::count}) : Tensor<double>();
    if (before.epistemic_sigma.defined()) result.epistemic_sigma = before.epistemic_sigma.clone();
    for (Index i = 0; i < shape.size(); ++i) {
      const auto values =
          result.quantiles.values().subspan(i * detail::quantile_count, detail::quantile_count);
      const double median = values[detail::quantile_count / 2];
      const double old_sigma = before.sigma.data()[i];
      detail::Marginal marginal = old[i];
      detail::Moments moments;
      double sigma = old_sigma;
      // The tails' slope is sigma itself. They hold a hundredth, so this settles at once.
      for (int round = 0; round < 3; ++round) {
        marginal.curve = {detail::normal_quantiles(), values, sigma, sigma};
        moments = marginal.curve.moments(-detail::infinity, detail::infinity, median);
        const detail::Moments clipped = marginal.clipping(median);
        moments.add({0, clipped.sum, clipped.squares});
        sigma = std::max(moments.deviation(), 1e-6 * old_sigma);
      }
      const double mean = median + moments.sum;
      result.mean.data()[i] = mean;
      result.sigma.data()[i] = sigma;
      if (result.epistemic_sigma.defined()) result.epistemic_sigma.data()[i] *= sigma / old_sigma;
      if (!old.have_bounds()) continue;
      detail::Placing{.lower = (marginal.lower - mean) / sigma, .upper = (marginal.upper - mean) / sigma}
          .write(result.parameters.data() + (i * detail::Placing::count));
    }
  }

  detail::SortedScores scores_;
  Random draws_;
};

}  // namespace posta

#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "posta/uncertainty/points.hpp"
#include "posta/uncertainty/prediction.hpp"

// Intervals corrected by held-out data, for any model and outputs of any shape.
namespace posta {
namespace detail {

/// For each target that the mask keeps, the z where a standard normal's CDF equals the prediction's CDF at
/// the target.
inline std::vector<double> normal_scores(const char* operation, const Prediction& prediction,
                                         const Values& target, const Values& mask) {
  std::vector<double> scores;
  for_each_point(operation, prediction.mean, prediction.sigma, target, mask,
                 [&](double residual, double sigma) { scores.push_back(-residual / sigma); });
  if (!prediction.quantiles.defined()) return scores;
  require_quantile_shape(operation, prediction.quantiles, prediction.mean.shape());
  const MaskReader kept(operation, mask.tensor(), prediction.mean.shape());
  for (Index i = 0, point = 0; i < prediction.mean.size(); ++i) {
    if (kept.keeps(i))
      scores[point++] =
          curve_of(prediction.quantiles, i, prediction.sigma.data()[i]).find(target.tensor().data()[i]).z;
  }
  return scores;
}

inline void merge_sorted(std::vector<double>& sorted, std::vector<double> more) {
  std::ranges::sort(more);
  std::vector<double> both(sorted.size() + more.size());
  std::ranges::merge(sorted, more, both.begin());
  sorted = std::move(both);
}

/// The k-th smallest of n scores, for k = ceil((n + 1) level).
inline double conformal_bound(std::span<const double> sorted, double level) {
  require_level("conformal", level);
  // Without the allowance, 20 * 0.95 could round to just above 19.
  const auto whole = [](double value) { return static_cast<Index>(std::ceil(value * (1 - 1e-12))); };
  const Index rank = whole(static_cast<double>(sorted.size() + 1) * level);
  if (rank > std::ssize(sorted))
    fail<DataError>("conformal: a ", 100 * level, "% interval needs at least ", whole(level / (1 - level)),
                    " calibration points, and there are ", sorted.size());
  return sorted[rank - 1];
}

}  // namespace detail

/// Split-conformal intervals. If the held-out targets and a new one are exchangeable, and the model was
/// neither trained nor chosen on them, the interval holds the new one with at least the stated probability.
class Conformal {
 public:
  Conformal() = default;
  Conformal(const Prediction& held_out, const Values& target, const Values& mask = {}) {
    add(held_out, target, mask);
  }

  void add(const Prediction& held_out, const Values& target, const Values& mask = {}) {
    std::vector<double> more = detail::normal_scores("conformal", held_out, target, mask);
    for (double& score : more) score = std::abs(score);
    detail::merge_sorted(scores_, std::move(more));
  }

  Interval interval(const Prediction& prediction, double level = 0.95) const {
    const double bound = detail::conformal_bound(scores_, level);
    return {detail::values_at(prediction, -bound), detail::values_at(prediction, bound)};
  }

 private:
  std::vector<double> scores_;
};

/// Isotonic recalibration (Kuleshov et al., 2018): each level is replaced by the one below which that share
/// of the held-out targets fell. It corrects bias, skew and tails as well as width.
class Isotonic {
 public:
  Isotonic() = default;
  Isotonic(const Prediction& held_out, const Values& target, const Values& mask = {}) {
    add(held_out, target, mask);
  }

  void add(const Prediction& held_out, const Values& target, const Values& mask = {}) {
    detail::merge_sorted(scores_, detail::normal_scores("isotonic", held_out, target, mask));
  }

  /// The value below which a target lies with probability `level`.
  Tensor<double> quantile(const Prediction& prediction, double level) const {
    detail::require_level("isotonic", level);
    return detail::values_at(prediction, score_at(level));
  }

  Interval interval(const Prediction& prediction, double level = 0.95) const {
    detail::require_level("isotonic", level);
    return {quantile(prediction, (1 - level) / 2), quantile(prediction, (1 + level) / 2)};
  }

  /// The same mean and sigma with the corrected quantiles, for `evaluate` and the plots: 199 for each
  /// element.
  Prediction recalibrated(Prediction prediction) const {
    const auto all = Tensor<double>::empty(prediction.mean.shape() + Shape{detail::quantile_count});
    for (Index k = 0; k < detail::quantile_count; ++k) {
      const Tensor<double> values = quantile(prediction, detail::quantile_level(k));
      for (Index i = 0; i < values.size(); ++i)
        all.data()[(i * detail::quantile_count) + k] = values.data()[i];
    }
    prediction.quantiles = all;
    return prediction;
  }

 private:
  /// The shares of sorted points already rise, so the isotonic fit passes through them. Beyond the first and
  /// last it has a Gaussian's tails.
  double score_at(double level) const {
    if (scores_.empty()) detail::fail<DataError>("isotonic: there are no calibration points");
    const auto count = static_cast<double>(scores_.size());
    const double rank = std::clamp(level * (count + 1), 1.0, count);
    const auto below = static_cast<std::size_t>(rank) - 1;
    const double between =
        std::lerp(scores_[below], scores_[std::min(below + 1, scores_.size() - 1)], rank - std::floor(rank));
    return between + (detail::normal_quantile(level) -
                      detail::normal_quantile(std::clamp(level, 1 / (count + 1), count / (count + 1))));
  }

  std::vector<double> scores_;
};

}  // namespace posta

#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "posta/tensor/row_labels.hpp"
#include "posta/uncertainty/recalibration.hpp"

// Conformal intervals with a stronger guarantee than `Conformal`'s, under the same conditions.
namespace posta {

/// Intervals that hold within each group of rows, such as each hospital, and not only on average over them.
/// Each group and output is calibrated by its own held-out targets.
class GroupConformal {
 public:
  GroupConformal() = default;
  GroupConformal(const Prediction& held_out, const Values& target, const RowLabels& groups,
                 const Values& mask = {}) {
    add(held_out, target, groups, mask);
  }

  void add(const Prediction& held_out, const Values& target, const RowLabels& groups,
           const Values& mask = {}) {
    const Index each = values_in_row(held_out, groups);
    const Index outputs = detail::channels_of(held_out.mean.shape());
    Scores more;
    detail::Marginals("conformal", held_out)
        .for_each_target(target, mask, [&](const detail::Marginal& marginal, Index i, double value) {
          more[{detail::LabelReader::name(groups, i / each), i % outputs}].push_back(
              detail::conformal_score(marginal, value));
        });
    for (auto& [key, scores] : more) detail::merge_sorted(scores_[key], std::move(scores));
  }

  /// Throws, naming the group, if one has too few held-out targets for the level.
  Interval interval(const Prediction& prediction, const RowLabels& groups, double level = 0.95) const {
    detail::require_level("conformal", level);
    const Index each = values_in_row(prediction, groups);
    const Index outputs = detail::channels_of(prediction.mean.shape());
    std::vector<double> bounds(prediction.mean.size());
    for (Index i = 0; i < std::ssize(bounds); ++i)
      bounds[i] = i % each < outputs
                      ? bound_of(detail::LabelReader::name(groups, i / each), i % outputs, level)
                      : bounds[i - outputs];
    return detail::interval_within(prediction, bounds);
  }

 private:
  using Scores = std::map<std::pair<std::string, Index>, std::vector<double>>;

  static Index values_in_row(const Prediction& prediction, const RowLabels& groups) {
    const Shape& shape = prediction.mean.shape();
    detail::require_label_for_each_row("conformal", "groups", groups, shape.rank() > 0 ? shape[0] : 1);
    return detail::axes_of(shape, 1).size();
  }

  double bound_of(const std::string& group, Index output, double level) const {
    const auto found = scores_.find({group, output});
    try {
      return detail::conformal_bound(found == scores_.end() ? std::span<const double>() : found->second,
                                     level);
    } catch (const DataError& error) {
      detail::fail<DataError>(error.what(), " in the group '", detail::printable(group), '\'');
    }
  }

  Scores scores_;
};

/// Intervals that hold all of a row's targets at once, with at least the stated probability.
class JointConformal {
 public:
  JointConformal() = default;
  JointConformal(const Prediction& held_out, const Values& target, const Values& mask = {}) {
    add(held_out, target, mask);
  }

  void add(const Prediction& held_out, const Values& target, const Values& mask = {}) {
    const Index each = detail::axes_of(held_out.mean.shape(), 1).size();
    std::vector<double> worst;
    Index row = -1;
    detail::Marginals("conformal", held_out)
        .for_each_target(target, mask, [&](const detail::Marginal& marginal, Index i, double value) {
          if (std::exchange(row, i / each) != i / each) worst.push_back(0);
          worst.back() = std::max(worst.back(), detail::conformal_score(marginal, value));
        });
    detail::merge_sorted(scores_, std::move(worst));
  }

  Interval interval(const Prediction& prediction, double level = 0.95) const {
    return detail::interval_within(prediction, std::array{detail::conformal_bound(scores_, level)});
  }

 private:
  std::vector<double> scores_;
};

}  // namespace posta

#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "posta/data/dependence.hpp"
#include "posta/tabular/feature.hpp"
#include "posta/train/data_sample.hpp"
#include "posta/uncertainty/prediction.hpp"

// Which columns a model's predictions depend on, and how.
namespace posta {

/// What a column, or a part of a column of dates, does to the predictions of one target.
struct ColumnEffect {
  std::string target{};
  std::string column{};
  /// Such as "weekday". Empty for the column itself.
  std::string part{};
  /// The deviation of the predicted mean as only this varies, in the target's units.
  double importance = 0;

  /// The partial dependence: averages over the rows when all are given each of these values. Categories are
  /// numbered from 0, dates are days since 1970, and the time of the year or day runs from 0 to 1.
  std::vector<double> values{};
  /// A name for each value, unless they are plain numbers.
  std::vector<std::string> labels{};
  bool is_categorical = false;
  std::vector<double> mean{};
  /// Of the interval at the model's level.
  std::vector<double> lower{};
  std::vector<double> upper{};

  std::string title() const { return part.empty() ? column : column + ", " + part; }
};

namespace detail {

class EffectFinder {
 public:
  /// Predicts [rows, features] of cells.
  using Predict = FunctionRef<Prediction(const Tensor<double>&)>;

  EffectFinder(const std::vector<Feature>& features, const Tensor<double>& cells, Predict predict)
      : features_(features), cells_(cells), predict_(predict), rows_(Random().permutation(cells.shape(0))) {
    rows_.resize(std::min<std::size_t>(rows_.size(), 20'000));
    for (Index i = 0; i < std::ssize(features); ++i) {
      const auto same = std::ranges::find_if(groups_, [&](const std::vector<Index>& group) {
        return features[group.front()].name == features[i].name &&
               features[group.front()].part == features[i].part;
      });
      (same == groups_.end() ? groups_.emplace_back() : *same).push_back(i);
    }
  }

  /// Target by target, the most important first. Only so many get a partial dependence.
  std::vector<ColumnEffect> find(const std::vector<std::string>& targets, double level) const {
    constexpr Index most_curves = 30;
    const std::span<const Index> rows = first_rows(512);
    const Tensor<double> usual = predict_(cells_of(rows, {}, rows)).mean;
    std::vector<std::vector<double>> importances(targets.size());
    for (const std::vector<Index>& group : groups_) {
      std::vector<Index> donors(rows.begin(), rows.end());
      std::ranges::rotate(donors, donors.begin() + 1);
      const Tensor<double> changed = predict_(cells_of(rows, group, donors)).mean;
      for (Index target = 0; target < std::ssize(targets); ++target) {
        double squares = 0;
        for (Index i = 0; i < std::ssize(rows); ++i)
          squares += std::pow(changed(i, target) - usual(i, target), 2);
        importances[target].push_back(std::sqrt(squares / static_cast<double>(2 * rows.size())));
      }
    }
    std::vector<ColumnEffect> all;
    for (Index target = 0; target < std::ssize(targets); ++target) {
      const std::vector<Index> order = order_of(importances[target]);
      for (Index rank = 0; const Index group : order | std::views::reverse) {
        const Feature& feature = features_[groups_[group].front()];
        ColumnEffect effect{targets[target], feature.name, words_for(feature.part),
                            importances[target][group]};
        if (rank++ < most_curves) trace(effect, groups_[group], target, level);
        all.push_back(std::move(effect));
      }
    }
    return all;
  }

 private:
  static constexpr Index most_points = 16;

  static std::string words_for(DatePart part) {
    std::string words = part == DatePart::whole ? "" : to_text(part);
    std::ranges::replace(words, '_', ' ');
    return words;
  }

  static std::string label_of(const Feature& feature, double value) {
    if (feature.has_categories()) {
      const std::string& category = feature.categories[static_cast<std::size_t>(value)];
      if (category.empty()) return "(missing)";
      if (feature.part == DatePart::weekday) return category.substr(category.find(' ') + 1);
      const auto as_written = std::ranges::find_if(
          feature.spellings, [&](const std::string& one) { return folded(one) == category; });
      return as_written == feature.spellings.end() ? category : *as_written;
    }
    if (feature.part == DatePart::time_of_year)
      return calendar_name(value * days_in_year, DatePart::day_of_year);
    std::string time = time_of_day_text(value);
    if (feature.part == DatePart::time_of_day || are_times_of_day(feature.lowest, feature.highest))
      return time;
    return feature.highest - feature.lowest < most_points ? date_text(value) + ' ' + time : date_text(value);
  }

  std::span<const Index> first_rows(std::size_t most) const {
    return std::span(rows_).first(std::min(most, rows_.size()));
  }

  /// With the features of `group` from each row's donor.
  Tensor<double> cells_of(std::span<const Index> rows, const std::vector<Index>& group,
                          std::span<const Index> donors) const {
    Tensor<double> cells = gather_from(cells_, 0, Tensor<Index>({std::ssize(rows)}, rows));
    for (Index i = 0; i < std::ssize(rows); ++i) {
      for (const Index feature : group) cells(i, feature) = cells_(donors[i], feature);
    }
    return cells;
  }

  /// For each value to show, a row that has it. Of many categories, those that tell most.
  std::map<double, Index> donors_for(Index position, Index target) const {
    const Feature& feature = features_[position];
    std::map<double, Index> all;
    std::vector<double> values;
    for (const Index row : rows_) {
      if (std::isnan(cells_(row, position))) continue;
      all.emplace(values.emplace_back(cells_(row, position)), row);
    }
    if (std::ssize(all) <= most_points) return all;
    std::map<double, Index> shown;
    if (!feature.has_categories()) {
      for (Index k = 0; k < most_points; ++k)
        shown.insert(*all.lower_bound(
            quantile_of(values, std::lerp(0.01, 0.99, static_cast<double>(k) / (most_points - 1)))));
      return shown;
    }
    std::vector<double> shares(feature.categories.size());
    for (const double value : values) {
      const auto category = static_cast<Index>(value);
      shares[category] +=
          1e-9 + (feature.has_effects
                      ? std::pow(feature.effects[(category * feature.effect_width()) + 1 + target], 2)
                      : 1);
    }
    const std::vector<Index> order = order_of(shares);
    for (const Index category : order | std::views::reverse | std::views::take(most_points))
      shown.insert(*all.find(static_cast<double>(category)));
    return shown;
  }

  void trace(ColumnEffect& effect, const std::vector<Index>& group, Index target, double level) const {
    // A code that is both a number and a category is shown as the latter.
    const Index shown =
        features_[group.back()].kind == Feature::Kind::category ? group.back() : group.front();
    const Feature& feature = features_[shown];
    effect.is_categorical = feature.has_categories();
    const std::span<const Index> rows = first_rows(128);
    const auto average = [&](const Tensor<double>& values) {
      double sum = 0;
      for (Index i = 0; i < std::ssize(rows); ++i) sum += values(i, target);
      return sum / static_cast<double>(rows.size());
    };
    for (const auto& [value, donor] : donors_for(shown, target)) {
      effect.values.push_back(effect.is_categorical ? static_cast<double>(effect.values.size()) : value);
      if (feature.kind != Feature::Kind::number) effect.labels.push_back(label_of(feature, value));
      const Prediction prediction = predict_(cells_of(rows, group, std::vector(rows.size(), donor)));
      const auto [lower, upper] = prediction.interval(level);
      effect.mean.push_back(average(prediction.mean));
      effect.lower.push_back(average(lower));
      effect.upper.push_back(average(upper));
    }
  }

  const std::vector<Feature>& features_;
  const Tensor<double>& cells_;
  Predict predict_;
  /// A random sample.
  std::vector<Index> rows_;
  /// The features of each column or part.
  std::vector<std::vector<Index>> groups_;
};

}  // namespace detail
}  // namespace posta

#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "posta/data/scaler.hpp"
#include "posta/tabular/feature.hpp"
#include "posta/train/data_sample.hpp"
#include "posta/uncertainty/quantiles.hpp"

// What each of very many categories adds to a target. A network would learn a rare category's noise as fast
// as its effect, so it is given an estimate that is shrunk as a random effect is.
namespace posta::detail {

/// The residuals at each level of a column.
class LevelSums {
 public:
  explicit LevelSums(Index levels) : sums_(levels), counts_(levels) {}

  void add(Index level, double residual, double times) {
    sums_[level] += times * residual;
    counts_[level] += times;
    squares_ += times * residual * residual;
  }

  /// The variance within levels over that between them, by the method of moments.
  double rows_worth_of_prior() const {
    double rows = 0;
    double levels = 0;
    double explained = 0;
    for (std::size_t level = 0; level < sums_.size(); ++level) {
      if (counts_[level] == 0) continue;
      rows += counts_[level];
      levels += 1;
      explained += sums_[level] * sums_[level] / counts_[level];
    }
    if (rows - levels < 1) return infinity;
    const double within = (squares_ - explained) / (rows - levels);
    const double between = (explained - (levels * within)) / rows;
    return between > 0 ? std::max(within / between, 0.01) : infinity;
  }

  double effect(Index level, double prior) const { return sums_[level] / (counts_[level] + prior); }
  /// From 0 for a level that no row has, towards 1.
  double familiarity(Index level) const { return counts_[level] / (counts_[level] + 3); }

 private:
  std::vector<double> sums_;
  std::vector<double> counts_;
  double squares_ = 0;
};

/// A target as a sum of one effect for each column, by backfitting. Each column's effects are so found
/// without the scatter that the other columns cause.
class AdditiveModel {
 public:
  /// `targets` and `weights` are those of `rows`, and none is NaN.
  AdditiveModel(const std::vector<Feature>& features, const Tensor<double>& cells,
                const std::vector<Index>& rows, std::vector<double> targets, std::vector<double> weights)
      : residuals_(std::move(targets)), weights_(std::move(weights)) {
    ScalerFitter moments;
    const Tensor<double> column({std::ssize(rows), 1}, residuals_);
    moments.add(column);
    std::ranges::copy(moments.scaler().standardize<double>(column).values(), residuals_.begin());
    for (Index i = 0; i < std::ssize(features); ++i) terms_.push_back(term_for(features, i, cells, rows));
    for (int round = 0; round < 4; ++round) {
      for (const bool is_late : {false, true}) {
        for (std::size_t i = 0; i < features.size(); ++i) {
          if (features[i].has_effects == is_late) refit(terms_[i]);
        }
      }
    }
  }

  /// Adds what the other columns leave unexplained, in the target's deviations, of the rows at these
  /// positions among those given. A gap is the last level.
  void add_rows(LevelSums& sums, Index feature, Index begin, Index end, double times) const {
    const auto& [levels, effects] = terms_[feature];
    for (Index i = begin; i < end; ++i)
      sums.add(levels[i], residuals_[i] + effects[levels[i]], times * weights_[i]);
  }

  LevelSums sums(Index feature) const {
    LevelSums all(std::ssize(terms_[feature].effects));
    add_rows(all, feature, 0, std::ssize(residuals_), 1);
    return all;
  }

 private:
  struct Term {
    std::vector<std::int32_t> levels;
    std::vector<double> effects;
  };

  /// Whether a column is the same in all of each category's rows, as a shop's area is.
  static bool describes(const Tensor<double>& cells, Index column, Index of_categories, std::size_t count) {
    std::vector<double> seen(count, no_value);
    for (Index row = 0; row < cells.shape(0); ++row) {
      const double category = cells(row, of_categories);
      const double value = cells(row, column);
      if (std::isnan(category) || std::isnan(value)) continue;
      const double earlier = std::exchange(seen[static_cast<std::size_t>(category)], value);
      if (!std::isnan(earlier) && earlier != value) return false;
    }
    return true;
  }

  /// Numbers fall into bins of equal size. A network trains on one fold's effects and predicts with the whole
  /// table's, so all folds must divide a target alike: they share their bins, and a number that only
  /// describes the categories leaves its effect to them.
  static Term term_for(const std::vector<Feature>& features, Index column, const Tensor<double>& cells,
                       const std::vector<Index>& rows) {
    const Feature& feature = features[column];
    bool is_binned = !feature.has_categories();
    for (Index i = 0; is_binned && i < std::ssize(features); ++i) {
      if (features[i].has_effects && features[i].kind == Feature::Kind::category)
        is_binned = !describes(cells, column, i, features[i].categories.size());
    }
    std::vector<double> sample;
    for (const Index row : spread_over(cells.shape(0), is_binned ? 4096 : 0)) {
      if (!std::isnan(cells(row, column))) sample.push_back(cells(row, column));
    }
    std::ranges::sort(sample);
    std::vector<double> edges(static_cast<std::size_t>(std::sqrt(sample.size()) / 2));
    for (std::size_t k = 0; k < edges.size(); ++k)
      edges[k] = sample[(k + 1) * sample.size() / (edges.size() + 1)];

    const Index gap = feature.has_categories() ? std::ssize(feature.categories) : std::ssize(edges) + 1;
    Term term{std::vector<std::int32_t>(rows.size()), std::vector<double>(gap + 1)};
    std::ranges::transform(rows, term.levels.begin(), [&](Index row) {
      const double value = cells(row, column);
      if (std::isnan(value)) return static_cast<std::int32_t>(gap);
      if (feature.has_categories()) return static_cast<std::int32_t>(value);
      return static_cast<std::int32_t>(std::ranges::lower_bound(edges, value) - edges.begin());
    });
    return term;
  }

  void refit(Term& term) {
    LevelSums all(std::ssize(term.effects));
    for (std::size_t i = 0; i < residuals_.size(); ++i) {
      residuals_[i] += term.effects[term.levels[i]];
      all.add(term.levels[i], residuals_[i], weights_[i]);
    }
    const double prior = all.rows_worth_of_prior();
    for (Index level = 0; double& effect : term.effects) effect = all.effect(level++, prior);
    for (std::size_t i = 0; i < residuals_.size(); ++i) residuals_[i] -= term.effects[term.levels[i]];
  }

  std::vector<double> residuals_;
  std::vector<double> weights_;
  std::vector<Term> terms_;
};

/// Learns the effects from some rows, which come in parts that do not depend on each other.
class EffectLearner {
 public:
  EffectLearner(std::vector<Feature>& features, const Tensor<double>& cells,
                const std::vector<double>& weights, const std::vector<std::vector<Index>>& parts)
      : features_(features), cells_(cells), weights_(weights), parts_(parts) {}

  /// Sets each feature's `effects`. Returns them for each row, [rows, features that have them, 1 + targets],
  /// as its own part does not know them: a network must not find a row's own target among its inputs.
  Tensor<float> learn(const Tensor<double>& targets) {
    std::vector<Index> learnt;
    for (Index i = 0; i < std::ssize(features_); ++i) {
      if (features_[i].has_effects) learnt.push_back(i);
    }
    const Index codes = 1 + targets.shape(1);
    of_rows_ = Tensor<float>::zeros({cells_.shape(0), std::ssize(learnt), codes});
    for (const Index i : learnt) std::ranges::fill(features_[i].effects, 0);
    for (Index target = 0; target < targets.shape(1); ++target) {
      rows_.clear();
      ends_.clear();
      std::vector<double> known;
      std::vector<double> weights;
      for (const std::vector<Index>& part : parts_) {
        for (const Index row : part) {
          if (std::isnan(targets(row, target))) continue;
          rows_.push_back(row);
          known.push_back(targets(row, target));
          weights.push_back(weights_.empty() ? 1 : weights_[row]);
        }
        ends_.push_back(std::ssize(rows_));
      }
      if (rows_.empty()) continue;
      const AdditiveModel model(features_, cells_, rows_, std::move(known), std::move(weights));
      for (Index place = 0; place < std::ssize(learnt); ++place) encode(model, learnt[place], place, target);
    }
    return of_rows_;
  }

 private:
  void encode(const AdditiveModel& model, Index feature, Index place, Index target) {
    const Index codes = of_rows_.shape(2);
    const Index categories = std::ssize(features_[feature].categories);
    LevelSums sums = model.sums(feature);
    const double prior = sums.rows_worth_of_prior();
    const auto write = [&]<class Code>(Index level, Code* code) {
      code[0] = std::max(code[0], static_cast<Code>(sums.familiarity(level)));
      code[1 + target] = static_cast<Code>(sums.effect(level, prior));
    };
    for (Index level = 0; level < categories; ++level)
      write(level, &features_[feature].effects[level * codes]);

    for (std::size_t k = 0; k < parts_.size(); ++k) {
      const Index begin = k == 0 ? 0 : ends_[k - 1];
      model.add_rows(sums, feature, begin, ends_[k], -1);
      for (const Index row : parts_[k]) {
        if (const double level = cells_(row, feature); !std::isnan(level))
          write(static_cast<Index>(level), &of_rows_(row, place, 0));
      }
      model.add_rows(sums, feature, begin, ends_[k], 1);
    }
  }

  std::vector<Feature>& features_;
  const Tensor<double>& cells_;
  /// Empty if the rows count alike.
  const std::vector<double>& weights_;
  const std::vector<std::vector<Index>>& parts_;
  Tensor<float> of_rows_;
  /// Those that have the target in hand, part by part, and where each part ends among them.
  std::vector<Index> rows_;
  std::vector<Index> ends_;
};

}  // namespace posta::detail

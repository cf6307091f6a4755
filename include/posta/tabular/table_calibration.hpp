#pragma once

#include <memory>
#include <vector>

#include "posta/tabular/cross_fit.hpp"

// Calibrates a table's ensemble by the errors that its members made on their own folds.
namespace posta::detail {

/// [rows, targets] of `all`.
inline Tensor<double> rows_of(const Tensor<double>& all, std::span<const Index> rows) {
  return gather_from(all, 0, Tensor<Index>({std::ssize(rows)}, rows));
}

template <class T>
class TableCalibrator {
 public:
  /// `rows` are all that the ensemble trained on.
  TableCalibrator(const CrossFitted<T>& fitted, const std::vector<Index>& rows, bool novelty)
      : fitted_(fitted),
        rows_(rows),
        start_{.outputs = std::vector<OutputCalibration>(fitted.table.targets().shape(1))},
        separations_(fitted.judged.size()) {
    if (!novelty) return;
    summarise(start_, fitted.ensemble, sample(fitted.table, rows), true);
    for (std::size_t k = 0; k < fitted.judged.size(); ++k) {
      // Held-out rows are measured from the rows that their own member saw.
      const auto& [table, fold, prediction] = fitted.judged[k];
      const DataSummary summary = start_.novelty.summary.of(
          feature_rows(fitted.ensemble, Features::inputs, sample(table, fold.train)));
      for_each_chunk(table, fold.held_out, [&](const Tensor<double>& inputs) {
        for (const Separation& one : fitted.ensemble.separations(summary, inputs, inputs.shape()))
          separations_[k].push_back(one);
      });
    }
  }

  /// What the ensemble predicts with. Its variance is not a member's.
  std::shared_ptr<const Calibration> of_ensemble() const {
    const HeldOutPoints points = points_before(fitted_.judged.size());
    Calibration calibration = of_member(points, rows_);
    const TrainingTable& table = fitted_.table;
    // Where rows depend on each other, the members' spread on rows that they saw tells nothing of new ones.
    const HeldOutPoints together = table.has_named_dependence() ? HeldOutPoints() : ensemble_points();
    for (std::size_t target = 0; target < points.size(); ++target) {
      if (points[target].empty())
        fail<DataError>("fit_table: the target '", table.schema().targets[target],
                        "' has no value in the held-out rows");
      VarianceFit& variance = calibration.outputs[target].variance;
      const double share =
          allowance_for_few_rows(points[target].size()) *
          (together.empty()
               ? allowance_for_dependence(points[target])
               : share_left_to_ensemble(variance, errors_of(points[target]), errors_of(together[target]),
                                        std::pow(fitted_.ensemble.target.scaler.scale[target], 2)));
      variance = {share * variance.factor, share * variance.floor};
      leave_allowance_to_tails(calibration.outputs[target], points[target]);
    }
    return std::make_shared<const Calibration>(std::move(calibration));
  }

  /// The first fold that `out_of_fold` gives. With times, the earliest serves only to calibrate the next.
  std::size_t first_scored() const {
    return !fitted_.table.dependence().times.empty() && fitted_.judged.size() > 1 ? 1 : 0;
  }

  /// A fold's held-out rows, calibrated as a member's; with times, only by what came before them.
  std::vector<Prediction> out_of_fold() const {
    std::vector<Prediction> parts;
    std::shared_ptr<const Calibration> calibration;
    for (std::size_t k = first_scored(); k < fitted_.judged.size(); ++k) {
      const Judged& judged = fitted_.judged[k];
      if (first_scored() > 0) {
        calibration = std::make_shared<const Calibration>(of_member(points_before(k), judged.fold.train));
      } else if (k == 0) {
        calibration =
            std::make_shared<const Calibration>(of_member(points_before(fitted_.judged.size()), rows_));
      }
      const Prediction raw =
          map_parts(judged.prediction, [&](auto part) { return (judged.prediction.*part).clone(); });
      parts.push_back(calibrated(calibration, raw, separations_[k], Placing::count));
    }
    return parts;
  }

 private:
  static std::vector<Batch> sample(const TrainingTable& table, const std::vector<Index>& rows) {
    return sample_of(Subset(table, rows), {most_summarised_rows, 8'000'000, 512}, 0);
  }

  /// Of the first `end` folds. With times, only those that are earlier than the next fold's.
  HeldOutPoints points_before(std::size_t end) const {
    const std::vector<double>& times = fitted_.table.dependence().times;
    double limit = infinity;
    if (!times.empty() && end < fitted_.judged.size()) {
      for (const Index row : fitted_.judged[end].fold.held_out) limit = std::min(limit, times[row]);
    }
    HeldOutPoints points(start_.outputs.size());
    for (std::size_t k = 0; k < end; ++k) {
      const auto& [table, fold, prediction] = fitted_.judged[k];
      for (Index i = 0; i < std::ssize(fold.held_out); ++i) {
        if (!times.empty() && times[fold.held_out[i]] >= limit) continue;
        add_row(points, prediction, i, table, fold.held_out[i],
                separations_[k].empty() ? Separation() : separations_[k][i]);
      }
    }
    return points;
  }

  /// The whole ensemble's, at the same rows.
  HeldOutPoints ensemble_points() const {
    HeldOutPoints points(start_.outputs.size());
    for (const auto& [table, fold, own] : fitted_.judged) {
      const Prediction prediction = predict_rows(fitted_.ensemble, table, fold.held_out);
      for (Index i = 0; const Index row : fold.held_out) add_row(points, prediction, i++, table, row);
    }
    return points;
  }

  /// The targets of the rows `known` show the bounds.
  Calibration of_member(const HeldOutPoints& points, const std::vector<Index>& known) const {
    Calibration start = start_;
    for (std::size_t target = 0; target < points.size(); ++target) {
      if (!points[target].empty()) start.outputs[target].variance = fit_variance(errors_of(points[target]));
    }
    CalibrationFitter fitter(std::move(start), points);
    if (start_.novelty.summary.centres.defined()) fitter.fit_onset();
    fitter.fit_scales();
    const Tensor<double> targets = rows_of(fitted_.table.targets(), known);
    fitter.fit_shapes(ranges_of({{.targets = targets, .mask = presence_of(targets)}}, std::ssize(points)));
    return fitter.result();
  }

  /// What few rows miss is mostly the rare, large error, so the middle needs no allowance.
  static void leave_allowance_to_tails(OutputCalibration& output, const std::vector<HeldOutPoint>& points) {
    if (points.size() > 2000 || !points.front().quantiles.empty()) return;
    output.shape = with_narrower_middle(output.shape, 1 / (1 + (0.7 / std::sqrt(points.size()))));
    output.scale *= normalise(output.shape);
  }

  /// A few groups, or a few stretches of a series, show their errors' size only roughly. This widens the
  /// variance about as Student's t would.
  double allowance_for_dependence(const std::vector<HeldOutPoint>& points) const {
    std::vector<double> errors;
    errors.reserve(points.size());
    for (const HeldOutPoint& point : points) errors.push_back(point.target - point.mean);
    const double correlation = serial_correlation(errors);
    double independent = independent_share(errors) * static_cast<double>(errors.size());
    if (const std::vector<Index>& groups = fitted_.table.dependence().groups; !groups.empty())
      independent = std::min(independent, static_cast<double>(count_groups(groups)));
    return 1 + (2.5 * correlation / std::max(independent - 1.5, 1.0));
  }

  const CrossFitted<T>& fitted_;
  const std::vector<Index>& rows_;
  Calibration start_;
  /// For each fold, of its held-out rows.
  std::vector<std::vector<Separation>> separations_;
};

}  // namespace posta::detail

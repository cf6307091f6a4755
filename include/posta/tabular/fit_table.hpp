#pragma once

#include <vector>

#include "posta/tabular/poor_fit.hpp"
#include "posta/tabular/table_calibration.hpp"
#include "posta/tabular/table_model.hpp"

namespace posta {
namespace detail {

inline constexpr Index most_scores = 10'000;

inline std::vector<std::vector<double>> sorted_scores(const Prediction& prediction,
                                                      const Tensor<double>& targets) {
  std::vector<std::vector<double>> all = conformal_scores(prediction, targets, presence_of(targets));
  for (std::vector<double>& scores : all) {
    std::vector<double> kept;
    for (const Index i : spread_over(std::ssize(scores), most_scores)) kept.push_back(scores[i]);
    std::sort(kept.begin(), kept.end());
    scores = std::move(kept);
  }
  return all;
}

/// Takes whole groups, or the latest rows, from `rows`, and makes sure that they are enough for the level.
inline std::vector<Index> hold_out_for_conformal(std::vector<Index>& rows, const TrainingTable& data,
                                                 double level) {
  const RowOrder order(rows, data.dependence());
  const Index size = std::ssize(rows);
  const Index cut = order.cut_near(size - std::min(size / 5, most_scores), 0, size);
  std::vector<Index> held(order.rows().begin() + (cut > 0 ? cut : size), order.rows().end());
  rows.assign(order.rows().begin(), order.rows().end() - std::ssize(held));
  if (!held.empty()) held = data.to_judge_by(held, std::ssize(held));
  const Tensor<double>& targets = data.given_targets();
  try {
    for (Index target = 0; target < targets.shape(1); ++target)
      conformal_bound(std::vector<double>(std::ranges::count_if(
                          held, [&](Index row) { return !std::isnan(targets(row, target)); })),
                      level);
  } catch (const DataError& error) {
    fail<DataError>(error.what(), ", which are a fifth of the rows");
  }
  return held;
}

inline void check(const TableFitOptions& options) {
  require_within("fit_table", "members", static_cast<double>(options.members), 1, 101);
  require_within("fit_table", "steps", static_cast<double>(options.steps.value_or(1)), 1, 1e7);
  require_level("fit_table", options.level);
  if (options.device == Device::cuda) accelerator();
}

template <class T>
void require_same_task(Ranks& ranks, const TrainingTable& data, const TableFitOptions& options,
                       const Method<T>& method) {
  if (ranks.size() == 1) return;
  Settings own = MethodAccess::settings(method);
  own["precision"] = precision_name<T>;
  own["options.members"] = text(options.members);
  own["options.steps"] = text(options.steps.value_or(0));
  own["options.seed"] = text(options.seed);
  own["options.device"] = text(options.device);
  own["options.conformal"] = to_text(options.conformal);
  own["options.level"] = to_text(options.level);
  own["options.group"] = options.group;
  own["options.time"] = options.time;
  own["options.weight"] = options.weight;
  own["options.effort"] = text(static_cast<int>(options.effort));
  own["options.novelty"] = to_text(options.novelty);
  own["table's checksum"] = fingerprint_of(data, true);
  // Until their effects are learnt, the inputs do not tell rare categories apart.
  Fingerprint rest;
  rest.add(data.cells());
  rest.add(Tensor<double>({std::ssize(data.weights())}, data.weights()));
  own["table's checksum"] += rest.hex();
  ranks.require_same(own);
}

/// Five, or one for each member if they are more; but no more than there are groups.
inline std::vector<Fold> folds_for(const TrainingTable& data, const std::vector<Index>& rows, Index members) {
  if (std::ssize(rows) < members)
    fail<DataError>("fit_table: ", members, " members need as many rows, and there are ", rows.size());
  const Dependence& dependence = data.dependence();
  // In less than a year, a network could not tell the season from a trend.
  std::vector<Fold> folds = dependence.times.empty()
                                ? group_folds(rows, dependence.groups, std::max<Index>(members, 5))
                                : time_folds(rows, dependence, 5, data.period_of_time());
  std::erase_if(folds, [](const Fold& fold) { return fold.train.empty() || fold.held_out.empty(); });
  if (folds.empty())
    fail<DataError>("fit_table: there are too few different ", dependence.times.empty() ? "groups" : "times",
                    " to hold any out");
  return folds;
}

/// In the table's units, with NaN where a target is missing or was not learnt.
inline Tensor<double> truth_of(const TrainingTable& data, const std::vector<Index>& rows) {
  const Tensor<double> learnt = rows_of(data.targets(), rows);
  Tensor<double> truth = rows_of(data.given_targets(), rows);
  for (Index i = 0; i < truth.size(); ++i) {
    if (std::isnan(learnt.data()[i])) truth.data()[i] = no_value;
  }
  return truth;
}

/// For a fold's held-out rows, the mean and the deviation of the targets that it trains on.
inline Prediction constant_from(const TrainingTable& data, const Fold& fold) {
  const Tensor<double> targets = truth_of(data, fold.train);
  ScalerFitter moments;
  moments.add(targets, presence_of(targets));
  const Shape shape{std::ssize(fold.held_out), targets.shape(1)};
  return {moments.scaler().restore_means(Tensor<double>::zeros(shape)),
          moments.scaler().restore_sigmas(Tensor<double>::ones(shape), 1)};
}

template <class T>
TableModel<T> fit_table(const TrainingTable& data, const TableFitOptions& options, const Method<T>& method) {
  std::vector<Index> rows = stream_for(Purpose::split, options.seed).permutation(data.size());
  const std::vector<Index> held =
      options.conformal ? hold_out_for_conformal(rows, data, options.level) : std::vector<Index>();
  // The guarantee is for all rows, so wild ones stay among those held out.
  std::erase_if(rows, [&](Index row) { return !data.teaches(row); });
  const std::vector<Fold> folds = folds_for(data, rows, options.members);
  Ranks& ranks = current_ranks();
  require_same_task(ranks, data, options, method);
  const TrainingTable table = data.with_effects(rows);
  const std::vector<Candidate> candidates =
      candidates_for(table, rows, options, method.name().ends_with("dropout"));
  CrossFitted<T> fitted = CrossFit<T>(table, rows, folds, candidates, method, options, ranks).run();

  const TableCalibrator<T> calibrator(fitted, rows, options.novelty);
  fitted.ensemble.calibration = calibrator.of_ensemble();
  std::vector<Index> scored;
  std::vector<Prediction> constants;
  for (const Judged& judged : std::span(fitted.judged).subspan(calibrator.first_scored())) {
    scored.insert(scored.end(), judged.fold.held_out.begin(), judged.fold.held_out.end());
    if (!options.time.empty()) constants.push_back(constant_from(data, judged.fold));
  }
  const std::vector<Warp>& warps = data.schema().warps;
  OutOfFold out_of_fold{unwarped(joined(calibrator.out_of_fold()), warps), truth_of(data, scored)};
  TableParts parts{.schema = fitted.table.schema(), .conformal = options.conformal, .level = options.level};
  if (options.novelty) place_new_categories(fitted.ensemble, parts.schema.features, data.cells(), rows);
  parts.scores = options.conformal
                     ? sorted_scores(unwarped(predict_rows(fitted.ensemble, fitted.table, held), warps),
                                     rows_of(data.given_targets(), held))
                     : sorted_scores(out_of_fold.prediction, out_of_fold.targets);
  if (!constants.empty()) parts.past_constant = joined(constants);
  if (ranks.rank() == 0) warn_of_poor_fit(out_of_fold, parts);
  return {std::move(fitted.ensemble), std::move(parts), std::move(out_of_fold)};
}

}  // namespace detail

/// Trains a calibrated ensemble on a table as it comes, with text, dates and gaps. Nothing needs tuning.
template <class T = float>
TableModel<T> fit_table(const Table& table, const TableFitOptions& options = {},
                        const std::type_identity_t<Method<T>>& method = {}) {
  return detail::made_together("fit_table", [&] {
    detail::check(options);
    TableFitOptions own = options;
    if (detail::current_ranks().rank() > 0) own.log = nullptr;
    return detail::fit_table(detail::TrainingTable(table, own), own, method);
  });
}

}  // namespace posta

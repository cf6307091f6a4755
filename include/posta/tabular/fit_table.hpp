#pragma once

#include <vector>

#include "posta/tabular/cross_fit.hpp"
#include "posta/tabular/table_model.hpp"

namespace posta {
namespace detail {

inline constexpr Index most_scores = 10'000;

inline Tensor<double> rows_of(const Tensor<double>& all, const std::vector<Index>& rows) {
  return gather_from(all, 0, Tensor<Index>({std::ssize(rows)}, rows));
}

/// 1 where a target is there, and 0 where it is NaN.
inline Tensor<double> presence_of(const Tensor<double>& targets) {
  auto mask = Tensor<double>::empty(targets.shape());
  std::ranges::transform(targets.values(), mask.data(),
                         [](double value) { return std::isnan(value) ? 0 : 1; });
  return mask;
}

inline std::vector<std::vector<double>> sorted_scores(const Prediction& prediction,
                                                      const Tensor<double>& targets) {
  std::vector<std::vector<double>> all;
  for (Index target = 0; target < targets.shape(1); ++target) {
    const Tensor<double> truth = slice(targets, 1, target, target + 1);
    auto& scores = all.emplace_back(
        normal_scores("fit_table", target_of(prediction, target), truth, presence_of(truth)));
    scores.resize(std::min<std::size_t>(scores.size(), most_scores));
    for (double& score : scores) score = std::abs(score);
    std::ranges::sort(scores);
  }
  return all;
}

/// Takes them from the end of `rows`, and makes sure that they are enough for the level.
inline std::vector<Index> hold_out_for_conformal(std::vector<Index>& rows, const Tensor<double>& targets,
                                                 double level) {
  const auto count = std::min(std::ssize(rows) / 5, most_scores);
  std::vector<Index> held(rows.end() - count, rows.end());
  rows.resize(rows.size() - count);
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
  own["table's checksum"] = fingerprint_of(data, true);
  ranks.require_same(own);
}

template <class T>
TableModel<T> fit_table(const TrainingTable& data, const TableFitOptions& options, const Method<T>& method) {
  std::vector<Index> rows = stream_for(Purpose::split, options.seed).permutation(data.size());
  const std::vector<Index> held =
      options.conformal ? hold_out_for_conformal(rows, data.targets(), options.level) : std::vector<Index>();
  Recipe recipe = recipe_for(std::ssize(rows), options.steps, method.name().ends_with("dropout"));
  recipe.options.seed = options.seed;
  recipe.options.device = options.device;
  Survey scalers = survey("training", Subset(data, rows), recipe.options, alone());
  data.keep_size_of_flags(scalers.input.scaler);
  Ranks& ranks = current_ranks();
  require_same_task(ranks, data, options, method);
  auto [ensemble, prediction, predicted] =
      CrossFit<T>(data, data.targets(), rows, scalers, recipe, method, options.members)
          .run(options.progress, ranks);

  TableParts parts{.schema = data.schema(), .conformal = options.conformal, .level = options.level};
  OutOfFold out_of_fold{.targets = rows_of(data.targets(), predicted)};
  const auto predict = [&, &model = ensemble](const std::vector<Index>& some) {
    return predict_rows(data, some, [&](const Tensor<double>& inputs) { return model.predict(inputs, 1); });
  };
  const auto of_members = held_out_errors(prediction, out_of_fold.targets);
  const auto of_ensemble = held_out_errors(predict(predicted), out_of_fold.targets);
  std::vector<VarianceFit> for_one_member;
  for (std::size_t target = 0; target < of_members.size(); ++target) {
    if (of_members[target].empty())
      fail<DataError>("fit_table: the target '", parts.schema.targets[target],
                      "' has no value in the held-out rows");
    const VarianceFit& fit = for_one_member.emplace_back(fit_variance(of_members[target]));
    const double share = share_left_to_ensemble(fit, of_members[target], of_ensemble[target]) *
                         allowance_for_few_rows(of_members[target].size());
    parts.variances.push_back({share * fit.factor, share * fit.floor});
  }
  out_of_fold.prediction = with_variances(prediction, for_one_member);
  parts.scores = options.conformal ? sorted_scores(with_variances(predict(held), parts.variances),
                                                   rows_of(data.targets(), held))
                                   : sorted_scores(out_of_fold.prediction, out_of_fold.targets);
  return {std::move(ensemble), std::move(parts), std::move(out_of_fold)};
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

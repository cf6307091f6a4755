#pragma once

#include <string>
#include <vector>

#include "posta/tabular/column_effects.hpp"
#include "posta/tabular/new_categories.hpp"
#include "posta/tabular/new_rows.hpp"
#include "posta/tabular/table_file.hpp"
#include "posta/uncertainty/recalibration.hpp"

namespace posta {
namespace detail {

struct TableModelAccess;

}  // namespace detail

/// Predictions of training rows by members that did not see them, and the truth. Up to 100,000, fold
/// by fold.
struct OutOfFold {
  Prediction prediction{};
  /// [rows, targets], with NaN where one is missing.
  Tensor<double> targets{};
};

/// A calibrated ensemble that reads a table's columns by name: what `fit_table` and `load_table_model`
/// return. Any number of threads may use its const functions at once.
template <class T = float>
class TableModel {
 public:
  TableModel(detail::Fitted<T> ensemble, detail::TableParts parts, OutOfFold out_of_fold = {})
      : ensemble_(std::move(ensemble)), parts_(std::move(parts)), out_of_fold_(std::move(out_of_fold)) {}

  /// [rows, targets]. Rows unlike the training rows are counted in `warnings`.
  [[gnu::noinline]] Prediction predict(const Table& table, std::vector<TableWarning>& warnings) const {
    return predict_cells(detail::read_cells(parts_.schema, {table}, warnings));
  }

  /// Tells of each column and cause once, on standard error.
  Prediction predict(const Table& table) const {
    std::vector<TableWarning> warnings;
    Prediction prediction = predict(table, warnings);
    for (const TableWarning& warning : warnings)
      detail::warn("column '", warning.column, "' has ", warning.cause);
    return prediction;
  }

  /// From the ranks of held-out errors. It has the conformal guarantee if
  /// `is_conformal()`; otherwise those rows are the folds, and it is approximate.
  [[gnu::noinline]] Interval conformal_interval(const Prediction& prediction, double level) const {
    const Shape& shape = prediction.mean.shape();
    if (shape.rank() != 2 || shape[1] != std::ssize(target_names()))
      detail::fail<ShapeError>("conformal_interval: the prediction ", shape, " is not [rows, ",
                               target_names().size(), ']');
    std::vector<double> bounds;
    bounds.reserve(parts_.scores.size());
    for (const auto& scores : parts_.scores) bounds.push_back(detail::conformal_bound(scores, level));
    return detail::interval_within(prediction, bounds);
  }

  /// Which columns matter to the predictions of these rows, and how. Target by target, the most important
  /// first.
  std::vector<ColumnEffect> effects(const Table& table) const {
    std::vector<TableWarning> ignored;
    return effects_in(detail::read_cells(parts_.schema, {table}, ignored));
  }

  /// The columns that `predict` reads, in the training table's order.
  std::vector<std::string> input_names() const { return parts_.schema.inputs(); }
  const std::vector<std::string>& target_names() const { return parts_.schema.targets; }
  /// Release 1.0's name for the same.
  const std::vector<std::string>& targets() const { return target_names(); }
  /// As `fit_table` was given them.
  bool is_conformal() const { return parts_.conformal; }
  double level() const { return parts_.level; }
  const std::string& method() const { return ensemble_.recipe.at("posta.method"); }
  Index members() const { return ensemble_.members(); }
  /// Empty after loading.
  const OutOfFold& out_of_fold() const { return out_of_fold_; }

  /// Where it predicts: at first the CPU.
  void to(Device device) { ensemble_.to(device); }

  /// If it fails, a file already there is untouched.
  [[gnu::noinline]] void save(const std::filesystem::path& path) const {
    if (detail::current_ranks().rank() > 0) return;
    SafeTensors file = detail::to_model_file(ensemble_);
    detail::write_setting(file.metadata, detail::table_key, parts_);
    file.save(path);
  }

 private:
  friend struct detail::TableModelAccess;

  [[gnu::noinline]] Prediction predict_cells(const Tensor<double>& cells) const {
    constexpr Index rows_in_chunk = 512;
    std::vector<Prediction> chunks(std::max<Index>(detail::ceil_div(cells.shape(0), rows_in_chunk), 1));
    const Index count = std::ssize(chunks);
    detail::parallel_for(count, ensemble_.device == Device::cpu ? 1 : count, [&](Index begin, Index end) {
      for (Index chunk = begin; chunk < end; ++chunk) {
        std::vector<Index> rows(std::min(rows_in_chunk, cells.shape(0) - (chunk * rows_in_chunk)));
        std::iota(rows.begin(), rows.end(), chunk * rows_in_chunk);
        const auto& features = parts_.schema.features;
        const Tensor<double> inputs = detail::expand_rows(features, cells, rows);
        chunks[chunk] =
            ensemble_.predict_calibrated(inputs, ensemble_.estimate_for(inputs),
                                         detail::distances_of_new_categories(features, cells, rows));
      }
    });
    Prediction all = detail::unwarped(detail::joined(chunks), parts_.schema.warps);
    detail::require_finite("predict: the predicted means", all.mean);
    detail::require_finite("predict: the predicted sigmas", all.sigma);
    return all;
  }

  [[gnu::noinline]] std::vector<ColumnEffect> effects_in(const Tensor<double>& cells) const {
    if (cells.shape(0) < 2)
      detail::fail<DataError>("effects: at least 2 rows are needed, for the columns to vary");
    const auto predict = [this](const Tensor<double>& some) { return predict_cells(some); };
    return detail::EffectFinder(parts_.schema.features, cells, predict).find(target_names(), level());
  }

  detail::Fitted<T> ensemble_;
  detail::TableParts parts_;
  OutOfFold out_of_fold_;
};

namespace detail {

struct TableModelAccess {
  static const auto& ensemble(const auto& model) { return model.ensemble_; }
  static const TableParts& parts(const auto& model) { return model.parts_; }
  static const Schema& schema(const auto& model) { return model.parts_.schema; }
  static const Prediction& past_constant(const auto& model) { return model.parts_.past_constant; }
  static auto effects(const auto& model, const TrainingTable& table) {
    std::vector<Index> rows(table.size());
    std::iota(rows.begin(), rows.end(), 0);
    rows = table.to_judge_by(rows, 20'000);
    return model.effects_in(gather_from(table.cells(), 0, Tensor<Index>({std::ssize(rows)}, rows)));
  }
  static TableBlend blend(const auto& model) {
    return read_setting<TableBlend>(model.ensemble_.recipe, "posta.architecture");
  }
};

}  // namespace detail

/// A model that a `CustomMethod` trained needs that `method` again.
template <class T = float>
TableModel<T> load_table_model(const std::filesystem::path& path, const detail::GivenMethod<T>& method = {}) {
  const SafeTensors file = detail::open_model_file(path);
  return detail::reading(file, [&] {
    if (!detail::is_table_model(file))
      detail::fail("this model was not made from a table by fit_table; posta::load opens it");
    auto parts = detail::read_setting<detail::TableParts>(file.metadata, detail::table_key);
    auto ensemble = detail::table_ensemble_in<T>(file, method);
    detail::require_consistent(parts, ensemble.input, ensemble.target);
    if (ensemble.calibration == nullptr) detail::fail("its calibration is missing");
    return TableModel<T>(std::move(ensemble), std::move(parts));
  });
}

}  // namespace posta

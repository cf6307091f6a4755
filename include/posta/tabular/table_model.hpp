#pragma once

#include <string>
#include <vector>

#include "posta/methods/from_file.hpp"
#include "posta/models/mlp.hpp"
#include "posta/tabular/new_rows.hpp"
#include "posta/tabular/variance_fit.hpp"
#include "posta/uncertainty/recalibration.hpp"

namespace posta {
namespace detail {

/// What a table model has beside its networks. Each list has an item for each target.
struct TableParts {
  Schema schema{};
  std::vector<VarianceFit> variances{};
  /// The sizes of held-out errors, in sigmas and in order.
  std::vector<std::vector<double>> scores{};
  /// Whether those rows had no part in training.
  bool conformal = false;
  double level = 0.95;
};

template <>
struct Fields<TableParts> {
  static void each(auto& self, const auto& visit) {
    Fields<Schema>::each(self.schema, visit);
    visit("variances", self.variances);
    visit("scores", self.scores);
    visit("conformal", self.conformal);
    visit("level", self.level);
  }
};

/// Quantiles keep their shape.
inline Prediction with_variances(const Prediction& prediction, const std::vector<VarianceFit>& variances) {
  const Tensor<double> sigma = prediction.aleatoric_sigma();
  const Tensor<double> quantiles =
      prediction.quantiles.defined() ? prediction.quantiles.clone() : prediction.quantiles;
  for (Index i = 0; i < sigma.size(); ++i) {
    const double epistemic = prediction.epistemic_sigma.defined() ? prediction.epistemic_sigma.data()[i] : 0;
    double& own = sigma.data()[i];
    own = std::sqrt(variances[i % variances.size()](own * own) + (epistemic * epistemic));
    if (!quantiles.defined()) continue;
    for (double& value : quantiles.values().subspan(i * quantile_count, quantile_count))
      value = std::lerp(prediction.mean.data()[i], value, own / prediction.sigma.data()[i]);
  }
  return {prediction.mean, sigma, prediction.epistemic_sigma, quantiles};
}

/// [rows, 1] of a prediction [rows, targets].
inline Prediction target_of(const Prediction& prediction, Index target) {
  return map_parts(prediction, [&](auto part) { return slice(prediction.*part, 1, target, target + 1); });
}

struct TableModelAccess;

}  // namespace detail

/// Predictions of training rows by members that did not see them, and the truth. Up to 100,000, in random
/// order.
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
    const Tensor<double> cells = detail::read_cells(parts_.schema, {table}, warnings);
    std::vector<Prediction> chunks(std::max<Index>(detail::ceil_div(table.rows(), rows_in_chunk), 1));
    const Index count = std::ssize(chunks);
    detail::parallel_for(count, ensemble_.device == Device::cpu ? 1 : count, [&](Index begin, Index end) {
      for (Index chunk = begin; chunk < end; ++chunk) {
        std::vector<Index> rows(std::min(rows_in_chunk, table.rows() - (chunk * rows_in_chunk)));
        std::iota(rows.begin(), rows.end(), chunk * rows_in_chunk);
        chunks[chunk] = detail::with_variances(
            ensemble_.predict(detail::expand_rows(parts_.schema.features, cells, rows), 1), parts_.variances);
      }
    });
    Prediction all = detail::joined(chunks);
    detail::require_finite("predict: the predicted means", all.mean);
    detail::require_finite("predict: the predicted sigmas", all.sigma);
    return all;
  }

  Prediction predict(const Table& table) const {
    std::vector<TableWarning> unheeded;
    return predict(table, unheeded);
  }

  /// From the errors of held-out rows rather than from a Gaussian. It has the conformal guarantee if
  /// `is_conformal()`; otherwise those rows are the folds, and it is approximate.
  [[gnu::noinline]] Interval conformal_interval(const Prediction& prediction, double level) const {
    const Shape& shape = prediction.mean.shape();
    if (shape.rank() != 2 || shape[1] != std::ssize(targets()))
      detail::fail<ShapeError>("conformal_interval: the prediction ", shape, " is not [rows, ",
                               targets().size(), ']');
    std::vector<Tensor<double>> lower;
    std::vector<Tensor<double>> upper;
    for (Index target = 0; target < shape[1]; ++target) {
      const double bound = detail::conformal_bound(parts_.scores[target], level);
      const Prediction own = detail::target_of(prediction, target);
      lower.push_back(detail::values_at(own, -bound));
      upper.push_back(detail::values_at(own, bound));
    }
    return {concat(lower, 1), concat(upper, 1)};
  }

  const std::vector<std::string>& targets() const { return parts_.schema.targets; }
  /// The columns that `predict` reads.
  std::vector<std::string> inputs() const {
    std::vector<std::string> names;
    names.reserve(parts_.schema.features.size());
    for (const detail::Feature& feature : parts_.schema.features) names.push_back(feature.name);
    return names;
  }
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
  static constexpr Index rows_in_chunk = 512;

  detail::Fitted<T> ensemble_;
  detail::TableParts parts_;
  OutOfFold out_of_fold_;
};

namespace detail {

struct TableModelAccess {
  static const Schema& schema(const auto& model) { return model.parts_.schema; }
};

inline void require_consistent(const TableParts& parts, const Side& input, const Side& target) {
  const auto targets = parts.schema.targets.size();
  bool sound = input.shape == Shape{width_of(parts.schema.features)} &&
               target.shape == Shape{std::ssize(parts.schema.targets)} && parts.variances.size() == targets &&
               parts.scores.size() == targets && parts.level > 0 && parts.level < 1;
  for (const VarianceFit& fit : parts.variances) sound = sound && fit.factor >= 0 && fit.floor > 0;
  for (const auto& scores : parts.scores)
    sound = sound && std::ranges::is_sorted(scores) &&
            std::ranges::all_of(scores, [](double score) { return score >= 0; });
  for (const Feature& feature : parts.schema.features) {
    sound = sound && feature.lowest <= feature.highest && feature.deviation >= 0 && feature.knee >= 0 &&
            feature.width() > 0 && std::ranges::is_sorted(feature.categories) &&
            std::ranges::count(parts.schema.columns, feature.name) > 0 &&
            std::ranges::count(parts.schema.targets, feature.name) == 0;
  }
  if (!sound) fail("its description of the table is damaged");
}

}  // namespace detail

/// A model that a `CustomMethod` trained needs that `method` again.
template <class T = float>
TableModel<T> load_table_model(const std::filesystem::path& path, const detail::GivenMethod<T>& method = {}) {
  const SafeTensors file = detail::open_model_file(path);
  return detail::reading(file, [&] {
    if (!detail::is_table_model(file))
      detail::fail("this model was not made from a table by fit_table; posta::load opens it");
    auto parts = detail::read_setting<detail::TableParts>(file.metadata, detail::table_key);
    auto network = detail::read_setting<Mlp>(file.metadata, "posta.architecture");
    auto ensemble = detail::fitted_from<T>(file, network, method);
    detail::require_consistent(parts, ensemble.input, ensemble.target);
    return TableModel<T>(std::move(ensemble), std::move(parts));
  });
}

}  // namespace posta

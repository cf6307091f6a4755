#pragma once

#include <set>
#include <string>
#include <vector>

#include "posta/methods/from_file.hpp"
#include "posta/models/mlp.hpp"
#include "posta/tabular/blend.hpp"
#include "posta/tabular/schema.hpp"

// A table model's file is that of an ensemble, with the `Fields` of `TableParts`, `Schema`, `Feature` and
// `Warp` under posta.table. A list of text or records has its length under KEY, and its items under KEY.0,
// KEY.1 and so on. A category is sought as written and then in lower case, and the empty one is a gap.
//
// In version 1 each member is an `Mlp`, and posta.table.variances.N.factor and .floor stand in for a
// calibration. In version 2 the architecture is a `TableBlend`, whose network N has its weights under
// members.M.parts.N. examples/read_table_model.py shows how they are used.
namespace posta::detail {

/// What a table model has beside its networks. Each list has an item for each target.
struct TableParts {
  Schema schema{};
  /// The conformal scores of held-out rows, in order.
  std::vector<std::vector<double>> scores{};
  /// Whether those rows had no part in training.
  bool conformal = false;
  double level = 0.95;
  /// Not saved. With times: for each row out of fold, the mean and the deviation of the targets before its
  /// fold.
  Prediction past_constant{};
};

template <>
struct Fields<TableParts> {
  static void each(auto& self, const auto& visit) {
    Fields<Schema>::each(self.schema, visit);
    visit("scores", self.scores);
    visit("conformal", self.conformal);
    visit("level", self.level);
  }
};

/// In release 1.0, each member was one `Mlp`.
template <class T>
Fitted<T> table_ensemble_in(const SafeTensors& file, const GivenMethod<T>& method) {
  const std::string key = "posta.architecture";
  if (setting_text(file.metadata, key) != Fields<TableBlend>::name) {
    auto network = read_setting<Mlp>(file.metadata, key);
    return fitted_from<T>(file, network, method);
  }
  const auto blend = read_setting<TableBlend>(file.metadata, key);
  return from_model_file<T>(file, describe_architecture(blend), {},
                            blended(saved_method(file.metadata, method), blend));
}

inline void require_consistent(const TableParts& parts, const Side& input, const Side& target) {
  const auto targets = parts.schema.targets.size();
  const auto is_sound = [&](const Feature& feature) { return feature.is_sound(targets); };
  bool sound = std::ranges::all_of(parts.schema.features, is_sound) &&
               input.shape == Shape{width_of(parts.schema.features)} &&
               target.shape == Shape{std::ssize(parts.schema.targets)} && parts.scores.size() == targets &&
               parts.level > 0 && parts.level < 1;
  for (const auto& scores : parts.scores)
    sound = sound && std::ranges::is_sorted(scores) &&
            std::ranges::all_of(scores, [](double score) { return score >= 0; });
  sound = sound && (parts.schema.warps.empty() || parts.schema.warps.size() == targets);
  for (const auto& [knee, lowest, highest] : parts.schema.warps)
    sound = sound && knee >= 0 && lowest <= highest && std::isfinite(knee + lowest + highest);
  std::set<std::string> inputs(parts.schema.columns.begin(), parts.schema.columns.end());
  for (const std::string& name : parts.schema.targets) inputs.erase(name);
  for (const Feature& feature : parts.schema.features) sound = sound && inputs.contains(feature.name);
  if (!sound) fail("its description of the table is damaged");
}

}  // namespace posta::detail

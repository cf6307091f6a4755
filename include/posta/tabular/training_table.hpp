#pragma once

#include <map>
#include <string>
#include <vector>

#include "posta/data/folds.hpp"
#include "posta/data/scaler.hpp"
#include "posta/tabular/account.hpp"
#include "posta/tabular/category_effects.hpp"
#include "posta/tabular/dependence_reading.hpp"
#include "posta/tabular/options.hpp"
#include "posta/tabular/schema.hpp"
#include "posta/tabular/target_reading.hpp"

namespace posta::detail {

inline constexpr Index most_network_inputs = 20'000;

/// The rows of a table that have a target. Categories become inputs only batch by batch, to spare memory.
class TrainingTable : public Dataset {
 public:
  POSTA_COMPILED_ONCE TrainingTable(const Table& table, const TableFitOptions& options)
      : roles_(table.names().size(), Role::unnamed), is_literal_(roles_.size()) {
    account_.columns.resize(roles_.size());
    const TableAccess access{table};
    const TableContent& content = access.content();
    const auto letter = [](std::optional<char> known) { return known ? std::string(1, *known) : ""; };
    schema_ = {.columns = table.names(),
               .has_header = content.has_header,
               .delimiter = letter(content.delimiter),
               .decimal = letter(content.decimal)};
    for (const std::string& name : options.literal.names()) is_literal_[access.find(name)] = true;
    const Columns target_names = targets_named(access, options);
    for (const std::string& name : target_names.names()) assign_role(access, name, Role::target);
    std::optional<WeightReading> weights;
    if (!options.weight.empty())
      weights.emplace(access, access.usable(assign_role(access, options.weight, Role::weight)));
    const std::vector<TargetReading> targets = read_targets(access, target_names, weights);
    const std::vector<Index> rows = keep_rows_with_a_target(table.rows(), targets);
    if (weights) {
      std::erase_if(account_.rows_without_target, [&](Index row) { return weights->leaves_out(row); });
      weights_ = weights->of(rows);
      account_.columns[access.find(options.weight)] = weights->account(weights_, account_.warnings);
    }
    assign_input_roles(access, options);
    read_dependence(access, options, rows);
    const std::vector<std::size_t> used = choose_features(access, rows);
    if (used.empty())
      fail_in(content.path, "no column is left to be an input:\n", account_.of_columns(content));
    if (const Index width = width_of(schema_.features); width > most_network_inputs)
      fail_in(content.path, "its columns and categories make ", width, " inputs, and the limit is ",
              most_network_inputs);

    cells_ = Tensor<double>::empty({std::ssize(rows), std::ssize(used)});
    for (double* cell = cells_.data(); const Index row : rows) {
      for (std::size_t i = 0; i < used.size(); ++i)
        *cell++ = schema_.features[i].read(access, content.columns[used[i]], row);
    }
    choose_what_to_learn(targets, rows);
    if (!dependence_.times.empty()) find_clocks();
    if (dependence_.times.empty()) account_.repeats = dependence_.merge_repeats(cells_, given_targets_);
    warn_of_dependence(access, rows);
    std::exchange(account_, {}).give(content, options.log);
  }

  const Schema& schema() const { return schema_; }
  /// [rows, targets] as the networks learn them: warped, and with NaN where one is missing or wild.
  const Tensor<double>& targets() const { return targets_; }
  /// The same as the table has them.
  const Tensor<double>& given_targets() const { return given_targets_; }

  /// [rows, features], as `Feature::read` gave them.
  const Tensor<double>& cells() const { return cells_; }
  /// Empty if the rows count alike.
  const std::vector<double>& weights() const { return weights_; }

  /// With weights, each row many times over, so that rounding hardly changes its share.
  std::vector<Index> to_train_on(const std::vector<Index>& rows) const {
    if (weights_.empty()) return rows;
    return in_proportion(rows, weights_,
                         std::clamp<Index>(1'000'000, std::ssize(rows), 32 * std::ssize(rows)));
  }

  /// Up to `most` that stand for all `rows`, in their order.
  std::vector<Index> to_judge_by(const std::vector<Index>& rows, Index most) const {
    if (!weights_.empty()) return in_proportion(rows, weights_, std::min(most, std::ssize(rows)));
    std::vector<Index> some = spread_over(std::ssize(rows), most);
    for (Index& row : some) row = rows[row];
    return some;
  }

  /// Enough to show how each input is distributed.
  Tensor<double> some_inputs(const std::vector<Index>& rows) const {
    const Index most = std::clamp<Index>(1'000'000 / width_of(schema_.features), 64, 2048);
    return batch(to_judge_by(rows, most), Random()).inputs;
  }

  /// False if all its targets are wild.
  bool teaches(Index row) const {
    return std::ranges::any_of(targets_.values().subspan(row * targets_.shape(1), targets_.shape(1)),
                               [](double target) { return !std::isnan(target); });
  }

  /// With the groups that repeated rows make.
  const Dependence& dependence() const { return dependence_; }
  bool has_named_dependence() const { return has_named_dependence_; }
  bool has_clock() const { return !clocks_.empty(); }

  /// A year if the time is a date whose season is an input, and otherwise 0.
  double period_of_time() const {
    const auto is_season = [&](const Feature& feature) {
      return feature.part == DatePart::time_of_year && feature.name == time_column_;
    };
    return std::ranges::any_of(schema_.features, is_season) ? days_in_year : 0;
  }

  /// With the effects of categories that `rows` show, for a network that is to train on them.
  TrainingTable with_effects(const std::vector<Index>& rows) const {
    TrainingTable table = *this;
    if (std::ranges::none_of(schema_.features, &Feature::has_effects)) return table;
    table.own_effects_ =
        EffectLearner(table.schema_.features, cells_, weights_, independent_parts(rows, dependence_, 10))
            .learn(targets_);
    table.has_own_effects_.assign(size(), false);
    for (const Index row : rows) table.has_own_effects_[row] = true;
    return table;
  }

  /// With the clocks as a network that trains on `rows` is to see them.
  TrainingTable with_clock(Clock clock, const std::vector<Index>& rows) const {
    TrainingTable table = *this;
    if (clock == Clock::followed) return table;
    for (const Index i : clocks_) {
      Feature& feature = table.schema_.features[i];
      feature.earliest = feature.latest = clock == Clock::ignored ? feature.median : cells_(rows.front(), i);
      if (clock == Clock::ignored) continue;
      for (const Index row : rows) {
        feature.earliest = std::min(feature.earliest, cells_(row, i));
        feature.latest = std::max(feature.latest, cells_(row, i));
      }
    }
    return table;
  }

  Index size() const override { return cells_.shape(0); }
  bool is_fixed() const override { return true; }

  Sample sample(Index row, Random& random) const override {
    const auto [inputs, targets, mask] = batch(std::array{row}, random);
    return {view(inputs, {inputs.size()}), view(targets, {targets.size()}),
            mask.defined() ? view(mask, {mask.size()}) : mask};
  }

  Batch batch(std::span<const Index> rows, const Random& /*random*/) const override {
    const Tensor<Index> picked({std::ssize(rows)}, rows);
    const Tensor<double> inputs = expand_rows(schema_.features, cells_, rows);
    if (own_effects_.defined()) put_own_effects(rows, inputs);
    return {inputs, gather_from(targets_, 0, picked),
            mask_.defined() ? gather_from(mask_, 0, picked) : mask_};
  }

  /// Gives inputs that are 0 or 1 a fixed scale. Standardised, a rare category's input would be huge, and so
  /// would an effect that is next to nothing.
  void keep_size_of_flags(Scaler& of_inputs) const {
    for (auto scale = of_inputs.scale.begin(); const Feature& feature : schema_.features) {
      const auto effects = scale + feature.width() - std::max<Index>(feature.effect_width() - 1, 0);
      std::fill(scale + (feature.has_categories() || feature.kind == Feature::Kind::cycle ? 0 : 1), effects,
                0.5);
      scale += feature.width();
      for (double& own : std::span(effects, scale)) own = std::max(own, 0.1);
    }
  }

 private:
  /// What the options say of a column.
  enum class Role : std::uint8_t { unnamed, target, ignored, categorical, numeric, weight };

  void put_own_effects(std::span<const Index> rows, const Tensor<double>& inputs) const {
    for (Index i = 0; i < std::ssize(rows); ++i) {
      if (!has_own_effects_[rows[i]]) continue;
      const float* own = &own_effects_(rows[i], 0, 0);
      for (double* end = &inputs(i, 0); const Feature& feature : schema_.features) {
        end += feature.width();
        std::copy_n(own, feature.effect_width(), end - feature.effect_width());
        own += feature.effect_width();
      }
    }
  }

  /// Returns the column's position.
  std::size_t assign_role(const TableAccess& table, const std::string& name, Role role) {
    constexpr std::array words{"", "a target", "ignored", "categorical", "numeric", "the weight"};
    const std::size_t position = table.find(name);
    const Role earlier = roles_[position];
    if (earlier != Role::unnamed && earlier != role)
      fail_in(table.content().path, "column '", name, "' is named twice: as ",
              words.at(static_cast<std::size_t>(earlier)), ", and as ",
              words.at(static_cast<std::size_t>(role)));
    roles_[position] = role;
    return position;
  }

  /// By default the last column that is not the weight.
  Columns targets_named(const TableAccess& table, const TableFitOptions& options) const {
    if (!options.targets.names().empty()) return options.targets;
    const std::size_t last = schema_.columns.size() - 1;
    const bool ends_in_weight = last > 0 && !options.weight.empty() && table.find(options.weight) == last;
    return schema_.columns[ends_in_weight ? last - 1 : last];
  }

  std::vector<TargetReading> read_targets(const TableAccess& table, const Columns& names,
                                          const std::optional<WeightReading>& weights) {
    std::vector<TargetReading> targets;
    for (const std::string& name : names.names()) {
      const std::size_t position = table.find(name);
      if (!account_.columns[position].empty()) continue;
      targets.emplace_back(table, table.usable(position), is_literal_[position], weights, account_.warnings);
      schema_.targets.push_back(schema_.columns[position]);
      schema_.warps.push_back(targets.back().warp());
      account_.columns[position] = targets.back().account();
    }
    if (std::ranges::all_of(schema_.warps, [](const Warp& warp) { return warp.knee == 0; }))
      schema_.warps.clear();
    return targets;
  }

  /// Fills `given_targets_`, and returns its rows' places in the table.
  std::vector<Index> keep_rows_with_a_target(Index count, const std::vector<TargetReading>& targets) {
    std::vector<Index> rows;
    std::vector<double> values;
    for (Index row = 0; row < count; ++row) {
      if (std::ranges::all_of(targets,
                              [&](const TargetReading& target) { return std::isnan(target.value(row)); })) {
        account_.rows_without_target.push_back(row);
        continue;
      }
      rows.push_back(row);
      for (const TargetReading& target : targets) values.push_back(target.value(row));
    }
    given_targets_ = Tensor<double>({std::ssize(rows), std::ssize(targets)}, values);
    return rows;
  }

  void choose_what_to_learn(const std::vector<TargetReading>& targets, const std::vector<Index>& rows) {
    targets_ = Tensor<double>::empty(given_targets_.shape());
    for (Index i = 0; i < std::ssize(targets); ++i) {
      for (Index row = 0; const double value : targets[i].to_learn(rows, cells_)) targets_(row++, i) = value;
    }
    if (std::ranges::any_of(targets_.values(), [](double value) { return std::isnan(value); }))
      mask_ = presence_of(targets_);
  }

  /// The columns' positions, sorted by name so that moving a column does not change the model.
  std::vector<std::size_t> in_order_of_name() const {
    std::multimap<std::string, std::size_t> sorted;
    for (std::size_t i = 0; i < schema_.columns.size(); ++i)
      sorted.emplace(schema_.has_header ? plain_name(schema_.columns[i]) : "", i);
    std::vector<std::size_t> positions;
    for (const auto& [name, position] : sorted) positions.push_back(position);
    return positions;
  }

  void assign_input_roles(const TableAccess& table, const TableFitOptions& options) {
    for (const std::string& name : options.ignore.names()) {
      const auto matches = table.matching(name);
      if (matches.size() > 1) {
        // Only in `ignore` may one name stand for several columns.
        for (const std::size_t position : matches) roles_[position] = Role::ignored;
      } else {
        assign_role(table, name, Role::ignored);
      }
    }
    for (const std::string& name : options.categorical.names()) assign_role(table, name, Role::categorical);
    for (const std::string& name : options.numeric.names()) assign_role(table, name, Role::numeric);
  }

  /// The position of the column that an option names, which must not be a target.
  std::size_t find_dependence(const TableAccess& table, const std::string& name, const char* what) {
    const std::size_t position = table.find(name);
    if (roles_[position] == Role::target)
      fail_in(table.content().path, "column '", name, "' is named twice: as a target, and as the ", what);
    has_named_dependence_ = true;
    return position;
  }

  void read_dependence(const TableAccess& table, const TableFitOptions& options,
                       const std::vector<Index>& rows) {
    if (!options.time.empty()) {
      const std::size_t position = find_dependence(table, options.time, "time");
      dependence_.times = times_in(table, position, rows);
      time_column_ = schema_.columns[position];
      account_.columns[position] = "the time; ";
    }
    if (options.group.empty()) return;
    const std::size_t position = find_dependence(table, options.group, "group");
    dependence_.groups = groups_in(table.usable(position), rows);
    const Index count = count_groups(dependence_.groups);
    if (count < 2)
      fail_in(table.content().path, "column '", options.group,
              "' has only one group, so none can be held out");
    account_.columns[position] +=
        text("the group, ", count, " of them", count < 10 ? ", which make rough intervals; " : "; ");
    if (roles_[position] == Role::unnamed) roles_[position] = Role::ignored;
  }

  /// The time's own feature, and others that only rise or only fall with it, such as the year.
  void find_clocks() {
    const std::vector<Index> order = order_of(dependence_.times);
    for (Index i = 0; i < cells_.shape(1); ++i) {
      if (schema_.features[i].has_categories() || schema_.features[i].kind == Feature::Kind::cycle) continue;
      bool rises = true;
      bool falls = true;
      for (std::size_t k = 1; k < order.size() && (rises || falls); ++k) {
        const double step = cells_(order[k], i) - cells_(order[k - 1], i);
        rises = rises && step >= 0;
        falls = falls && step <= 0;
      }
      if (rises || falls) clocks_.push_back(i);
    }
  }

  /// Whoever names a group or a time has thought about both.
  void warn_of_dependence(const TableAccess& table, const std::vector<Index>& rows) {
    if (has_named_dependence_) return;
    std::vector<bool> is_free;
    is_free.reserve(roles_.size());
    for (const Role role : roles_) is_free.push_back(role != Role::target && role != Role::weight);
    std::vector<double> first_target(rows.size());
    for (Index row = 0; row < size(); ++row) first_target[row] = targets_(row, 0);
    const DependenceJudge judge(table, rows, first_target, std::move(is_free));
    for (const std::string& warning : {judge.warning_of_groups(), judge.warning_of_time()}) {
      if (!warning.empty()) account_.warnings.push_back(warning);
    }
  }

  static ColumnReading read_as(Role role, const ColumnJudge& judge) {
    if (role == Role::categorical) return judge.as_categories();
    if (role == Role::numeric) return judge.as_numbers();
    return judge.guess();
  }

  /// Fills `schema_.features`, and returns the position of each feature's column.
  std::vector<std::size_t> choose_features(const TableAccess& table, const std::vector<Index>& rows) {
    std::vector<std::size_t> used;
    std::map<std::string, std::size_t> columns_named;
    for (const std::string& name : schema_.columns) ++columns_named[name];
    for (const std::size_t position : in_order_of_name()) {
      const Role role = roles_[position];
      if (role == Role::ignored) account_.columns[position] += "ignored";
      if (role == Role::target || role == Role::ignored || role == Role::weight) continue;
      ColumnReading reading =
          read_as(role, ColumnJudge(table, position, rows, given_targets_, is_literal_[position]));
      account_.columns[position] += reading.account;
      account_.warnings.insert(account_.warnings.end(), reading.warnings.begin(), reading.warnings.end());
      if (reading.features.empty()) continue;
      if (const std::string& name = schema_.columns[position]; columns_named[name] > 1)
        fail_in(table.content().path, columns_named[name], " columns are named '", name,
                "'; rename them, or name them in TableFitOptions::ignore");
      for (Feature& feature : reading.features) {
        if (feature.has_effects)
          feature.effects.resize(feature.categories.size() * (1 + schema_.targets.size()));
        schema_.features.push_back(std::move(feature));
        used.push_back(position);
      }
    }
    return used;
  }

  Schema schema_;
  std::vector<Role> roles_;
  std::vector<bool> is_literal_;
  /// Empty once it has been given.
  Account account_;
  Tensor<double> cells_;
  Tensor<double> given_targets_;
  Tensor<double> targets_;
  Tensor<double> mask_;
  std::vector<double> weights_;
  /// What `EffectLearner` gave, and the rows that it learnt from.
  Tensor<float> own_effects_;
  std::vector<bool> has_own_effects_;
  Dependence dependence_;
  std::string time_column_;
  bool has_named_dependence_ = false;
  /// Positions among the features.
  std::vector<Index> clocks_;
};

}  // namespace posta::detail

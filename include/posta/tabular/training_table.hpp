#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "posta/data/scaler.hpp"
#include "posta/tabular/dependence_reading.hpp"
#include "posta/tabular/options.hpp"
#include "posta/tabular/target_reading.hpp"

namespace posta::detail {

inline constexpr Index most_network_inputs = 20'000;

/// What a model remembers of the table that it was trained on.
struct Schema {
  /// Every column's name, for matching a table that has no header.
  std::vector<std::string> columns{};
  bool has_header = true;
  std::vector<std::string> targets{};
  std::vector<Feature> features{};
  /// The delimiter and the decimal mark are one character each, or empty if not known.
  std::string delimiter{};
  std::string decimal{};
};

template <>
struct Fields<Schema> {
  static void each(auto& self, const auto& visit) {
    visit("columns", self.columns);
    visit("has_header", self.has_header);
    visit("targets", self.targets);
    visit("features", self.features);
    visit("delimiter", self.delimiter);
    visit("decimal", self.decimal);
  }
};

/// The rows of a table that have a target. Categories become inputs only batch by batch, to spare memory.
class TrainingTable : public Dataset {
 public:
  POSTA_COMPILED_ONCE TrainingTable(const Table& table, const TableFitOptions& options)
      : roles_(table.names().size(), Role::unnamed), accounts_(roles_.size()) {
    const TableAccess access{table};
    const TableContent& content = access.content();
    const auto letter = [](std::optional<char> known) { return known ? std::string(1, *known) : ""; };
    schema_ = {.columns = table.names(),
               .has_header = content.has_header,
               .delimiter = letter(content.delimiter),
               .decimal = letter(content.decimal)};
    const std::vector<Index> rows =
        read_targets(access, options.targets.names().empty() ? table.names().back() : options.targets);
    assign_input_roles(access, options);
    read_dependence(access, options, rows);
    const std::vector<std::size_t> used = choose_features(access, rows);
    if (used.empty()) fail_in(content.path, "no column is left to be an input:\n", account_of_columns());
    if (const Index width = width_of(schema_.features); width > most_network_inputs)
      fail_in(content.path, "its columns and categories make ", width, " inputs, and the limit is ",
              most_network_inputs);

    cells_ = Tensor<double>::empty({std::ssize(rows), std::ssize(used)});
    for (double* cell = cells_.data(); const Index row : rows) {
      for (std::size_t i = 0; i < used.size(); ++i)
        *cell++ = schema_.features[i].read(access, content.columns[used[i]], row);
    }
    if (!dependence_.times.empty()) find_clocks();
    const Index repeats = dependence_.times.empty() ? dependence_.merge_repeats(cells_, targets_) : 0;
    if (options.log == nullptr) return;
    *options.log << account_of_rows(access)
                 << (repeats > 0 ? text("  (", counted(repeats, "row"),
                                        " with an earlier row's inputs, kept in its fold)\n")
                                 : "")
                 << account_of_columns() << warnings_ << warnings_of_dependence(access, rows) << std::flush;
  }

  const Schema& schema() const { return schema_; }
  /// [rows, targets], with NaN where one is missing.
  const Tensor<double>& targets() const { return targets_; }

  /// With the groups that repeated rows make.
  const Dependence& dependence() const { return dependence_; }
  bool has_named_dependence() const { return has_named_dependence_; }
  bool has_clock() const { return !clocks_.empty(); }

  /// The table as a network that trains on `rows` is to read it.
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
    return {expand_rows(schema_.features, cells_, rows), gather_from(targets_, 0, picked),
            mask_.defined() ? gather_from(mask_, 0, picked) : mask_};
  }

  /// Gives inputs that are 0 or 1 a fixed scale. Standardised, a rare category's input would be huge.
  void keep_size_of_flags(Scaler& of_inputs) const {
    for (auto scale = of_inputs.scale.begin(); const Feature& feature : schema_.features) {
      const Index first_flag = feature.kind == Feature::Kind::category ? 0 : 1;
      std::fill(scale + first_flag, scale + feature.width(), 0.5);
      scale += feature.width();
    }
  }

 private:
  /// What the options say of a column.
  enum class Role : std::uint8_t { unnamed, target, ignored, categorical, numeric };

  /// Returns the column's position.
  std::size_t assign_role(const TableAccess& table, const std::string& name, Role role) {
    constexpr std::array words{"", "a target", "ignored", "categorical", "numeric"};
    const std::size_t position = table.find(name);
    const Role earlier = roles_[position];
    if (earlier != Role::unnamed && earlier != role)
      fail_in(table.content().path, "column '", name, "' is named twice: as ",
              words.at(static_cast<std::size_t>(earlier)), ", and as ",
              words.at(static_cast<std::size_t>(role)));
    roles_[position] = role;
    return position;
  }

  /// Returns the rows that have any target.
  std::vector<Index> read_targets(const TableAccess& table, const Columns& names) {
    std::vector<const Column*> columns;
    for (const std::string& name : names.names()) {
      const std::size_t position = assign_role(table, name, Role::target);
      const Column& column = table.usable(position);
      if (std::ranges::count(columns, &column) > 0) continue;
      columns.push_back(&column);
      schema_.targets.push_back(column.name);
      accounts_[position] = account_of_target(table, column);
      warnings_ += warning_of_outlier(table, column);
    }
    std::vector<Index> rows;
    std::vector<double> values;
    for (Index row = 0; row < table.table.rows(); ++row) {
      if (std::ranges::all_of(columns, [&](const Column* column) { return is_gap(*column, row); })) continue;
      rows.push_back(row);
      for (const Column* column : columns) values.push_back(Feature().read(table, *column, row));
    }
    targets_ = Tensor<double>({std::ssize(rows), std::ssize(columns)}, values);

    if (std::ranges::any_of(values, [](double value) { return std::isnan(value); }))
      mask_ = presence_of(targets_);
    return rows;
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
      const auto matches = matching_names(schema_.columns, name);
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
      accounts_[position] = "the time; ";
    }
    if (options.group.empty()) return;
    const std::size_t position = find_dependence(table, options.group, "group");
    dependence_.groups = groups_in(table.usable(position), rows);
    const Index count = count_groups(dependence_.groups);
    if (count < 2)
      fail_in(table.content().path, "column '", options.group,
              "' has only one group, so none can be held out");
    accounts_[position] +=
        text("the group, ", count, " of them", count < 10 ? ", which make rough intervals; " : "; ");
    if (roles_[position] == Role::unnamed) roles_[position] = Role::ignored;
  }

  /// The time's own feature, and others that only rise or only fall with it, such as the year.
  void find_clocks() {
    const std::vector<Index> order = order_of(dependence_.times);
    for (Index i = 0; i < cells_.shape(1); ++i) {
      if (schema_.features[i].kind == Feature::Kind::category) continue;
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
  std::string warnings_of_dependence(const TableAccess& table, const std::vector<Index>& rows) const {
    if (has_named_dependence_) return "";
    std::vector<bool> is_free;
    for (const Role role : roles_) is_free.push_back(role != Role::target);
    std::vector<double> first_target(rows.size());
    for (Index row = 0; row < size(); ++row) first_target[row] = targets_(row, 0);
    const DependenceJudge judge(table, rows, first_target, std::move(is_free));
    return judge.warning_of_groups() + judge.warning_of_time();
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
      if (role == Role::ignored) accounts_[position] += "ignored";
      if (role == Role::target || role == Role::ignored) continue;
      ColumnReading reading = read_as(role, ColumnJudge(table, position, rows));
      accounts_[position] += reading.account;
      if (!reading.feature) continue;
      if (const std::string& name = schema_.columns[position]; columns_named[name] > 1)
        fail_in(table.content().path, columns_named[name], " columns are named '", name,
                "'; rename them, or name them in TableFitOptions::ignore");
      schema_.features.push_back(std::move(*reading.feature));
      used.push_back(position);
    }
    return used;
  }

  std::string account_of_rows(const TableAccess& table) const {
    const TableContent& content = table.content();
    const Index without = table.table.rows() - size();
    std::string lines = text(printable(content.path.string()), ": ", size(), " rows",
                             without > 0 ? text(", and ", without, " with no target left out") : "",
                             content.has_header ? "" : "; no header, so columns are numbered from 1", '\n');
    for (const PassedOver& some : content.passed_over) lines += text("  (", some.message(), ")\n");
    return lines + (content.has_row_labels ? "  (left out as row labels: the column with no name)\n" : "");
  }

  std::string account_of_columns() const {
    // UTF-8's continuation bytes take no room on the line.
    const auto letters = [](const std::string& name) {
      return std::ranges::count_if(name, [](char byte) { return (byte & 0xc0) != 0x80; });
    };
    Index widest = 0;
    for (const std::string& name : schema_.columns)
      widest = std::max<Index>(widest, std::min<Index>(letters(name), 30));
    std::string lines;
    for (std::size_t i = 0; i < accounts_.size(); ++i) {
      const std::string& name = schema_.columns[i];
      lines += printable(text("  ", name, std::string(2 + std::max<Index>(widest - letters(name), 0), ' '),
                              accounts_[i])) +
               '\n';
    }
    return lines;
  }

  Schema schema_;
  std::vector<Role> roles_;
  /// For each column, how it was read.
  std::vector<std::string> accounts_;
  std::string warnings_;
  Tensor<double> cells_;
  Tensor<double> targets_;
  Tensor<double> mask_;
  Dependence dependence_;
  bool has_named_dependence_ = false;
  /// Positions among the features.
  std::vector<Index> clocks_;
};

}  // namespace posta::detail

#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "posta/data/dependence.hpp"
#include "posta/tabular/column_reading.hpp"
#include "posta/uncertainty/shape_fit.hpp"

// A table's groups and times: reading those that the user names, and noticing those that the user does not.
namespace posta::detail {

/// For each of `rows`, the first with the same value in the column. A row with a blank stands alone.
inline std::vector<Index> groups_in(const Column& column, std::span<const Index> rows) {
  std::map<std::string, std::size_t> first;
  std::vector<Index> groups;
  for (const Index row : rows) {
    const std::size_t own = groups.size();
    // Merging two groups is safer than parting one, so a site named None is a group.
    const std::string name = is_gap(column, row) ? folded(column.words(row))
                                                 : category_of(column, row).append(column.long_number(row));
    groups.push_back(static_cast<Index>(name.empty() ? own : first.emplace(name, own).first->second));
  }
  return groups;
}

inline Index count_groups(const std::vector<Index>& groups) {
  Index count = 0;
  for (Index row = 0; const Index first : groups) count += first == row++ ? 1 : 0;
  return count;
}

/// Dates as days, or numbers. Every row must have one.
inline std::vector<double> times_in(const TableAccess& table, std::size_t position,
                                    std::span<const Index> rows) {
  const Column& column = table.usable(position);
  Feature clock{.name = column.name};
  if (ColumnJudge(table, position, rows).mostly_dates())
    clock = {.kind = Feature::Kind::date, .date_order = date_order_of(table, column, DateOrder::unknown)};
  clock.missing_codes = missing_codes_in(numbers_in(column));
  std::vector<double> times;
  for (const Index row : rows) {
    if (is_gap(column, row) || clock.is_code(column.number(row)))
      fail_in(table.content().path, table.place(row), ", column '", column.name, "': the time is missing");
    if (clock.kind == Feature::Kind::number && !column.is_number(row))
      table.refuse_as_number(column, row, "; a time is a number, or a date such as 2024-01-31");
    times.push_back(clock.read(table, column, row));
  }
  return times;
}

/// Looks for columns by which rows with like targets belong together.
class DependenceJudge {
 public:
  /// `targets` has one for each of `rows`, or NaN. `is_free` says which columns are not targets.
  DependenceJudge(const TableAccess& table, std::span<const Index> rows, const std::vector<double>& targets,
                  std::vector<bool> is_free)
      : table_(table), is_free_(std::move(is_free)) {
    // The first rows tell enough. Ranks, unlike values, are not ruled by a few large ones.
    std::vector<double> known;
    for (std::size_t i = 0; i < rows.size() && known.size() < 20'000; ++i) {
      if (std::isnan(targets[i])) continue;
      rows_.push_back(rows[i]);
      known.push_back(targets[i]);
    }
    ranks_ = centred_ranks(known);
  }

  /// Or "".
  std::string warning_of_groups() const {
    std::string warning;
    Index best = 0;
    for (std::size_t position = 0; position < is_free_.size(); ++position) {
      const Column& column = table_.content().columns[position];
      if (!is_free_[position] || !repeats_often(column) ||
          ColumnJudge(table_, position, rows_).mostly_dates() || is_named_as_time(column.name))
        continue;
      const std::vector<Index> groups = groups_in(column, rows_);
      const Index count = count_groups(groups);
      if (count < 5 || 3 * count > 2 * std::ssize(rows_) || correlation_within(groups, count) < 0.2) continue;
      const bool is_label = labels_groups(column, count);
      // A few values are more often a treatment's, unless the name and the other columns agree.
      if (count < 8 && (!is_label || columns_fixed_by(position, groups, count) < 1)) continue;
      const Index merit = count + (is_label ? std::ssize(rows_) : 0);
      if (merit <= best || (!is_label && columns_fixed_by(position, groups, count) < 2)) continue;
      best = merit;
      warning = line("grouped by '", column.name,
                     "'. If new rows will be of new groups, use TableFitOptions::group '", column.name,
                     "', or the intervals will be too narrow");
    }
    return warning;
  }

  /// Or "".
  std::string warning_of_time() const {
    for (const bool by_name : {true, false}) {
      for (std::size_t position = 0; position < is_free_.size(); ++position) {
        if (!is_free_[position] || !looks_like_clock(position, by_name)) continue;
        const std::string& name = table_.content().columns[position].name;
        return line("ordered in time by '", name,
                    "'. If new rows will come later, use TableFitOptions::time '", name,
                    "', or the figures will be too good and the intervals too narrow");
      }
    }
    return "";
  }

 private:
  static std::string line(const auto&... parts) { return text("the rows look ", parts...); }

  static bool has_word(const std::string& name, std::initializer_list<std::string_view> words) {
    const std::string plain = plain_name(name);
    return std::ranges::any_of(words, [&](std::string_view word) {
      return plain == word || (word.size() > 3 && (plain.starts_with(word) || plain.ends_with(word)));
    });
  }

  static bool is_named_as_time(const std::string& name) {
    // Without a unit, as in t (s).
    return has_word(name.substr(0, name.find_first_of("([")),
                    {"t", "tms", "tsec", "ts", "time", "timestamp", "date", "day", "days", "hour", "week",
                     "month", "year", "step", "period", "epoch", "cycle", "seconds"});
  }

  /// A quick test that spares sorting each column of measurements.
  bool repeats_often(const Column& column) const {
    Index repeated = 0;
    for (std::size_t i = 0; i < std::min<std::size_t>(rows_.size(), 20); ++i) {
      const Index row = rows_[random_bits(0, i) % rows_.size()];
      const auto same = [&](Index other) {
        return other != row && column.is_number(other) && column.number(other) == column.number(row);
      };
      repeated += !column.is_number(row) || std::ranges::any_of(rows_, same) ? 1 : 0;
    }
    return repeated >= 5;
  }

  /// By its name, or by many codes such as P017.
  bool labels_groups(const Column& column, Index count) const {
    const auto is_code = [&](Index row) {
      return !column.is_number(row) && std::ranges::any_of(column.words(row), is_digit);
    };
    const std::string plain = plain_name(column.name);
    const bool names_a_unit =
        has_word(column.name, {"id", "patient", "subject", "participant", "person", "user", "customer",
                               "animal", "specimen", "device", "machine", "batch", "run", "site", "group"});
    const auto is_whole = [&](Index row) {
      return !column.is_number(row) || column.number(row) == std::round(column.number(row));
    };
    // The name patient_age is not a patient's label.
    const bool is_plain_label =
        !plain.ends_with("age") && !plain.ends_with("size") && std::ranges::all_of(rows_, is_whole);
    return ColumnJudge::ends_in_id(column.name) || (names_a_unit && is_plain_label) ||
           (count >= 20 && std::ranges::all_of(rows_, is_code));
  }

  /// How many other columns never change within a group, and often do between groups.
  Index columns_fixed_by(std::size_t position, const std::vector<Index>& groups, Index count) const {
    Index fixed = 0;
    // In a wide table, what describes the groups comes first.
    for (std::size_t other = 0; other < std::min<std::size_t>(is_free_.size(), 100); ++other) {
      if (other == position || !is_free_[other]) continue;
      const Column& column = table_.content().columns[other];
      const auto differ = [&](Index a, Index b) {
        return category_of(column, rows_[a]) != category_of(column, rows_[b]);
      };
      Index changes = 0;
      Index row = 0;
      for (Index previous = 0; row < std::ssize(rows_) && !differ(row, groups[row]); ++row) {
        if (groups[row] == row) changes += differ(row, std::exchange(previous, row)) ? 1 : 0;
      }
      fixed += row == std::ssize(rows_) && 4 * changes >= count ? 1 : 0;
    }
    return fixed;
  }

  /// The share of the targets' variance that lies between groups, less what chance would put there.
  double correlation_within(const std::vector<Index>& groups, Index count) const {
    const std::vector<Index> sizes = group_sizes(groups);
    std::vector<double> means(groups.size());
    for (std::size_t i = 0; i < groups.size(); ++i)
      means[groups[i]] += ranks_[i] / static_cast<double>(sizes[groups[i]]);
    double within = 0;
    double total = 0;
    for (std::size_t i = 0; i < groups.size(); ++i) {
      within += std::pow(ranks_[i] - means[groups[i]], 2);
      total += ranks_[i] * ranks_[i];
    }
    const auto rows = static_cast<double>(groups.size());
    return 1 - (within / (rows - static_cast<double>(count)) / (total / (rows - 1)));
  }

  /// With `by_name`: dates, or numbers in order under a name such as "hour". Without: any count of the rows,
  /// if targets follow each other closely.
  bool looks_like_clock(std::size_t position, bool by_name) const {
    const Column& column = table_.content().columns[position];
    const bool is_date = by_name && ColumnJudge(table_, position, rows_).mostly_dates();
    if (by_name && !is_date && !is_named_as_time(column.name)) return false;
    std::vector<double> times;
    for (const Index row : rows_) {
      const auto date =
          is_date ? parse_date(date_words(column, row), column.day_first.value_or(false)) : std::nullopt;
      if (!date && !column.is_number(row)) return false;
      times.push_back(date ? *date : column.number(row));
      const bool counts_rows = times.back() == std::round(times.back()) &&
                               (times.size() < 2 || times.back() > times[times.size() - 2]);
      if (!by_name && !counts_rows) return false;
    }
    if (count_groups(first_of_equal(times)) < (by_name ? 20 : 100)) return false;
    // A time of day comes round again, unless the rows follow it.
    const bool has_days = is_date && !are_times_of_day(std::ranges::min(times), std::ranges::max(times));
    if (!has_days && !std::ranges::is_sorted(times) && !std::ranges::is_sorted(times, std::greater()))
      return false;
    std::vector<double> in_order;
    for (const Index row : order_of(times)) in_order.push_back(ranks_[row]);
    return serial_correlation(in_order) > (by_name ? 0.3 : 0.8);
  }

  const TableAccess& table_;
  std::vector<bool> is_free_;
  std::vector<Index> rows_;
  /// Of the targets, about 0.
  std::vector<double> ranks_;
};

}  // namespace posta::detail

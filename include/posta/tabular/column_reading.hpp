#pragma once

#include <iomanip>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "posta/tabular/feature.hpp"

// Deciding from its cells what a column holds.
namespace posta::detail {

inline constexpr Index most_categories = 1000;

/// It reorders the values.
inline double quantile_of(std::vector<double>& values, double level) {
  const auto place = values.begin() + static_cast<Index>(level * static_cast<double>(values.size()));
  std::ranges::nth_element(values, place);
  return *place;
}

/// Where a few values set the deviation, standardising would leave the rest indistinguishable.
inline void compress_long_tail(Feature& feature, std::vector<double>& values) {
  const double low = quantile_of(values, 0.1);
  const double high = quantile_of(values, 0.9);
  // A Gaussian's deviation is 0.39 of that range.
  if (high == low || feature.deviation < 1.2 * (high - low)) return;
  const bool spans_magnitudes = low >= 0 && high - feature.median > 4 * (feature.median - low);
  if (spans_magnitudes) std::erase_if(values, [](double value) { return value <= 0; });
  feature.center = spans_magnitudes ? 0 : feature.median;
  feature.knee =
      std::max(spans_magnitudes ? quantile_of(values, 0.02) : high - low, 1e-100 * feature.deviation);
}

struct ColumnReading {
  /// Empty if the column is left out.
  std::optional<Feature> feature;
  /// For the user.
  std::string account;
};

class ColumnJudge {
 public:
  /// Only `rows` count.
  ColumnJudge(const TableAccess& table, std::size_t position, std::span<const Index> rows)
      : table_(table), position_(position), column_(table.usable(position)), rows_(rows) {
    for (const Index row : rows) {
      if (column_.is_number(row)) {
        ++numbers_;
      } else if (is_gap(column_, row)) {
        ++gaps_;
      } else {
        if (texts_++ == 0) first_text_ = row;
      }
    }
  }

  ColumnReading guess() const {
    if (numbers_ + texts_ == 0) return left_out("empty");
    if (texts_ == 0) return numbers_label_rows() ? left_out("row labels") : as_numbers();
    if (mostly_dates()) return as_dates();
    const std::map<std::string, Index> counts = count_categories();
    // As in 1, 2, 3 and 4+.
    const bool few_grades =
        counts.size() <= 12 && counts.at(category_of(column_, first_text_)) > 1 && 20 * texts_ >= numbers_;
    // As tickets 3101282 and PC 17599 are.
    const bool mixed_codes =
        10 * texts_ >= numbers_ &&
        count_different_texts(counts) > std::max<Index>(std::min<Index>(texts_, 2000) / 2, 5);
    if (numbers_ >= texts_ && !few_grades && !mixed_codes) refuse_text();
    if (seldom_repeats(counts) || (numbers_ >= texts_ && mixed_codes))
      return left_out(text("labels or other text that seldom repeats, such as '",
                           column_.words(first_text_).substr(0, 40), '\''));
    return as_categories();
  }

  ColumnReading as_numbers() const {
    if (texts_ > 0) refuse_text();
    return measured({.name = column_.name}, "number");
  }

  ColumnReading as_categories() const {
    const std::map<std::string, Index> counts = count_categories();
    if (std::ssize(counts) > most_categories)
      fail_in(table_.content().path, "column '", column_.name, "' has more than the limit of ",
              most_categories, " categories; group them, or name it in TableFitOptions::ignore");
    if (counts.size() == 1) return left_out("the same in every row");
    Feature feature{.name = column_.name, .kind = Feature::Kind::category};
    std::string shown;
    for (const auto& [category, count] : counts) {
      feature.categories.push_back(category);
      if (!category.empty() && shown.size() < 40)
        shown += (shown.empty() ? "" : ", ") + category.substr(0, 40);
      else if (!category.empty() && !shown.ends_with("..."))
        shown += ", ...";
    }
    const std::size_t named = counts.size() - (gaps_ > 0 ? 1 : 0);
    return {feature, text(named, named == 1 ? " category (" : " categories (", shown, ')',
                          gaps_ > 0 ? text("; ", gaps_, " missing, as one more") : "")};
  }

 private:
  static ColumnReading left_out(const std::string& reason) { return {std::nullopt, "left out: " + reason}; }

  [[noreturn]] void refuse_text() const {
    table_.refuse_as_number(column_, first_text_,
                            ", unlike most of the column; correct it, or name the column in "
                            "TableFitOptions::categorical or TableFitOptions::ignore");
  }

  /// It stops early, far enough past the limit to tell categories from labels.
  std::map<std::string, Index> count_categories() const {
    std::map<std::string, Index> counts;
    for (const Index row : rows_) {
      if (++counts[category_of(column_, row)] == 1 && std::ssize(counts) > 20 * most_categories) break;
    }
    return counts;
  }

  static Index count_different_texts(const std::map<std::string, Index>& counts) {
    return std::ranges::count_if(counts, [](const auto& entry) { return is_text(entry.first); });
  }

  static bool seldom_repeats(const std::map<std::string, Index>& counts) {
    Index seen = 0;
    Index alone = 0;
    for (const auto& [category, count] : counts) {
      seen += category.empty() ? 0 : count;
      alone += count == 1 ? 1 : 0;
    }
    return alone > 3 && 2 * alone > seen;
  }

  /// As house_id and houseID do, and acid and ACID do not.
  static bool ends_in_id(std::string_view name) {
    if (name.size() < 3 || !lowercase(name).ends_with("id")) return false;
    const char before = name[name.size() - 3];
    return plain_name({&before, 1}).empty() || (before >= 'a' && name[name.size() - 2] == 'I');
  }

  /// Whole numbers that never repeat, under a name such as id; or, with no header, a first column that
  /// counts.
  bool numbers_label_rows() const {
    if (!table_.content().has_header) {
      const double first = column_.number(rows_.front()) - static_cast<double>(rows_.front());
      const auto counts = [&](Index row) { return column_.number(row) == first + static_cast<double>(row); };
      return position_ == 0 && table_.content().columns.size() > 2 && (first == 0 || first == 1) &&
             std::ranges::all_of(rows_, counts);
    }
    const std::string name = plain_name(column_.name);
    const std::array names{"id",        "index", "idx",  "row",    "rowid", "rownames",
                           "rownumber", "no",    "nr",   "#",      "sno",   "serialno",
                           "s/n",       "slno",  "srno", "serial", "order", "obs"};
    if (std::ranges::count(names, name) == 0 && !ends_in_id(column_.name)) return false;
    const auto is_whole = [&](Index row) { return column_.number(row) == std::round(column_.number(row)); };
    return std::ranges::all_of(rows_, is_whole) && seldom_repeats(count_categories());
  }

  bool mostly_dates() const {
    Index tried = 0;
    Index dates = 0;
    Index near_misses = 0;
    for (std::size_t i = 0; i < rows_.size() && tried < 200; ++i) {
      if (is_gap(column_, rows_[i])) continue;
      const std::string_view cell = column_.words(rows_[i]);
      ++tried;
      if (parse_date(cell, true) || parse_date(cell, false)) {
        ++dates;
      } else if (std::ranges::any_of(cell, is_digit)) {
        ++near_misses;
      }
    }
    // Many near misses are something else, as the seasons 2011-12 and 2012-13 are.
    return 2 * dates > tried && 10 * near_misses <= tried;
  }

  ColumnReading as_dates() const {
    const DateOrder order = date_order_of(table_, column_, DateOrder::unknown);
    constexpr std::array accounts{"date", "date, day first", "date, month first"};
    return measured({.name = column_.name, .kind = Feature::Kind::date, .date_order = order},
                    accounts.at(static_cast<std::size_t>(order)));
  }

  ColumnReading measured(Feature feature, std::string account) const {
    std::vector<double> values;
    for (const Index row : rows_) {
      if (const double value = feature.read(table_, column_, row); !std::isnan(value))
        values.push_back(value);
    }
    if (values.empty()) return left_out("empty");
    std::tie(feature.lowest, feature.highest) = std::pair(std::ranges::min(values), std::ranges::max(values));
    if (feature.lowest == feature.highest && gaps_ == 0) return left_out("the same in every row");
    if (std::max(-feature.lowest, feature.highest) > 1e150)
      fail_in(table_.content().path, "column '", column_.name, "' has values beyond the limit of 1e150");
    const auto count = static_cast<double>(values.size());
    const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
    for (const double value : values) feature.deviation += (value - mean) * (value - mean) / count;
    feature.deviation = std::sqrt(feature.deviation);
    feature.median = quantile_of(values, 0.5);
    feature.flags_gaps = gaps_ > 0;
    const bool has_days = feature.kind == Feature::Kind::date && (feature.lowest < -1 || feature.highest > 2);
    const auto shown = has_days ? date_text : plain_text;
    account += text(", ", shown(feature.lowest), " to ", shown(feature.highest));
    compress_long_tail(feature, values);
    if (feature.knee > 0) account += "; its long tail is compressed";
    if (gaps_ > 0) account += text("; ", gaps_, " missing, filled with the median and flagged");
    return {feature, account};
  }

  const TableAccess& table_;
  std::size_t position_;
  const Column& column_;
  std::span<const Index> rows_;
  Index numbers_ = 0;
  Index gaps_ = 0;
  Index texts_ = 0;
  Index first_text_ = 0;
};

}  // namespace posta::detail

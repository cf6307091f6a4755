#pragma once

#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <vector>

#include "posta/tabular/calendar_reading.hpp"
#include "posta/tabular/spellings.hpp"

// Deciding from its cells what a column holds.
namespace posta::detail {

inline constexpr Index most_categories = 200'000;

/// Where categories are many, only the commonest have rows enough for an input of their own.
inline void flag_common_categories(Feature& feature, const std::vector<double>& counts) {
  constexpr std::size_t few = 32;
  constexpr double fewest_rows = 40;
  constexpr std::size_t most_flags = 200;
  if (counts.size() <= few) return;
  feature.has_effects = true;
  const std::vector<Index> order = order_of(counts);
  for (const Index position : order | std::views::reverse | std::views::take(most_flags)) {
    if (counts[position] >= fewest_rows) feature.flagged.push_back(position);
  }
  std::ranges::sort(feature.flagged);
}

/// Where a few values set the deviation, standardising would leave the rest indistinguishable.
inline void compress_long_tail(Feature& feature, std::vector<double> values) {
  const double low = quantile_of(values, 0.1);
  const double high = quantile_of(values, 0.9);
  // A Gaussian's deviation is 0.39 of that range.
  if (high == low || feature.deviation < 1.2 * (high - low)) return;
  const bool spans_magnitudes = low >= 0 && high - feature.median > 4 * (feature.median - low);
  if (spans_magnitudes) {
    std::erase_if(values, [](double value) { return value <= 0; });
    feature.center = 0;
    feature.knee = quantile_of(values, 0.02);
  } else {
    feature.center = feature.median;
    feature.knee = high - low;
  }
  feature.knee = std::max(feature.knee, 1e-100 * feature.deviation);
}

struct ColumnReading {
  /// None if the column is left out.
  std::vector<Feature> features;
  /// Tells the user how the column was read.
  std::string account;
  std::vector<std::string> warnings{};
};

/// What ends a warning of a guess that the user can overrule.
inline constexpr const char* literal_advice =
    "; to take the column as written, name it in TableFitOptions::literal";

class ColumnJudge {
 public:
  /// Only `rows` count. Any `targets` have a row for each of them.
  ColumnJudge(const TableAccess& table, std::size_t position, std::span<const Index> rows,
              Tensor<double> targets = {}, bool is_literal = false)
      : table_(table),
        position_(position),
        column_(table.usable(position)),
        rows_(rows),
        targets_(std::move(targets)),
        is_literal_(is_literal) {
    for (const Index row : rows) {
      if (column_.is_number(row)) {
        ++numbers_;
      } else if (!is_gap(column_, row)) {
        if (texts_ == 0) first_text_ = row;
        ++texts_;
      }
    }
  }

  ColumnReading guess() const {
    if (numbers_ + texts_ == 0) {
      const ColumnReading kinds_of_gap = as_categories();
      return kinds_of_gap.features.empty() ? left_out("empty") : kinds_of_gap;
    }
    if (texts_ == 0 && mostly_dates()) return as_dates();
    if (texts_ == 0 && numbers_label_rows()) return left_out("row labels");
    if (texts_ == 0) return numbers_are_codes() ? as_numbers_and_categories() : as_numbers();
    if (mostly_dates()) return as_dates();
    const std::map<std::string, Index> counts = count_categories();
    const bool mostly_numbers = numbers_ >= texts_;
    if (mostly_numbers && !holds_grades(counts) && !holds_codes(counts)) refuse_text();
    if (seldom_repeats(counts) || (mostly_numbers && holds_codes(counts))) return as_labels();
    return as_categories();
  }

  ColumnReading as_numbers() const {
    if (texts_ > 0) refuse_text();
    Feature feature{.name = column_.name};
    if (!is_literal_) feature.missing_codes = missing_codes_in(numbers_in(column_));
    if (column_.units().size() == 1) feature.unit = column_.units().front();
    ColumnReading reading = measured(feature, "number");
    if (reading.features.empty()) return reading;
    add_marks(reading);
    if (is_literal_) return reading;

    if (!feature.missing_codes.empty())
      reading.warnings.push_back(text(describe_codes(table_.content(), column_, feature.missing_codes),
                                      ", and is read as a gap", literal_advice));
    if (const std::vector<Index> wild = wild_among(numbers_in(column_, feature.missing_codes)); !wild.empty())
      reading.warnings.push_back(describe_wild(table_.content(), column_, wild));
    return reading;
  }

  ColumnReading as_categories() const {
    Feature feature{.name = column_.name, .kind = Feature::Kind::category};
    std::vector<std::string> warnings;
    if (std::ssize(count_categories()) <= most_categories)
      SpellingJudge(column_, rows_, targets_).settle(feature, is_literal_, warnings);
    if (feature.categories.empty() || std::ssize(feature.categories) > most_categories)
      fail_in(table_.content().path, "column '", column_.name, "' has more than the limit of ",
              most_categories, " categories; group them, or name it in TableFitOptions::ignore");
    if (feature.categories.size() == 1) return {{}, "left out: the same in every row", warnings};
    std::vector<double> counts(feature.categories.size());
    for (const Index row : rows_)
      counts.at(static_cast<std::size_t>(feature.read_category(column_, row))) += 1;
    flag_common_categories(feature, counts);
    std::string shown;
    for (const std::string& category : feature.categories) {
      if (category.empty()) continue;
      if (shown.size() < 40) {
        shown += (shown.empty() ? "" : ", ") + category.substr(0, 40);
      } else if (!shown.ends_with("...")) {
        shown += ", ...";
      }
    }
    const bool has_gaps = feature.categories.front().empty();
    const std::size_t named = feature.categories.size() - (has_gaps ? 1 : 0);
    return {{feature},
            text(named, named == 1 ? " category (" : " categories (", shown, ')',
                 has_gaps ? text("; ", plain_text(counts.front()), " missing, as one more") : "",
                 feature.has_effects ? "; each is given by its effect on the target" : ""),
            warnings};
  }

  bool mostly_dates() const {
    // Numbers are dates only if all are.
    if (texts_ == 0)
      return numbers_ > 0 && std::ranges::all_of(rows_, [&](Index row) {
               return is_gap(column_, row) || parse_date(date_words(column_, row), false);
             });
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

  /// As house_id and houseID do, and acid and ACID do not.
  static bool ends_in_id(std::string_view name) {
    if (name.size() < 3 || !lowercase(name).ends_with("id")) return false;
    const char before = name[name.size() - 3];
    const bool follows_separator = plain_name({&before, 1}).empty();
    const bool is_camel_case = before >= 'a' && name[name.size() - 2] == 'I';
    return follows_separator || is_camel_case;
  }

 private:
  static ColumnReading left_out(const std::string& reason) { return {{}, "left out: " + reason}; }

  ColumnReading as_labels() const {
    const std::string_view first = column_.words(first_text_);
    ColumnReading reading =
        left_out(text("labels or other text that seldom repeats, such as '", first.substr(0, 40), '\''));
    const std::string_view unit =
        first.substr(std::min(first.find_first_not_of("0123456789.,+- "), first.size()));
    const Index measures = std::ranges::count_if(rows_, [&](Index row) {
      const std::string_view cell = column_.words(row);
      return cell.ends_with(unit) && is_number(trim(cell.substr(0, cell.size() - unit.size())));
    });
    if (2 * measures > texts_)
      reading.warnings.push_back(text("column '", column_.name, "' is left out, but looks like numbers in '",
                                      unit.substr(0, 40), "'; take that out of its cells"));
    return reading;
  }

  /// Currencies, and gaps of different kinds, would be lost in one number and one flag.
  void add_marks(ColumnReading& reading) const {
    const Feature& number = reading.features.front();
    if (!number.flags_gaps && column_.units().empty()) return;
    std::set<std::string> marks;
    std::set<std::string> kinds_of_gap;
    for (const Index row : rows_) {
      marks.insert(number.mark_of(column_, row));
      if (std::isnan(number.read(table_, column_, row))) kinds_of_gap.insert(number.mark_of(column_, row));
    }
    const std::string mixed = describe_mixed_units(column_);
    if (mixed.empty() && kinds_of_gap.size() < 2) return;
    if (!mixed.empty())
      reading.warnings.push_back(mixed + "; the sign is one more input, but nothing is converted");
    reading.account += mixed.empty() ? "; kinds of gap are told apart" : "; signs are told apart";
    reading.features.push_back({.name = column_.name,
                                .kind = Feature::Kind::mark,
                                .categories = {marks.begin(), marks.end()},
                                .missing_codes = number.missing_codes});
  }

  [[noreturn]] void refuse_text() const {
    table_.refuse_as_number(column_, first_text_,
                            text(numbers_ >= texts_ ? ", unlike most of the column" : "",
                                 "; correct it, empty it if it is unknown, or name the column in "
                                 "TableFitOptions::categorical or TableFitOptions::ignore"));
  }

  /// Counting stops past the limit on categories.
  std::map<std::string, Index> count_categories() const {
    std::map<std::string, Index> counts;
    for (const Index row : rows_) {
      ++counts[category_of(column_, row)];
      if (std::ssize(counts) > most_categories) break;
    }
    return counts;
  }

  /// A few grades of which some are text, as in 1, 2, 3 and 4+. A typing error would be rarer.
  bool holds_grades(const std::map<std::string, Index>& counts) const {
    return counts.size() <= 12 && counts.at(category_of(column_, first_text_)) > 1 && 20 * texts_ >= numbers_;
  }

  /// Codes of which some happen to be numbers, as the tickets 3101282 and PC 17599 are.
  bool holds_codes(const std::map<std::string, Index>& counts) const {
    const Index different_texts =
        std::ranges::count_if(counts, [](const auto& entry) { return is_text(entry.first); });
    const bool texts_vary = different_texts > std::max<Index>(std::min<Index>(texts_, 2000) / 2, 5);
    return 10 * texts_ >= numbers_ && texts_vary;
  }

  static bool seldom_repeats(const std::map<std::string, Index>& counts) {
    Index filled = 0;
    Index singletons = 0;
    for (const auto& [category, count] : counts) {
      if (!category.empty()) filled += count;
      if (count == 1) ++singletons;
    }
    return singletons > 3 && 2 * singletons > filled;
  }

  /// Whether the column is the first of three or more, and counts the rows from 0 or 1.
  bool counts_rows() const {
    if (position_ != 0 || table_.content().columns.size() < 3) return false;
    const double start = column_.number(rows_.front()) - static_cast<double>(rows_.front());
    const auto is_in_step = [&](Index row) {
      return column_.number(row) == start + static_cast<double>(row);
    };
    return (start == 0 || start == 1) && std::ranges::all_of(rows_, is_in_step);
  }

  /// Whole numbers that seldom repeat, under a name such as id; or, with no header, a count of the rows.
  bool numbers_label_rows() const {
    if (!table_.content().has_header) return counts_rows();
    const std::string name = plain_name(column_.name);
    const std::array names{"id",        "index", "idx",  "row",    "rowid", "rownames",
                           "rownumber", "no",    "nr",   "#",      "sno",   "serialno",
                           "s/n",       "slno",  "srno", "serial", "order", "obs"};
    if (std::ranges::count(names, name) == 0 && !ends_in_id(column_.name)) return false;
    return std::ranges::all_of(rows_, [&](Index row) { return is_whole(row); }) &&
           seldom_repeats(count_categories());
  }

  bool is_whole(Index row) const { return column_.number(row) == std::round(column_.number(row)); }

  /// Whole numbers that repeat, under a name such as postcode or shop_id.
  bool numbers_are_codes() const {
    const std::string name = plain_name(column_.name);
    const std::array names{"id", "zip", "plz", "postal", "store", "shop", "site", "station", "fips"};
    if (std::ranges::count(names, name) == 0 && !name.ends_with("code") && !ends_in_id(column_.name))
      return false;
    if (!std::ranges::all_of(rows_, [&](Index row) { return is_whole(row) || is_gap(column_, row); }))
      return false;
    const std::map<std::string, Index> counts = count_categories();
    return counts.size() > 3 && std::ssize(counts) <= most_categories && !seldom_repeats(counts);
  }

  /// Like codes are often near each other, so their size is kept too.
  ColumnReading as_numbers_and_categories() const {
    ColumnReading reading = as_numbers();
    const ColumnReading codes = as_categories();
    reading.features.insert(reading.features.end(), codes.features.begin(), codes.features.end());
    reading.account += "; also " + codes.account;
    return reading;
  }

  ColumnReading as_dates() const {
    const DateOrder order = date_order_of(table_, column_, DateOrder::unknown);
    constexpr std::array accounts{"date", "date, day first", "date, month first"};
    return measured({.name = column_.name, .kind = Feature::Kind::date, .date_order = order},
                    accounts.at(static_cast<std::size_t>(order)));
  }

  /// Fills in the statistics of a number or a date, and adds them to the account.
  ColumnReading measured(Feature feature, std::string account) const {
    std::vector<double> values;
    for (const Index row : rows_) {
      if (const double value = feature.read(table_, column_, row); !std::isnan(value))
        values.push_back(value);
    }
    if (values.empty()) return left_out("empty");
    const std::size_t gaps = rows_.size() - values.size();
    feature.lowest = std::ranges::min(values);
    feature.highest = std::ranges::max(values);
    if (feature.lowest == feature.highest && gaps == 0 && column_.units().size() < 2)
      return left_out("the same in every row");
    if (std::max(-feature.lowest, feature.highest) > 1e150)
      fail_in(table_.content().path, "column '", column_.name, "' has values beyond the limit of 1e150");
    const auto count = static_cast<double>(values.size());
    const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
    double variance = 0;
    for (const double value : values) variance += (value - mean) * (value - mean) / count;
    feature.deviation = std::sqrt(variance);
    feature.median = quantile_of(values, 0.5);
    feature.flags_gaps = gaps > 0;
    auto shown = feature.kind == Feature::Kind::date ? date_text : plain_text;
    if (feature.kind == Feature::Kind::date && are_times_of_day(feature.lowest, feature.highest))
      std::tie(account, shown) = std::pair("time of day", &time_of_day_text);
    account += text(", ", shown(feature.lowest), " to ", shown(feature.highest));
    compress_long_tail(feature, values);
    if (feature.knee > 0) account += "; its long tail is compressed";
    if (gaps > 0) account += text("; ", gaps, " missing, filled with the median and flagged");
    ColumnReading reading{{feature}, account};
    if (feature.kind == Feature::Kind::date)
      CalendarJudge(feature, values).add_features(reading.features, reading.account);
    return reading;
  }

  const TableAccess& table_;
  std::size_t position_;
  const Column& column_;
  std::span<const Index> rows_;
  Tensor<double> targets_;
  bool is_literal_;
  Index numbers_ = 0;
  Index texts_ = 0;
  Index first_text_ = 0;
};

}  // namespace posta::detail

#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>
#include <string>
#include <vector>

#include "posta/core/settings.hpp"
#include "posta/csv/date.hpp"
#include "posta/csv/table.hpp"
#include "posta/tabular/calendar.hpp"

namespace posta::detail {

inline constexpr double no_value = std::numeric_limits<double>::quiet_NaN();

inline bool is_gap(const Column& column, Index row) {
  return !column.is_number(row) && (is_missing(column.words(row)) || is_failed_formula(column.words(row)));
}

/// Case does not tell categories apart, nor does the way that a number is written. A gap gives "".
inline std::string category_of(const Column& column, Index row) {
  // Adding 0 turns -0 into 0.
  if (column.is_number(row)) return plain_text(column.number(row) + 0.0);
  return is_gap(column, row) ? "" : folded(column.words(row));
}

/// Programs write a flag as false and true, or as 0 and 1. Empty for anything else.
inline std::string_view other_form_of_truth(std::string_view category) {
  constexpr std::array<std::string_view, 4> forms{"false", "true", "0", "1"};
  const std::size_t place = std::ranges::find(forms, category) - forms.begin();
  return place < forms.size() ? forms[(place + 2) % forms.size()] : "";
}

/// Text as written. Of a number's spelling only the length is known, which tells 1.10 from 1.1.
inline std::string spelling_of(const Column& column, Index row) {
  if (!column.is_number(row)) return std::string(column.words(row));
  return category_of(column, row)
      .append(" in ")
      .append(std::to_string(column.length(row)))
      .append(" characters");
}

/// A cell's text, or for a number such as 20240131 the date that it may be.
inline std::string date_words(const Column& column, Index row) {
  const double number = column.number(row);
  if (number >= 19'000'101 && number <= 21'001'231 && number == std::round(number))
    return plain_text(number).insert(6, 1, '-').insert(4, 1, '-');
  return std::string(column.words(row));
}

enum class DateOrder : std::uint8_t { unknown, day_first, month_first };

template <>
inline constexpr std::array enum_names<DateOrder>{"unknown", "day_first", "month_first"};

/// What a column's 01/02/2024 means: what the user said, or else `usual`, or else what its other dates show.
inline DateOrder date_order_of(const TableAccess& table, const Column& column, DateOrder usual) {
  const auto order = [](bool day_first) { return day_first ? DateOrder::day_first : DateOrder::month_first; };
  if (const auto& given = table.content().day_first) return order(*given);
  if (usual != DateOrder::unknown) return usual;
  if (column.day_first) return order(*column.day_first);
  for (Index row = 0; row < column.size(); ++row) {
    if (parse_date(column.words(row), true) == parse_date(column.words(row), false)) continue;
    fail_in(
        table.content().path, table.place(row), ", column '", column.name, "': '", column.words(row),
        "' could have the day or the month first; write dates as 2024-01-31, or set TableOptions::day_first");
  }
  return DateOrder::unknown;
}

/// What a network sees of the columns that run with time: nothing, their values up to the end of its training
/// rows, or all of them.
enum class Clock : std::uint8_t { ignored, held, followed };

/// How one column of a table becomes inputs of a network.
struct Feature {
  /// A `mark` goes with a column of numbers, and is each cell's currency or its kind of gap, as a category.
  /// A `cycle` and a `calendar` go with a column of dates, and are a `part` of each: a phase, or a category.
  enum class Kind : std::uint8_t { number, date, category, mark, cycle, calendar };

  std::string name{};
  Kind kind = Kind::number;
  /// Sorted. Unless it `has_effects`, each has an input of its own, which is 1 or 0.
  std::vector<std::string> categories{};
  /// Stands in for a missing number or date.
  double median = 0;
  /// Whether a second input is 1 where the first was missing.
  bool flags_gaps = false;
  DateOrder date_order = DateOrder::unknown;
  /// The range and the standard deviation of the training rows.
  double lowest = 0;
  double highest = 0;
  double deviation = 0;
  /// If `knee` is not 0, the input is asinh((value - center) / knee): linear near the center, and logarithmic
  /// beyond.
  double center = 0;
  double knee = 0;
  /// A clock's values are clamped to these, so that the network never sees it run on.
  double earliest = -std::numeric_limits<double>::infinity();
  double latest = std::numeric_limits<double>::infinity();
  /// Numbers that stand for a gap, such as -999.
  std::vector<double> missing_codes{};
  /// The currency or percent sign of the training rows, if they had just one.
  std::string unit{};
  /// Sorted: the categories' cells as the training rows had them. Release 1.0 kept none.
  std::vector<std::string> spellings{};

  DatePart part = DatePart::whole;
  /// Of many categories, only those at the sorted positions `flagged` have such an input.
  bool has_effects = false;
  std::vector<Index> flagged{};
  /// Further inputs for each category: how familiar it is, and what it adds to each target.
  std::vector<double> effects{};
  /// How far a new category is from the training rows, as a `Separation`'s excess.
  double distance_if_new = 0;

  /// A cycle's are the sine and cosine of its phase, and of twice that.
  static constexpr Index cycle_width = 4;

  bool has_categories() const {
    return kind == Kind::category || kind == Kind::mark || kind == Kind::calendar;
  }
  bool reads_dates() const { return kind == Kind::date || part != DatePart::whole; }
  bool is_code(double value) const { return std::ranges::count(missing_codes, value) > 0; }

  std::string mark_of(const Column& column, Index row) const {
    if (is_code(column.number(row))) return plain_text(column.number(row));
    return may_be_value(column.words(row)) ? folded(column.words(row)) : std::string(column.unit(row));
  }

  Index effect_width() const { return has_effects ? std::ssize(effects) / std::ssize(categories) : 0; }

  Index width() const {
    if (has_effects) return std::ssize(flagged) + effect_width();
    if (has_categories()) return std::ssize(categories);
    return kind == Kind::cycle ? cycle_width : 1 + (flags_gaps ? 1 : 0);
  }

  /// False for one that a damaged file describes.
  bool is_sound(std::size_t targets) const {
    const bool needs_part = kind == Kind::cycle || kind == Kind::calendar;
    if (needs_part == (part == DatePart::whole) || has_categories() == categories.empty()) return false;
    if (has_effects && (!has_categories() || effects.size() != categories.size() * (1 + targets)))
      return false;
    return lowest <= highest && deviation >= 0 && knee >= 0 && earliest <= latest && distance_if_new >= 0 &&
           std::ranges::is_sorted(categories) && std::ranges::is_sorted(spellings) &&
           std::ranges::is_sorted(flagged);
  }

  bool is_far_out(double value) const {
    value = std::clamp(value, earliest, latest);
    return value < lowest - (2 * deviation) || value > highest + (2 * deviation);
  }

  /// A cell as one number: its value or its category's position, and NaN for a gap or an unknown category.
  double read(const TableAccess& table, const Column& column, Index row) const {
    if (kind == Kind::mark) return position_of(mark_of(column, row));
    if (kind == Kind::category) return read_category(column, row);
    if (is_gap(column, row) || is_code(column.number(row))) return no_value;
    if (reads_dates()) return part_of(read_date(table, column, row));
    if (column.is_number(row)) return column.number(row);
    const std::string_view digit = other_form_of_truth(folded(column.words(row)));
    if (digit.empty()) table.refuse_as_number(column, row);
    return digit == "1" ? 1 : 0;
  }

  double part_of(double date) const {
    if (kind == Kind::date) return date;
    return kind == Kind::cycle ? phase_of(date, part) : position_of(calendar_name(date, part));
  }

  double position_of(std::string_view category) const {
    const auto found = std::lower_bound(categories.begin(), categories.end(), category);
    if (found == categories.end() || *found != category) return no_value;
    return static_cast<double>(found - categories.begin());
  }

  /// A spelling that the training rows showed to be a value of its own is a category as written.
  double read_category(const Column& column, Index row) const {
    const std::string_view words = column.words(row);
    double position = position_of(spelling_of(column, row));
    if (std::isnan(position) && may_be_value(words)) position = position_of(folded(words));
    if (!std::isnan(position)) return position;
    const std::string category = category_of(column, row);
    position = position_of(category);
    const std::string_view truth = other_form_of_truth(category);
    return std::isnan(position) && !truth.empty() ? position_of(truth) : position;
  }

  double read_date(const TableAccess& table, const Column& column, Index row) const {
    const bool day_first = date_order == DateOrder::day_first;
    const auto date = parse_date(date_words(column, row), day_first);
    if (date) return *date;
    const bool other_order = parse_date(column.words(row), !day_first).has_value();
    fail_in(
        table.content().path, table.place(row), ", column '", column.name, "': '", column.shown(row),
        "' is not a date",
        other_order
            ? text(" with the ", day_first ? "day" : "month",
                   " first, as the others are; if they are not, set TableOptions::day_first")
            : "; correct it, or name the column in TableFitOptions::categorical or TableFitOptions::ignore");
  }

  /// Writes the `width()` inputs, which are 0 at first, for what `read` gave.
  void expand(double value, double* inputs) const {
    const bool gap = std::isnan(value);
    if (kind != Kind::number && kind != Kind::date) {
      if (!gap && kind == Kind::cycle) expand_phase(value, inputs);
      if (!gap && has_categories()) expand_category(static_cast<Index>(value), inputs);
      return;
    }
    // Further out, a float would overflow.
    inputs[0] = gap ? median : std::clamp(value, lowest - (1e6 * deviation), highest + (1e6 * deviation));
    inputs[0] = std::clamp(inputs[0], earliest, latest);
    if (knee > 0) inputs[0] = std::asinh((inputs[0] - center) / knee);
    if (flags_gaps) inputs[1] = gap ? 1 : 0;
  }

  static void expand_phase(double phase, double* inputs) {
    const double sine = std::sin(2 * std::numbers::pi * phase);
    const double cosine = std::cos(2 * std::numbers::pi * phase);
    std::ranges::copy(std::array{sine, cosine, 2 * sine * cosine, 1 - (2 * sine * sine)}, inputs);
  }

  void expand_category(Index position, double* inputs) const {
    if (!has_effects) {
      inputs[position] = 1;
      return;
    }
    const auto flag = std::ranges::lower_bound(flagged, position);
    if (flag != flagged.end() && *flag == position) inputs[flag - flagged.begin()] = 1;
    std::copy_n(&effects[position * effect_width()], effect_width(), inputs + flagged.size());
  }
};

template <>
inline constexpr std::array enum_names<Feature::Kind>{"number", "date",  "category",
                                                      "mark",   "cycle", "calendar"};

template <>
struct Fields<Feature> {
  static void each(auto& self, const auto& visit) {
    visit("name", self.name);
    visit("kind", self.kind);
    visit("categories", self.categories);
    visit("median", self.median);
    visit("flags_gaps", self.flags_gaps);
    visit("date_order", self.date_order);
    visit("lowest", self.lowest);
    visit("highest", self.highest);
    visit("deviation", self.deviation);
    visit("center", self.center);
    visit("knee", self.knee);
    visit("earliest", self.earliest, IfAbsent{-std::numeric_limits<double>::infinity()});
    visit("latest", self.latest, IfAbsent{std::numeric_limits<double>::infinity()});
    visit("missing_codes", self.missing_codes, IfAbsent{std::vector<double>()});
    visit("unit", self.unit, IfAbsent{std::string()});
    visit("spellings", self.spellings, IfAbsent{std::vector<std::string>()});
    visit("part", self.part, IfAbsent{DatePart::whole});
    visit("has_effects", self.has_effects, IfAbsent{false});
    visit("flagged", self.flagged, IfAbsent{std::vector<Index>()});
    visit("effects", self.effects, IfAbsent{std::vector<double>()});
    visit("distance_if_new", self.distance_if_new, IfAbsent{0.0});
  }
};

inline Index width_of(const std::vector<Feature>& features) {
  Index width = 0;
  for (const Feature& feature : features) width += feature.width();
  return width;
}

/// A network's inputs for some rows of `cells`, which holds what each feature's `read` gave.
inline Tensor<double> expand_rows(const std::vector<Feature>& features, const Tensor<double>& cells,
                                  std::span<const Index> rows) {
  const Index width = width_of(features);
  auto inputs = Tensor<double>::zeros({std::ssize(rows), width});
  double* first = inputs.data();
  for (const double* column = cells.data(); const Feature& feature : features) {
    for (Index i = 0; const Index row : rows)
      feature.expand(column[row * std::ssize(features)], first + (i++ * width));
    ++column;
    first += feature.width();
  }
  return inputs;
}

}  // namespace posta::detail

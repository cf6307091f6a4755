#pragma once

#include <string>

#include "posta/onnx/value.hpp"
#include "posta/tabular/feature.hpp"

// Dates that are written in digits, from strings [rows] to days since 1970.
namespace posta::detail::onnx {

inline Value matches(const Value& text, const std::string& pattern) {
  return condition("RegexFullMatch", {text}, {{"pattern", pattern.c_str()}});
}

inline Value joined(const Value& front, const Value& back) { return node("StringConcat", {front, back}); }

/// Without blanks at either end. One more row makes sure of a column.
inline Value trimmed(const Value& text) {
  const Value longer = concat({text, text.words("x", {1})}, 0);
  const Names results = text.graph->node("StringSplit", {longer.name}, {{"maxsplit", 0}}, 2);
  return pick(slice({*text.graph, results.front(), Type::string}, 0, 0, -1), 1, 0);
}

/// What stands before and after the first of any of the `marks`. A string has only one kind of them.
inline std::array<Value, 2> cut(const Value& text, std::string_view marks) {
  const std::string mark(1, marks.front());
  // One more row makes sure of two columns.
  const Value longer = concat({text, text.words('x' + mark + 'x', {1})}, 0);
  const Names results =
      text.graph->node("StringSplit", {longer.name}, {{"delimiter", mark.c_str()}, {"maxsplit", 1}}, 2);
  const Value halves = slice({*text.graph, results.front(), Type::string}, 0, 0, -1);
  if (marks.size() == 1) return {pick(halves, 1, 0), pick(halves, 1, 1)};
  const auto [head, tail] = cut(pick(halves, 1, 0), marks.substr(1));
  return {head, joined(tail, pick(halves, 1, 1))};
}

/// 0 for no digits.
inline Value number_in(const Value& digits) { return cast(joined(digits.words("0"), digits), Type::float64); }

inline Value remainder(const Value& x, double divisor) { return x - (divisor * floor(x / divisor)); }

/// These two count years from March, as Howard Hinnant's algorithms do.
inline Value days_of(const Value& year, const Value& month, const Value& day) {
  const Value years = year - select(month < 3, 1, 0);
  const Value in_year = floor(((153 * remainder(month - 3, 12)) + 2) / 5) + day - 1;
  return (365 * years) + floor(years / 4) - floor(years / 100) + floor(years / 400) + in_year - 719'468;
}

inline std::array<Value, 2> month_and_day(const Value& days) {
  const Value in_era = remainder(days + 719'468, 146'097);
  const Value years =
      floor((in_era - floor(in_era / 1460) + floor(in_era / 36'524) - floor(in_era / 146'096)) / 365);
  const Value in_year = in_era - (365 * years) - floor(years / 4) + floor(years / 100);
  const Value months = floor(((5 * in_year) + 2) / 153);
  return {remainder(months + 2, 12) + 1, in_year - floor(((153 * months) + 2) / 5) + 1};
}

/// Of 14:30 or 14:30:05.25.
inline Value share_of_day(const Value& time) {
  const auto [hours, rest] = cut(time, ":");
  const auto [minutes, seconds] = cut(rest, ":");
  return (number_in(hours) + ((number_in(minutes) + (number_in(seconds) / 60)) / 60)) / 24;
}

/// Of 01:30, 0130 or 01.
inline Value share_of_offset(const Value& offset) {
  const Value share = share_of_day(offset);
  const Value digits = floor((24 * share) + 0.5);
  return select(matches(offset, R"(\d{4})"), (floor(digits / 100) + (remainder(digits, 100) / 60)) / 24,
                share);
}

inline Value day_in(const Value& date, DateOrder order, const std::string& cause) {
  const auto [front, rest] = cut(date, "-/.");
  const auto [middle, back] = cut(rest, "-/.");
  const Value a = number_in(front);
  const Value b = number_in(middle);
  const Value c = number_in(back);
  const Value is_packed = matches(date, R"(\d{8})");
  const Value is_year_first = matches(date, R"(\d{4}\D.*)");
  const Value is_day_first = matches(date, order == DateOrder::day_first ? ".*" : R"(.*\..*)");
  const auto part = [&](const Value& packed, const Value& year_first, const Value& year_last) {
    return select(is_packed, packed, select(is_year_first, year_first, year_last));
  };
  const Value year = part(floor(a / 10'000), a, select(c < 69, c + 2000, select(c < 100, c + 1900, c)));
  const Value month = part(remainder(floor(a / 100), 100), b, select(is_day_first, b, a));
  const Value day = part(remainder(a, 100), select(back == back.words(""), 1, c), select(is_day_first, a, b));
  const Value days = days_of(year, month, day);
  const auto [true_month, true_day] = month_and_day(days);
  return checked(days, true_month == month && true_day == day, cause);
}

/// Any value stands at a gap.
inline Value days_in(const Value& cells, const Value& is_gap, const Feature& feature) {
  const std::string cause = "column '" + printable(feature.name) + "': a date is not as in 2024-01-31 14:30";
  const std::string mark = feature.date_order == DateOrder::unknown ? "[.]" : "[-/.]";
  const std::string date = R"((\d{8}|\d{4}(-\d\d?){1,2}|\d{4}(/\d\d?){2}|\d{4}([.]\d\d?){2}|(\d\d?)" + mark +
                           R"(){2}\d\d(\d\d)?))";
  const std::string time = R"(([01]?\d|2[0-4]):[0-5]\d(:([0-5]\d|60)([.]\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)";
  const Value whole = select(matches(cells, time), joined(cells.words("1970-01-01 "), cells), cells);
  const Value is_date = matches(whole, date + "([T ]" + time + ")?");
  const auto [day, zoned] = cut(select(is_date, whole, cells.words("1970-01-01")), "T ");
  const auto [rest, east] = cut(cut(zoned, "Z")[0], "+");
  const auto [clock, west] = cut(rest, "-");
  const Value days = day_in(day, feature.date_order, cause) + share_of_day(clock) - share_of_offset(east) +
                     share_of_offset(west);
  return checked(days, is_date || is_gap, cause);
}

}  // namespace posta::detail::onnx

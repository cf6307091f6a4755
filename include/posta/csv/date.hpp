#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "posta/csv/cell.hpp"

// Dates and times of day as numbers.
namespace posta::detail {

/// Takes the digits from the front.
inline std::string_view take_digits(std::string_view& words) {
  const std::string_view digits = words.substr(0, words.find_first_not_of("0123456789"));
  words.remove_prefix(digits.size());
  return digits;
}

/// Lowered text such as 14:30, 2:30:05.25 pm or 14:30:00+01:00, as a share of the day in UTC.
inline std::optional<double> parse_time(std::string_view words) {
  const auto take = [&](std::string_view start) {
    const bool found = words.starts_with(start);
    if (found) words = trim(words.substr(start.size()));
    return found;
  };
  const auto number = [](std::string_view digits) { return parse_number<double>(digits).value_or(99); };
  double hours = number(take_digits(words));
  const double minutes = take(":") ? number(take_digits(words)) : 99;
  double seconds = 0;
  if (take(":")) {
    const std::string_view digits = words.substr(0, words.find_first_not_of("0123456789."));
    seconds = number(digits);
    words.remove_prefix(digits.size());
  }
  if (hours > 24 || minutes > 59 || seconds >= 61) return std::nullopt;
  words = trim(words);
  if (const bool afternoon = take("pm"); afternoon || take("am"))
    hours = std::fmod(hours, 12) + (afternoon ? 12 : 0);
  for (const auto& [zone, offset] : {std::pair("z", 0),
                                     {"utc", 0},
                                     {"gmt", 0},
                                     {"cet", 1},
                                     {"cest", 2},
                                     {"est", -5},
                                     {"edt", -4},
                                     {"pst", -8},
                                     {"pdt", -7}})
    hours -= take(zone) ? offset : 0;
  if (const bool east = take("+"); east || take("-")) {
    std::string digits(std::exchange(words, {}));
    std::erase(digits, ':');
    const auto offset = parse_number<unsigned>(digits.size() == 2 ? digits + "00" : digits);
    if (!offset) return std::nullopt;
    hours -= (east ? 1 : -1) * (std::floor(*offset / 100.0) + (*offset % 100 / 60.0));
  }
  return words.empty() ? std::optional((hours + ((minutes + (seconds / 60)) / 60)) / 24) : std::nullopt;
}

/// From 1, for an English month's name or its start; otherwise 0.
inline unsigned month_named(std::string_view word) {
  constexpr std::array<std::string_view, 12> names{"january",   "february", "march",    "april",
                                                   "may",       "june",     "july",     "august",
                                                   "september", "october",  "november", "december"};
  for (unsigned i = 0; i < names.size(); ++i) {
    if (word.size() >= 3 && names[i].starts_with(word)) return i + 1;
  }
  return 0;
}

struct DateParts {
  std::vector<std::string_view> numbers{};
  unsigned named_month = 0;
};

inline std::optional<DateParts> split_date(std::string_view words) {
  constexpr std::array<std::string_view, 7> weekdays{"monday", "tuesday",  "wednesday", "thursday",
                                                     "friday", "saturday", "sunday"};
  DateParts parts;
  while (!(words = words.substr(std::min(words.find_first_not_of("-/., "), words.size()))).empty()) {
    if (is_digit(words.front())) {
      parts.numbers.push_back(take_digits(words));
      continue;
    }
    const std::string_view word = words.substr(0, words.find_first_of("-/., 0123456789"));
    words.remove_prefix(word.size());
    const bool is_weekday =
        word.size() >= 3 && std::any_of(weekdays.begin(), weekdays.end(),
                                        [&](std::string_view day) { return day.starts_with(word); });
    if (is_weekday || word == "t" || word == "st" || word == "nd" || word == "rd" || word == "th") continue;
    if (parts.named_month != 0 || month_named(word) == 0) return std::nullopt;
    parts.named_month = month_named(word);
  }
  return parts;
}

/// Lowered text as days since 1970. A month stands for its first day.
inline std::optional<double> parse_day(std::string_view words, bool day_first) {
  auto parts = split_date(words);
  if (!parts) return std::nullopt;
  auto& numbers = parts->numbers;
  const bool named = parts->named_month != 0;
  const bool year_first = !numbers.empty() && numbers.front().size() == 4;
  const bool month_only = numbers.size() == (named ? 1 : 2) &&
                          (named || (year_first ? numbers.back().size() == 2 : numbers.back().size() == 4));
  if (!year_first) std::reverse(numbers.begin(), numbers.end());
  if (month_only) numbers.emplace_back("1");
  if (numbers.size() != (named ? 2 : 3)) return std::nullopt;
  // Only those who put the day first write dots. With a short year, 1.2.10 is more likely a version.
  const bool dotted = !named && words.find('.') != std::string_view::npos;
  if (dotted && numbers[0].size() == 2 && numbers[1].size() + numbers[2].size() < 4) return std::nullopt;
  if (!named && !year_first && !month_only && !day_first && !dotted) std::swap(numbers[1], numbers[2]);
  if ((numbers[0].size() != 2 && numbers[0].size() != 4) || numbers[1].size() > 2 ||
      numbers.back().size() > 2)
    return std::nullopt;

  const auto value = [](std::string_view digits) { return parse_number<unsigned>(digits).value_or(0); };
  auto year = static_cast<int>(value(numbers[0]));
  if (numbers[0].size() == 2) year += year < 69 ? 2000 : 1900;
  const std::chrono::year_month_day date{std::chrono::year(year),
                                         std::chrono::month(named ? parts->named_month : value(numbers[1])),
                                         std::chrono::day(value(numbers.back()))};
  if (!date.ok()) return std::nullopt;
  return static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count());
}

/// A date, a time of day or both, as days since 1970. `day_first` settles 01/02/2024.
inline std::optional<double> parse_date(std::string_view cell, bool day_first) {
  if (cell.size() > 60 || std::none_of(cell.begin(), cell.end(), is_digit)) return std::nullopt;
  std::string lowered = lowercase(cell);
  // ISO 8601's basic form: 20240203t143000.
  if (lowered.size() >= 15 && lowered.find_first_not_of("0123456789") == 8 && lowered[8] == 't' &&
      is_digit(lowered[11]))
    lowered.insert(13, ":").insert(11, ":").insert(6, "-").insert(4, "-");
  const std::string_view words = lowered;
  const std::size_t colon = words.find(':');
  if (colon == std::string_view::npos) return parse_day(words, day_first);
  if (colon == 0) return std::nullopt;
  const std::size_t start = words.find_last_not_of("0123456789", colon - 1) + 1;
  const auto day = start == 0 ? 0.0 : parse_day(words.substr(0, start), day_first);
  const auto time = parse_time(words.substr(start));
  return day && time ? std::optional(*day + *time) : std::nullopt;
}

/// Whether the day comes first, if only one order makes the cell a date.
inline std::optional<bool> order_shown_by(std::string_view cell) {
  const std::size_t mark = cell.find_first_not_of("0123456789");
  if (mark == 0 || mark > 2) return std::nullopt;
  const bool by_day = parse_date(cell, true).has_value();
  return by_day == parse_date(cell, false).has_value() ? std::nullopt : std::optional(by_day);
}

/// As 2024-02-03.
inline std::string date_text(double days) {
  const std::chrono::year_month_day date{
      std::chrono::sys_days(std::chrono::days(std::lround(std::floor(days))))};
  const auto padded = [](unsigned number) { return text(number < 10 ? "-0" : "-", number); };
  return text(static_cast<int>(date.year()), padded(static_cast<unsigned>(date.month())),
              padded(static_cast<unsigned>(date.day())));
}

}  // namespace posta::detail

#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <string>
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

/// Takes `start`, and the blanks after it, from the front. False if the words start otherwise.
inline bool take_start(std::string_view& words, std::string_view start) {
  if (!words.starts_with(start)) return false;
  words = trim(words.substr(start.size()));
  return true;
}

/// Takes any time zone's name from the front, and gives the hours by which that zone is ahead of UTC.
inline int take_time_zone(std::string_view& words) {
  struct Zone {
    const char* name;
    int hours;
  };
  constexpr std::array<Zone, 9> zones{{{"z", 0},
                                       {"utc", 0},
                                       {"gmt", 0},
                                       {"cet", 1},
                                       {"cest", 2},
                                       {"est", -5},
                                       {"edt", -4},
                                       {"pst", -8},
                                       {"pdt", -7}}};
  int hours = 0;
  for (const Zone& zone : zones) {
    if (take_start(words, zone.name)) hours += zone.hours;
  }
  return hours;
}

/// What follows the sign of an offset from UTC, as 01, 0130 or 01:30, in hours.
inline std::optional<double> parse_utc_offset(std::string_view words) {
  std::string digits(words);
  std::erase(digits, ':');
  const auto hhmm = parse_number<unsigned>(digits.size() == 2 ? digits + "00" : digits);
  if (!hhmm) return std::nullopt;
  return std::floor(*hhmm / 100.0) + (*hhmm % 100 / 60.0);
}

/// Lower-case text such as 14:30, 2:30:05.25 pm or 14:30:00+01:00, as a fraction of the day in UTC.
inline std::optional<double> parse_time(std::string_view words) {
  const auto number = [](std::string_view digits) {
    constexpr double out_of_range = 99;
    return parse_number<double>(digits).value_or(out_of_range);
  };
  double hours = number(take_digits(words));
  if (!take_start(words, ":")) return std::nullopt;
  const double minutes = number(take_digits(words));
  double seconds = 0;
  if (take_start(words, ":")) {
    const std::string_view digits = words.substr(0, words.find_first_not_of("0123456789."));
    seconds = number(digits);
    words.remove_prefix(digits.size());
  }
  if (hours > 24 || minutes > 59 || seconds >= 61) return std::nullopt;
  words = trim(words);
  if (const bool afternoon = take_start(words, "pm"); afternoon || take_start(words, "am"))
    hours = std::fmod(hours, 12) + (afternoon ? 12 : 0);
  hours -= take_time_zone(words);
  if (const bool east = take_start(words, "+"); east || take_start(words, "-")) {
    const auto offset = parse_utc_offset(words);
    if (!offset) return std::nullopt;
    hours -= east ? *offset : -*offset;
  } else if (!words.empty()) {
    return std::nullopt;
  }
  return (hours + ((minutes + (seconds / 60)) / 60)) / 24;
}

/// The month, from 1, whose English name starts with `word`; 0 if there is none.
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
  while (true) {
    words.remove_prefix(std::min(words.find_first_not_of("-/., "), words.size()));
    if (words.empty()) return parts;
    if (is_digit(words.front())) {
      parts.numbers.push_back(take_digits(words));
      continue;
    }
    const std::string_view word = words.substr(0, words.find_first_of("-/., 0123456789"));
    words.remove_prefix(word.size());
    const bool is_weekday =
        word.size() >= 3 && std::any_of(weekdays.begin(), weekdays.end(),
                                        [&](std::string_view day) { return day.starts_with(word); });
    const bool is_ordinal_ending = word == "st" || word == "nd" || word == "rd" || word == "th";
    // ISO 8601 has a T before the time.
    if (is_weekday || is_ordinal_ending || word == "t") continue;
    if (parts.named_month != 0 || month_named(word) == 0) return std::nullopt;
    parts.named_month = month_named(word);
  }
}

/// The digits of a date's parts. The month's are empty if it has a name.
struct DateDigits {
  std::string_view year;
  std::string_view month;
  std::string_view day;
};

/// Tells which of a date's numbers is which. A month alone stands for its first day.
inline std::optional<DateDigits> assign_date_parts(const DateParts& parts, bool day_first) {
  std::vector<std::string_view> numbers = parts.numbers;
  if (numbers.empty()) return std::nullopt;
  const bool year_first = numbers.front().size() == 4;
  if (!year_first) std::reverse(numbers.begin(), numbers.end());
  const std::string_view year = numbers[0];
  if (parts.named_month != 0) {
    if (numbers.size() > 2) return std::nullopt;
    return DateDigits{.year = year, .month = "", .day = numbers.size() == 2 ? numbers[1] : "1"};
  }
  if (numbers.size() == 2) {
    // As in 2024-02 and 2/2024, but not 2024-2 or 2/24.
    const bool is_month = year_first ? numbers[1].size() == 2 : year.size() == 4;
    if (!is_month) return std::nullopt;
    return DateDigits{.year = year, .month = numbers[1], .day = "1"};
  }
  if (numbers.size() != 3) return std::nullopt;
  if (year_first || day_first) return DateDigits{.year = year, .month = numbers[1], .day = numbers[2]};
  return DateDigits{.year = year, .month = numbers[2], .day = numbers[1]};
}

/// A date in lower case, as days since 1970.
inline std::optional<double> parse_day(std::string_view words, bool day_first) {
  const auto parts = split_date(words);
  if (!parts) return std::nullopt;
  const bool has_named_month = parts->named_month != 0;
  // Only countries that put the day first write dots.
  const bool dotted = !has_named_month && words.find('.') != std::string_view::npos;
  const auto digits = assign_date_parts(*parts, day_first || dotted);
  if (!digits) return std::nullopt;
  const bool short_year = digits->year.size() == 2;
  if ((!short_year && digits->year.size() != 4) || digits->month.size() > 2 || digits->day.size() > 2)
    return std::nullopt;
  // As 1.2.10 is, unlike 01.02.10.
  const bool looks_like_version = dotted && short_year && digits->month.size() + digits->day.size() < 4;
  if (looks_like_version) return std::nullopt;

  const auto value = [](std::string_view number) { return parse_number<unsigned>(number).value_or(0); };
  auto year = static_cast<int>(value(digits->year));
  if (short_year) year += year < 69 ? 2000 : 1900;
  const unsigned month = has_named_month ? parts->named_month : value(digits->month);
  const std::chrono::year_month_day date{std::chrono::year(year), std::chrono::month(month),
                                         std::chrono::day(value(digits->day))};
  if (!date.ok()) return std::nullopt;
  return static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count());
}

/// A date, a time of day or both, as days since 1970. `day_first` settles 01/02/2024.
inline std::optional<double> parse_date(std::string_view cell, bool day_first) {
  if (cell.size() > 60 || std::none_of(cell.begin(), cell.end(), is_digit)) return std::nullopt;
  std::string lowered = lowercase(cell);
  // ISO 8601's basic form, 20240203t143000, becomes 2024-02-03t14:30:00.
  if (lowered.size() >= 15 && lowered.find_first_not_of("0123456789") == 8 && lowered[8] == 't' &&
      is_digit(lowered[11]))
    lowered.insert(13, ":").insert(11, ":").insert(6, "-").insert(4, "-");
  const std::string_view words = lowered;
  const std::size_t colon = words.find(':');
  if (colon == std::string_view::npos) return parse_day(words, day_first);
  if (colon == 0) return std::nullopt;
  const std::size_t time_start = words.find_last_not_of("0123456789", colon - 1) + 1;
  const auto day = time_start == 0 ? 0.0 : parse_day(words.substr(0, time_start), day_first);
  const auto time = parse_time(words.substr(time_start));
  return day && time ? std::optional(*day + *time) : std::nullopt;
}

/// Whether the day comes first, if only one order makes the cell a date.
inline std::optional<bool> day_first_shown_by(std::string_view cell) {
  const std::size_t leading_digits = cell.find_first_not_of("0123456789");
  if (leading_digits != 1 && leading_digits != 2) return std::nullopt;
  const bool reads_day_first = parse_date(cell, true).has_value();
  const bool reads_month_first = parse_date(cell, false).has_value();
  if (reads_day_first == reads_month_first) return std::nullopt;
  return reads_day_first;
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

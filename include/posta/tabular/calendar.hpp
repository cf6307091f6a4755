#pragma once

#include <array>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <string>

#include "posta/core/settings.hpp"

// What a date means besides how late it is. Dates are days since 1970.
namespace posta::detail {

enum class DatePart : std::uint8_t {
  whole,
  time_of_year,
  time_of_day,
  weekday,
  day_of_month,
  day_of_year,
  weekday_of_month,
};

template <>
inline constexpr std::array enum_names<DatePart>{"whole",        "time_of_year", "time_of_day",     "weekday",
                                                 "day_of_month", "day_of_year",  "weekday_of_month"};

inline constexpr double days_in_year = 365.2425;

/// From 0 to 1, for the time of the year or of the day.
inline double phase_of(double days, DatePart part) {
  const double turns = part == DatePart::time_of_year ? days / days_in_year : days;
  return turns - std::floor(turns);
}

inline std::string two_digits(unsigned number) { return std::to_string(100 + number).substr(1); }

/// With no day, they lie within a day of [0, 1], whatever their zone.
inline bool are_times_of_day(double lowest, double highest) { return lowest >= -1 && highest <= 2; }

inline std::string time_of_day_text(double days) {
  const auto minutes = static_cast<unsigned>(std::lround(phase_of(days, DatePart::time_of_day) * 1440));
  return two_digits(minutes / 60) + ':' + two_digits(minutes % 60);
}

/// "4 Thu", "28", "11-28", or "11 Thu 4" for November's fourth Thursday: holidays keep to one of the last
/// two. They sort as the calendar does.
inline std::string calendar_name(double days, DatePart part) {
  constexpr std::array weekdays{"7 Sun", "1 Mon", "2 Tue", "3 Wed", "4 Thu", "5 Fri", "6 Sat"};
  const std::chrono::sys_days day(std::chrono::days(std::lround(std::floor(days))));
  std::string weekday = weekdays.at(std::chrono::weekday(day).c_encoding());
  if (part == DatePart::weekday) return weekday;
  const std::chrono::year_month_day date(day);
  const auto number = static_cast<unsigned>(date.day());
  if (part == DatePart::day_of_month) return two_digits(number);
  std::string name = two_digits(static_cast<unsigned>(date.month()));
  if (part == DatePart::day_of_year) return name.append("-").append(two_digits(number));
  return name.append(weekday.substr(1)).append(" ").append(std::to_string((number + 6) / 7));
}

}  // namespace posta::detail

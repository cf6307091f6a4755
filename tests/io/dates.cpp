#include "posta/csv/date.hpp"
#include "support/checks.hpp"

namespace {

double days(const char* cell, bool day_first = true) {
  return posta::detail::parse_date(cell, day_first).value_or(test::nan);
}

// As Python's datetime counts them.
constexpr double third_of_february_2024 = 19756;

}  // namespace

TEST_CASE("a date is the days since 1970, however it is spelt") {
  for (const char* cell :
       {"2024-02-03", "2024/2/3", "03.02.2024", "03.02.24", "3 Feb 2024", "03-FEB-24", "February 3rd, 2024",
        "Sat, 3 Feb 2024", "2024-02-03T00:00:00Z", "20240203T000000", "2024-02-02 19:00 EST"}) {
    CAPTURE(cell);
    CHECK(days(cell, true) == third_of_february_2024);
    CHECK(days(cell, false) == third_of_february_2024);
  }
  CHECK(days("03/02/2024", true) == third_of_february_2024);
  CHECK(days("2/3/24", false) == third_of_february_2024);
  for (const char* month : {"2024-02", "Feb-24", "February 2024", "02/2024"})
    CHECK(days(month, false) == third_of_february_2024 - 2);
  CHECK(posta::detail::date_text(third_of_february_2024 + 0.9) == "2024-02-03");
  CHECK(days("1969-12-31") == -1);
  CHECK(days("1/1/70") == 0);
}

TEST_CASE("a time is a share of the day in UTC") {
  CHECK(days("18:00") == 0.75);
  CHECK(days("6:00:00 PM") == 0.75);
  CHECK(days("12:00 am") == 0);
  CHECK(days("00:00:43.2") == doctest::Approx(0.0005));
  CHECK(days("2024-02-03 13:30:00+01:30") == third_of_february_2024 + 0.5);
  CHECK(days("2024-02-03T07:00-0500") == third_of_february_2024 + 0.5);
}

TEST_CASE("what only resembles a date is none") {
  for (const char* cell : {"2023-02-29", "13/13/2024", "1.2.10", "10-20", "555-123-4567", "25:00", "3:75",
                           ":30", "May", "A-1-2", "2024-02-03 noon"}) {
    CAPTURE(cell);
    CHECK(std::isnan(days(cell)));
  }
}

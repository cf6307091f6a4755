#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "posta/tabular/feature.hpp"

// Deciding which of the calendar's cycles a column of dates can show.
namespace posta::detail {

class CalendarJudge {
 public:
  /// `values` are the training rows' dates, without gaps.
  CalendarJudge(const Feature& date, const std::vector<double>& values) : date_(date), rows_(values.size()) {
    for (const double value : values) {
      days_.insert(std::floor(value));
      has_hours_ = has_hours_ || std::abs(std::remainder(value - values.front(), 1.0)) > 1e-6;
    }
  }

  /// Appends them, and names them in the account.
  void add_features(std::vector<Feature>& features, std::string& account) const {
    std::vector<std::string> named;
    const double span = date_.highest - date_.lowest;
    if (span > days_in_year && names_of(DatePart::day_of_year).size() > 1) {
      features.push_back(feature_for(Feature::Kind::cycle, DatePart::time_of_year));
      named.emplace_back("season");
    }
    // Monthly figures are dated by a month's start or end, whose weekday means nothing.
    if (span >= 13 && names_of(DatePart::weekday).size() > 1 && names_of(DatePart::day_of_month).size() > 4) {
      features.push_back(feature_for(Feature::Kind::calendar, DatePart::weekday));
      named.emplace_back("weekday");
      if (add_special_days(features)) named.emplace_back("special days");
    }
    if (has_hours_) {
      features.push_back(feature_for(Feature::Kind::cycle, DatePart::time_of_day));
      named.emplace_back(are_times_of_day(date_.lowest, date_.highest) ? "daily cycle" : "time of day");
    }
    if (!named.empty()) account += "; also its " + join(named, ", ");
  }

 private:
  std::vector<std::string> names_of(DatePart part) const {
    std::set<std::string> names;
    for (const double day : days_) names.insert(calendar_name(day, part));
    return {names.begin(), names.end()};
  }

  Feature feature_for(Feature::Kind kind, DatePart part) const {
    Feature feature{.name = date_.name, .kind = kind, .date_order = date_.date_order, .part = part};
    if (kind == Feature::Kind::calendar) feature.categories = names_of(part);
    return feature;
  }

  bool add_special_days(std::vector<Feature>& features) const {
    const std::size_t before = features.size();
    for (const DatePart part : {DatePart::day_of_month, DatePart::day_of_year, DatePart::weekday_of_month}) {
      Feature feature = feature_for(Feature::Kind::calendar, part);
      // Within one year the others add nothing to the day of the year.
      const bool is_new = part == DatePart::day_of_year || date_.highest - date_.lowest > days_in_year;
      if (!is_new || rows_ < 2 * feature.categories.size()) continue;
      feature.has_effects = true;
      features.push_back(std::move(feature));
    }
    return features.size() > before;
  }

  const Feature& date_;
  std::size_t rows_;
  std::set<double> days_;
  bool has_hours_ = false;
};

}  // namespace posta::detail

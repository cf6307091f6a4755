#pragma once

#include <map>
#include <string>
#include <vector>

#include "posta/onnx/dates.hpp"
#include "posta/onnx/functions.hpp"
#include "posta/uncertainty/quantiles.hpp"

// `Feature::read` and `Feature::expand`, as a graph.
namespace posta::detail::onnx {

template <class Key>
Value looked_up(const Value& keys, const std::map<Key, Index>& table, const Value& otherwise) {
  if (table.empty()) return otherwise;
  std::vector<Key> listed;
  Wholes values;
  for (const auto& [key, value] : table) {
    listed.push_back(key);
    values.push_back(value);
  }
  const Value found = node("LabelEncoder", {keys},
                           {{std::integral<Key> ? "keys_int64s" : "keys_strings", listed},
                            {"values_int64s", values},
                            {"default_int64", -1}},
                           Type::int64);
  return select(found < 0, otherwise, found);
}

/// ONNX has no portable way to change case, so a lookup lists the usual forms of each word.
inline void add_forms(std::set<std::string>& forms, const std::string& words) {
  const auto raised = [](char32_t letter) {
    for (const char32_t capital : {letter - 32, letter - 80}) {
      if (lower_letter(capital) == letter) return capital;
    }
    return letter;
  };
  std::string upper;
  std::string title;
  std::string sentence;
  for (std::string_view rest = words; !rest.empty();) {
    const char32_t letter = take_letter(rest);
    append_utf8(upper, raised(letter));
    append_utf8(title, title.empty() || title.back() == ' ' ? raised(letter) : letter);
    append_utf8(sentence, sentence.empty() ? raised(letter) : letter);
  }
  forms.insert({words, folded(words), upper, title, sentence});
}

inline std::set<std::string> forms_of_gaps() {
  std::set<std::string> forms{"NaN", "NaT"};
  for (const std::string_view spelling : missing_spellings) add_forms(forms, std::string(spelling));
  return forms;
}

/// One column of a table, as [rows], and the inputs that each of its features makes of it.
class ColumnInputs {
 public:
  explicit ColumnInputs(Value cells) : cells_(std::move(cells)) {}

  /// [rows, width].
  Value of(const Feature& feature) const {
    if (feature.kind == Feature::Kind::mark) return of_categories(feature, marks(feature));
    if (feature.kind == Feature::Kind::category)
      return of_categories(feature, cells_.type == Type::string ? words(feature) : codes(feature));
    const Value is_gap = gaps(feature);
    if (feature.kind == Feature::Kind::number) return of_numbers(feature, cells_, is_gap);
    const Value days = days_in(cells_, is_gap, feature);
    if (feature.kind == Feature::Kind::date) return of_numbers(feature, days, is_gap);
    if (feature.kind == Feature::Kind::cycle) return of_phases(feature, days, is_gap);
    return of_categories(feature, select(is_gap, unknown(feature), in_calendar(feature, floor(days))));
  }

 private:
  /// The position that stands for no category.
  static double unknown(const Feature& feature) { return static_cast<double>(feature.categories.size()); }

  Value place(const Feature& feature, double position) const {
    return cells_.wholes({static_cast<Index>(std::isnan(position) ? unknown(feature) : position)});
  }

  static Value columns(std::vector<Value> parts) {
    for (Value& part : parts) part = with_axes(part, {1});
    return concat(parts, 1);
  }

  Value gaps(const Feature& feature) const {
    if (cells_.type == Type::string) {
      std::map<std::string, Index> known;
      for (const std::string& form : forms_of_gaps()) known[form] = 1;
      return looked_up(cells_, known, 0) > 0;
    }
    Value is_gap = is_nan(cells_);
    for (const double code : feature.missing_codes) is_gap = is_gap || cells_ == code;
    return is_gap;
  }

  static Value of_numbers(const Feature& feature, const Value& values, const Value& is_gap) {
    const double margin = 1e6 * feature.deviation;
    const Value finite = checked(values, !(abs(values) == infinity),
                                 "column '" + printable(feature.name) + "': a number is infinite");
    Value input =
        select(is_gap, feature.median, clamp(finite, feature.lowest - margin, feature.highest + margin));
    if (std::isfinite(feature.earliest)) input = clamp(input, feature.earliest, feature.latest);
    if (feature.knee > 0) input = asinh((input - feature.center) / feature.knee);
    return feature.flags_gaps ? columns({input, cast(is_gap, Type::float64)}) : columns({input});
  }

  static Value of_phases(const Feature& feature, const Value& days, const Value& is_gap) {
    const Value turns = remainder(feature.part == DatePart::time_of_year ? days / days_in_year : days, 1);
    const auto wave = [&](double speed, double start) {
      return select(is_gap, 0, sin(2 * std::numbers::pi * ((speed * turns) + start)));
    };
    return columns({wave(1, 0), wave(1, 0.25), wave(2, 0), wave(2, 0.25)});
  }

  Value of_categories(const Feature& feature, const Value& positions) const {
    Wholes flagged = feature.flagged;
    if (!feature.has_effects) {
      flagged.resize(feature.categories.size());
      std::iota(flagged.begin(), flagged.end(), 0);
    }
    std::vector<Value> parts;
    if (!flagged.empty())
      parts.push_back(cast(with_axes(positions, {1}) == cells_.wholes(flagged), Type::float64));
    if (feature.has_effects) {
      std::vector<double> effects = feature.effects;
      effects.resize(effects.size() + feature.effect_width());
      const Shape shape{std::ssize(feature.categories) + 1, feature.effect_width()};
      parts.push_back(gather(cells_.beside(effects, shape, Type::float64), positions));
    }
    return concat(parts, 1);
  }

  Value marks(const Feature& feature) const {
    for (const std::string& mark : feature.categories) {
      if (mark.empty() || is_number(mark)) continue;
      if (!may_be_value(mark))
        fail("column '", feature.name, "' mixes currencies or signs, and a number cannot say which it has");
      warn("export_onnx: column '", feature.name, "' tells '", mark, "' from other gaps, and NaN cannot");
    }
    Value positions = node("Expand", {place(feature, feature.position_of("")), shape_of(cells_)});
    for (const double code : feature.missing_codes)
      positions = select(cells_ == code, place(feature, feature.position_of(plain_text(code))), positions);
    return positions;
  }

  static Value by_whole_number(const Feature& feature, const Value& numbers, const Value& otherwise) {
    std::map<Index, Index> known;
    for (Index position = 0; position < std::ssize(feature.categories); ++position) {
      const auto number = parse_number<double>(feature.categories[position]);
      if (number && *number == std::round(*number) && std::abs(*number) < 1e18)
        known[static_cast<Index>(*number)] = position;
    }
    const Value is_whole = numbers == floor(numbers) && abs(numbers) < 1e18;
    return select(is_whole, looked_up(cast(select(is_whole, numbers, 0), Type::int64), known, otherwise),
                  otherwise);
  }

  Value codes(const Feature& feature) const {
    return select(is_nan(cells_), place(feature, feature.position_of("")),
                  by_whole_number(feature, cells_, place(feature, no_value)));
  }

  Value words(const Feature& feature) const {
    std::set<std::string> forms = forms_of_gaps();
    for (const auto* spellings : {&feature.categories, &feature.spellings}) {
      for (const std::string& spelling : *spellings) add_forms(forms, written_out(spelling));
    }
    for (const char* truth : {"false", "true", "0", "1", "0.0", "1.0"}) add_forms(forms, truth);
    ColumnReader reader(feature.name, '.');
    for (const std::string& form : forms) reader.add(form, 0);
    const Column column = reader.take('.');
    std::map<std::string, Index> known;
    for (Index row = 0; const std::string& form : forms) {
      if (const double position = feature.read_category(column, row++); !std::isnan(position))
        known[form] = static_cast<Index>(position);
    }
    Value otherwise = place(feature, no_value);
    // 02134 and 2134.0 are 2134.
    if (std::ranges::any_of(feature.categories, [](const std::string& one) { return is_number(one); })) {
      const Value digits = select(matches(cells_, R"(-?\d{1,18}([.]0*)?)"), cells_, cells_.words("0.5"));
      otherwise = by_whole_number(feature, cast(digits, Type::float64), otherwise);
    }
    return looked_up(cells_, known, otherwise);
  }

  /// Undoes `spelling_of`, for a number that zeros made longer.
  static std::string written_out(const std::string& spelling) {
    const std::string number = spelling.substr(0, spelling.find(" in "));
    if (!spelling.ends_with(" characters") || !is_number(number)) return spelling;
    std::string_view rest = std::string_view(spelling).substr(std::min(number.size() + 4, spelling.size()));
    const std::size_t length = parse_number<std::uint8_t>(take_digits(rest)).value_or(0);
    const std::string zeros(std::max(length, number.size()) - number.size(), '0');
    return number.find('.') == std::string::npos ? zeros + number : number + zeros;
  }

  /// Every part of the calendar follows from the month, the day and the weekday, which 28 years all show.
  Value in_calendar(const Feature& feature, const Value& days) const {
    const auto key = [](const auto& month, const auto& day, const auto& weekday) {
      return (((month * 32) + day) * 7) + weekday;
    };
    std::vector<double> positions(key(13, 0, 0), unknown(feature));
    for (int count = 0; count < 7 * 1461; ++count) {
      const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(count))};
      if (const double position = feature.part_of(count); !std::isnan(position))
        positions[key(static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()), count % 7)] =
            position;
    }
    const auto [month, day] = month_and_day(days);
    return gather(cells_.beside(positions, {}, Type::int64),
                  cast(key(month, day, remainder(days, 7)), Type::int64));
  }

  Value cells_;
};

}  // namespace posta::detail::onnx

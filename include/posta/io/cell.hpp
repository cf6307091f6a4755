#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>

#include "posta/core/text.hpp"

// What one cell of a table means.

namespace posta::detail {

inline bool is_missing(std::string_view cell) {
  constexpr std::array spellings{"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "."};
  return cell.size() <= 4 &&
         std::find(spellings.begin(), spellings.end(), lowercase(cell)) != spellings.end();
}

inline bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

inline void replace_all(std::string& words, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = words.find(from, at)) != std::string::npos; at += to.size())
    words.replace(at, from.size(), to);
}

/// Takes `mark` out of a number's whole part, if it stands between groups of three digits and nowhere else.
inline bool remove_grouping(std::string& number, char mark, char decimal) {
  if (number.find(mark) == std::string::npos) return true;
  const std::size_t begin = number.starts_with('-') ? 1 : 0;
  const std::size_t end = std::min(number.find(decimal), number.size());
  if (number[begin] == '0' || number[begin] == mark) return false;
  for (std::size_t i = begin; i < number.size(); ++i) {
    const bool between_groups = i < end && (end - i) % 4 == 0;
    if ((number[i] == mark) != between_groups) return false;
    if (i < end && !between_groups && !is_digit(number[i])) return false;
  }
  std::erase(number, mark);
  return true;
}

/// The finite number in a cell, if its decimal mark is `decimal` and any other mark groups thousands.
inline std::optional<double> parse_cell(std::string_view cell, char decimal) {
  std::optional<double> value;
  if (decimal == '.') value = parse_number<double>(cell);
  if (!value) {
    std::string number(cell.substr(cell.starts_with('+') && !cell.starts_with("+-") ? 1 : 0));
    replace_all(number, "\u2212", "-");
    for (const char* space : {"\u00a0", "\u202f", "\u2019", "'"}) replace_all(number, space, "_");
    if (!remove_grouping(number, decimal == '.' ? ',' : '.', decimal) ||
        !remove_grouping(number, '_', decimal) || !remove_grouping(number, ' ', decimal)) {
      return std::nullopt;
    }
    std::replace(number.begin(), number.end(), decimal, '.');
    value = parse_number<double>(number);
  }
  return value && std::isfinite(*value) ? value : std::nullopt;
}

inline bool is_number(std::string_view cell) { return parse_cell(cell, '.') || parse_cell(cell, ','); }

inline bool is_text(std::string_view cell) { return !is_missing(cell) && !is_number(cell); }

/// Text that is not a spoilt number, as "<0.1" and "#DIV/0!" are.
inline bool is_word(std::string_view cell) {
  return !is_missing(cell) && !cell.starts_with('#') && std::none_of(cell.begin(), cell.end(), is_digit);
}

}  // namespace posta::detail

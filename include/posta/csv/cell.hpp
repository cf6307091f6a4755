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
  constexpr std::array<std::string_view, 20> spellings{
      "",        "na",  "n/a", "#n/a", "<na>", "nan", "-nan", "nat", "null", "none",
      "missing", "\\n", "?",   "-",    "--",   ".",   "n.a.", "#nv", "#n/d", "#n/b"};
  const bool is_dash = cell == "\u2013" || cell == "\u2014";
  return is_dash || (cell.size() <= 7 &&
                     std::find(spellings.begin(), spellings.end(), lowercase(cell)) != spellings.end());
}

/// What a spreadsheet shows where a formula failed: #DIV/0!, #VALUE!, #NAME? and the like.
inline bool is_failed_formula(std::string_view cell) {
  return cell.size() > 4 && cell.starts_with('#') && (cell.ends_with('!') || cell.ends_with('?'));
}

inline bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

inline void replace_all(std::string& words, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = words.find(from, at)) != std::string::npos; at += to.size())
    words.replace(at, from.size(), to);
}

/// Takes `mark` out of a number's whole part, if it stands between groups of three digits, or as in India's
/// 12,34,567, and nowhere else.
inline bool remove_grouping(std::string& number, char mark, char decimal) {
  if (number.find(mark) == std::string::npos) return true;
  const std::size_t begin = number.starts_with('-') ? 1 : 0;
  const std::size_t end = std::min(number.find(decimal), number.size());
  if (number[begin] == '0' || number[begin] == mark) return false;
  const std::size_t period = mark == ',' && end > 7 && number[end - 7] == mark ? 3 : 4;
  for (std::size_t i = begin; i < number.size(); ++i) {
    const bool between_groups = i + 4 <= end && (end - i - 4) % period == 0;
    if ((number[i] == mark) != between_groups) return false;
    if (i < end && !between_groups && !is_digit(number[i])) return false;
  }
  std::erase(number, mark);
  return true;
}

/// A number as spreadsheets dress it, with any grouping, currency, percent sign or accountant's brackets.
inline std::optional<double> parse_dressed(std::string number, char decimal) {
  if (number.starts_with('(') && number.ends_with(')')) number = '-' + number.substr(1, number.size() - 2);
  if (number.starts_with('+') && !number.starts_with("+-")) number.erase(0, 1);
  const auto take = [&](std::string_view sign) {
    const std::size_t at = number.find(sign);
    const bool at_end = at != std::string::npos &&
                        (at == (number.starts_with('-') ? 1 : 0) || at + sign.size() == number.size());
    if (at_end) number = std::string(trim(number.substr(0, at))) += trim(number.substr(at + sign.size()));
    return at_end;
  };
  replace_all(number, "\u2212", "-");
  for (const char* space : {"\u00a0", "\u202f", "\u2019", "'"}) replace_all(number, space, " ");
  // Those who write these first have a decimal point.
  if (decimal == ',' && (number.starts_with('$') || number.starts_with("£")) &&
      number.find('.') == std::string::npos && number.size() - number.rfind(',') == 4)
    return std::nullopt;
  for (const char* currency : {"R$", "US$", "$", "€", "£", "¥", "₹", "USD", "EUR", "CHF", "zł", "kr"})
    take(currency);
  const bool percent = take("%");
  if (!remove_grouping(number, decimal == '.' ? ',' : '.', decimal) ||
      !remove_grouping(number, '_', decimal) || !remove_grouping(number, ' ', decimal)) {
    return std::nullopt;
  }
  std::replace(number.begin(), number.end(), decimal, '.');
  return parse_number<double>(percent ? number + "e-2" : number);
}

inline bool is_accountants_zero(std::string_view cell) {
  const auto is_currency = [](std::string_view sign) { return sign == "$" || sign == "€" || sign == "£"; };
  return (cell.ends_with('-') && is_currency(trim(cell.substr(0, cell.size() - 1)))) ||
         (cell.starts_with('-') && is_currency(trim(cell.substr(1))));
}

/// The finite number in a cell, if its decimal mark is `decimal` and any other mark groups thousands.
inline std::optional<double> parse_cell(std::string_view cell, char decimal) {
  std::optional<double> value;
  if (decimal == '.') value = parse_number<double>(cell);
  if (!value && std::any_of(cell.begin(), cell.end(), is_digit))
    value = parse_dressed(std::string(cell), decimal);
  if (!value && is_accountants_zero(cell)) value = 0;
  return value && std::isfinite(*value) ? value : std::nullopt;
}

inline bool is_number(std::string_view cell) { return parse_cell(cell, '.') || parse_cell(cell, ','); }

inline bool is_text(std::string_view cell) { return !is_missing(cell) && !is_number(cell); }

/// Text that is not a spoilt number, as "<0.1" and "#DIV/0!" are.
inline bool is_word(std::string_view cell) {
  return !is_missing(cell) && !cell.starts_with('#') && std::none_of(cell.begin(), cell.end(), is_digit);
}

}  // namespace posta::detail

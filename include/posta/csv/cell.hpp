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

inline constexpr std::array<std::string_view, 20> missing_spellings{
    "",        "na",  "n/a", "#n/a", "<na>", "nan", "-nan", "nat", "null", "none",
    "missing", "\\n", "?",   "-",    "--",   ".",   "n.a.", "#nv", "#n/d", "#n/b"};

inline bool is_missing(std::string_view cell) {
  constexpr std::size_t longest_spelling = 7;
  const bool is_long_dash = cell == "\u2013" || cell == "\u2014";
  if (is_long_dash) return true;
  return cell.size() <= longest_spelling && std::ranges::count(missing_spellings, lowercase(cell)) > 0;
}

/// A way to write a gap that is also an ordinary category: no pain, a negative test, sodium.
inline bool may_be_value(std::string_view cell) {
  return cell == "-" || cell == "--" || cell == "\u2013" || cell == "\u2014" || cell == "Na" ||
         cell == "Nat" || (cell.size() == 4 && lowercase(cell) == "none");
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
/// 12,34,567. False if the mark stands anywhere else.
inline bool remove_grouping(std::string& number, char mark, char decimal) {
  if (number.find(mark) == std::string::npos) return true;
  const std::size_t begin = number.starts_with('-') ? 1 : 0;
  const std::size_t end = std::min(number.find(decimal), number.size());
  if (number[begin] == '0' || number[begin] == mark) return false;
  // Widths include the mark. The last group has three digits in India too.
  constexpr std::size_t last_group = 4;
  const bool is_indian = mark == ',' && end > 7 && number[end - 7] == mark;
  const std::size_t group = is_indian ? 3 : 4;
  for (std::size_t i = begin; i < number.size(); ++i) {
    const bool between_groups = i + last_group <= end && (end - last_group - i) % group == 0;
    if ((number[i] == mark) != between_groups) return false;
    if (i < end && !between_groups && !is_digit(number[i])) return false;
  }
  std::erase(number, mark);
  return true;
}

/// A sign that contains another comes before it.
inline constexpr std::array<std::string_view, 12> currencies{"R$", "US$", "$",   "€",   "£",  "¥",
                                                             "₹",  "USD", "EUR", "CHF", "zł", "kr"};

/// The currency or percent sign of a cell that is a number, or "". It lasts as long as the program.
inline std::string_view unit_in(std::string_view cell) {
  if (cell.empty() || (is_digit(cell.front()) && is_digit(cell.back()))) return "";
  for (const std::string_view sign : currencies) {
    if (cell.find(sign) == std::string_view::npos) continue;
    if (sign == "US$" || sign == "USD") return "$";
    return sign == "EUR" ? "€" : sign;
  }
  return cell.find('%') == std::string_view::npos ? "" : "%";
}

/// Takes a currency or percent sign off the end of a number, or off its start, after any minus.
inline bool remove_symbol(std::string& number, std::string_view symbol) {
  const std::size_t at = number.find(symbol);
  if (at == std::string::npos) return false;
  const std::size_t start = number.starts_with('-') ? 1 : 0;
  if (at != start && at + symbol.size() != number.size()) return false;
  const std::string before(trim(number.substr(0, at)));
  const std::string after(trim(number.substr(at + symbol.size())));
  number = before + after;
  return true;
}

/// A number as spreadsheets format it, with any grouping, currency, percent sign or accountant's brackets.
inline std::optional<double> parse_formatted(std::string number, char decimal) {
  if (number.starts_with('(') && number.ends_with(')')) number = '-' + number.substr(1, number.size() - 2);
  if (number.starts_with('+') && !number.starts_with("+-")) number.erase(0, 1);
  replace_all(number, "\u2212", "-");
  for (const char* space : {"\u00a0", "\u202f", "\u2019", "'"}) replace_all(number, space, " ");
  // Countries that write $ or £ first have a decimal point, so the comma in $1,234 groups thousands.
  const bool is_grouped_money = (number.starts_with('$') || number.starts_with("£")) &&
                                number.find('.') == std::string::npos &&
                                number.size() - number.rfind(',') == 4;
  if (decimal == ',' && is_grouped_money) return std::nullopt;
  for (const std::string_view currency : currencies) remove_symbol(number, currency);
  const bool percent = remove_symbol(number, "%");
  if (!remove_grouping(number, decimal == '.' ? ',' : '.', decimal) ||
      !remove_grouping(number, '_', decimal) || !remove_grouping(number, ' ', decimal)) {
    return std::nullopt;
  }
  std::replace(number.begin(), number.end(), decimal, '.');
  return parse_number<double>(percent ? number + "e-2" : number);
}

/// As "$ -" and "- €" are.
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
    value = parse_formatted(std::string(cell), decimal);
  if (!value && is_accountants_zero(cell)) value = 0;
  return value && std::isfinite(*value) ? value : std::nullopt;
}

inline bool is_number(std::string_view cell) { return parse_cell(cell, '.') || parse_cell(cell, ','); }

inline bool is_text(std::string_view cell) { return !is_missing(cell) && !is_number(cell); }

/// Text that cannot be a spoilt number such as "<0.1" or "#DIV/0!".
inline bool is_word(std::string_view cell) {
  return !is_missing(cell) && !cell.starts_with('#') && std::none_of(cell.begin(), cell.end(), is_digit);
}

}  // namespace posta::detail

#pragma once

#include <string>

#include "posta/csv/cell.hpp"

namespace posta::detail {

/// Text as a cell of CSV. What a spreadsheet would take for a formula gets a leading apostrophe.
inline std::string csv_cell(std::string words) {
  const auto number = parse_number<double>(std::string_view(words).substr(words.starts_with('+') ? 1 : 0));
  const bool is_only_signs = words.find_first_not_of("+-") == std::string::npos;
  const bool looks_like_formula =
      words.find_first_of("=+-@\t\r") == 0 && !is_only_signs && !(number && std::isfinite(*number));
  if (looks_like_formula) words.insert(0, 1, '\'');
  // A spreadsheet may be set to split at semicolons or tabs as well.
  const bool needs_quotes = words.find_first_of(",;\t\"\r\n") != std::string::npos || trim(words) != words ||
                            words.starts_with('#');
  if (!needs_quotes) return words;
  replace_all(words, "\"", "\"\"");
  return '"' + words + '"';
}

}  // namespace posta::detail

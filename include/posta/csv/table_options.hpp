#pragma once

#include <optional>

namespace posta {

/// Needed only for the files that `read_table` calls ambiguous.
struct TableOptions {
  /// Whether the first row names the columns.
  std::optional<bool> header{};
  /// '.' or ','.
  std::optional<char> decimal{};
  /// ' ' stands for any run of spaces and tabs.
  std::optional<char> delimiter{};
  /// Whether 01/02/2024 is in February.
  std::optional<bool> day_first{};
};

}  // namespace posta

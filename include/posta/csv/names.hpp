#pragma once

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "posta/core/text.hpp"
#include "posta/io/unicode.hpp"

// Finding the column that a user means.
namespace posta::detail {

/// Lowered, without the blanks and punctuation that programs change in a name.
inline std::string plain_name(std::string_view name) {
  std::string plain = folded(name);
  std::erase_if(plain,
                [](char letter) { return std::string_view(" _.-").find(letter) != std::string_view::npos; });
  return plain;
}

/// The positions of the names that equal `wanted`; if none does, in any case; and if none does, as plain
/// names.
inline std::vector<std::size_t> matching_names(const std::vector<std::string>& names,
                                               const std::string& wanted) {
  std::vector<std::size_t> found;
  for (const auto form :
       {+[](std::string_view name) { return std::string(name); }, &lowercase, &plain_name}) {
    const std::string key = form(wanted);
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (form(names[i]) == key) found.push_back(i);
    }
    if (!found.empty()) break;
  }
  return found;
}

/// The fewest letters to add, drop or change.
inline std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> costs(to.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = costs[0]++;
    for (std::size_t i = 1; i < costs.size(); ++i)
      diagonal = std::exchange(
          costs[i], std::min({costs[i] + 1, costs[i - 1] + 1, diagonal + (letter == to[i - 1] ? 0 : 1)}));
  }
  return costs.back();
}

/// For a message: the nearest name, if any is near, and the first twenty.
[[gnu::cold]] inline std::string name_advice(const std::vector<std::string>& names,
                                             const std::string& wanted) {
  const std::string key = plain_name(wanted).substr(0, 100);
  std::string advice;
  std::size_t least = (key.size() / 2) + 1;
  for (const std::string& name : names) {
    const std::string own = plain_name(name).substr(0, 100);
    const bool contains = key.size() > 2 && own.find(key) != std::string::npos;
    const std::size_t distance = std::min(edit_distance(key, own), contains ? 1 : key.size());
    if (distance < least) advice = text("did you mean '", name, "'? ");
    least = std::min(least, distance);
  }
  advice += advice.empty() ? "the columns are " : "The columns are ";
  for (std::size_t i = 0; i < std::min<std::size_t>(names.size(), 20); ++i)
    advice += (i > 0 ? ", " : "") + names[i];
  return names.size() > 20 ? text(advice, " and ", names.size() - 20, " more") : advice;
}

}  // namespace posta::detail

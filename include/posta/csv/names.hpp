#pragma once

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "posta/core/text.hpp"
#include "posta/io/unicode.hpp"

// Finding the column that a user means.
namespace posta::detail {

/// In lower case, without the blanks and punctuation that programs change in a name.
inline std::string plain_name(std::string_view name) {
  std::string plain = folded(name);
  std::erase_if(plain,
                [](char letter) { return std::string_view(" _.-").find(letter) != std::string_view::npos; });
  return plain;
}

/// The positions of the names that equal `wanted`. The comparison is exact, or failing that ignores case, or
/// failing that is of plain names.
inline std::vector<std::size_t> matching_names(const std::vector<std::string>& names,
                                               const std::string& wanted) {
  const auto unchanged = [](std::string_view name) { return std::string(name); };
  std::vector<std::size_t> found;
  for (const auto form : {+unchanged, &lowercase, &plain_name}) {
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
    for (std::size_t i = 1; i < costs.size(); ++i) {
      const std::size_t by_dropping = costs[i] + 1;
      const std::size_t by_adding = costs[i - 1] + 1;
      const std::size_t by_changing = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = costs[i];
      costs[i] = std::min({by_dropping, by_adding, by_changing});
    }
  }
  return costs.back();
}

/// For a message: the nearest name, if any is near, and the first twenty.
[[gnu::cold]] inline std::string name_advice(const std::vector<std::string>& names,
                                             const std::string& wanted) {
  const std::string key = plain_name(wanted).substr(0, 100);
  std::string advice;
  std::size_t distance_to_beat = (key.size() / 2) + 1;
  for (const std::string& name : names) {
    const std::string plain = plain_name(name).substr(0, 100);
    // A name that contains the key is as near as one with a wrong letter.
    const bool contains_key = key.size() > 2 && plain.find(key) != std::string::npos;
    const std::size_t distance = std::min(edit_distance(key, plain), contains_key ? 1 : key.size());
    if (distance < distance_to_beat) {
      advice = text("did you mean '", name, "'? ");
      distance_to_beat = distance;
    }
  }
  advice += advice.empty() ? "the columns are " : "The columns are ";
  for (std::size_t i = 0; i < std::min<std::size_t>(names.size(), 20); ++i)
    advice += (i > 0 ? ", " : "") + names[i];
  return names.size() > 20 ? text(advice, " and ", names.size() - 20, " more") : advice;
}

}  // namespace posta::detail

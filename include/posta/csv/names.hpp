#pragma once

#include <algorithm>
#include <array>
#include <map>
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

/// Whether two spellings of a name may well mean different things, as T and t or T_max and t_max do: they are
/// short, or differ in a symbol of one or two letters, or in how their digits are parted.
inline bool may_differ_in_meaning(const std::string& one, const std::string& other) {
  const auto symbols_of = [](const std::string& name) {
    std::string symbols;
    for (std::size_t begin = 0, end = 0; begin < name.size(); begin = end + 1) {
      end = std::min(name.find_first_of(" _.-", begin), name.size());
      if (end - begin <= 2) symbols += name.substr(begin, end - begin);
    }
    return symbols;
  };
  return one != other && (plain_name(one).size() <= 3 || symbols_of(one) != symbols_of(other));
}

/// Finds a name among many without reading them all.
class NameIndex {
 public:
  NameIndex() = default;
  explicit NameIndex(const std::vector<std::string>& names) {
    for (std::size_t position = 0; position < names.size(); ++position) {
      const Forms forms = forms_of(names[position]);
      for (std::size_t i = 0; i < forms.size(); ++i) positions_[i][forms[i]].push_back(position);
    }
  }

  /// The positions of the names that equal `wanted`. The comparison is exact, or failing that ignores case,
  /// or failing that is of plain names.
  std::vector<std::size_t> matching(const std::string& wanted) const {
    const Forms forms = forms_of(wanted);
    for (std::size_t i = 0; i < forms.size(); ++i) {
      if (const auto found = positions_[i].find(forms[i]); found != positions_[i].end()) return found->second;
    }
    return {};
  }

 private:
  using Forms = std::array<std::string, 3>;

  static Forms forms_of(const std::string& name) { return {name, lowercase(name), plain_name(name)}; }

  std::array<std::map<std::string, std::vector<std::size_t>>, 3> positions_;
};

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

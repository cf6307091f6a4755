#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "posta/data/dependence.hpp"
#include "posta/tabular/feature.hpp"

// Whether cells that differ only in how they are written are one category. Salem and SALEM are; the genotypes
// AA and Aa are not, nor is None a blank.
namespace posta::detail {

/// In lower case, in capitals or capitalised. In AaBb, mW and Co, the case is the message.
inline bool is_plain_word(std::string_view spelling) {
  const auto is_upper = [](char letter) { return letter >= 'A' && letter <= 'Z'; };
  const auto is_lower = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  const bool has_lower = std::ranges::any_of(spelling, is_lower);
  for (std::size_t i = 1; i < spelling.size(); ++i) {
    const bool within_word = is_upper(spelling[i - 1]) || is_lower(spelling[i - 1]);
    if (has_lower && within_word && is_upper(spelling[i])) return false;
  }
  return spelling.size() > 2;
}

class SpellingJudge {
 public:
  /// `targets` has a row for each of `rows`. It may be undefined.
  SpellingJudge(const Column& column, std::span<const Index> rows, Tensor<double> targets)
      : column_(column), rows_(rows), targets_(std::move(targets)) {
    for (Index i = 0; i < std::ssize(rows); ++i) {
      const Index row = rows[i];
      const std::string words(column.words(row));
      std::string key = category_of(column, row);
      if (may_be_value(words)) key = lowercase(words) == "none" ? "none" : words;
      families_[key][spelling_of(column, row)].push_back(i);
    }
    part_region_code_from_gaps();
  }

  /// Fills in the feature's categories and spellings, and adds warnings of what it merged.
  void settle(Feature& feature, bool is_literal, std::vector<std::string>& warnings) const {
    const bool is_careless = is_typed_carelessly();
    std::vector<std::string> merged;
    for (const auto& [key, family] : families_) {
      const bool may_be_one = key.empty() || is_number(family) || is_careless || looks_mistyped(family);
      const bool is_one = family.size() == 1 || (!is_literal && may_be_one && !targets_differ(family));
      if (is_one) feature.categories.push_back(key);
      if (is_one && family.size() > 1 && !key.empty()) merged.push_back(describe(key, family));
      for (const auto& [spelling, rows] : family) {
        if (!is_number(family)) feature.spellings.push_back(spelling);
        if (!is_one) feature.categories.push_back(spelling);
      }
    }
    std::ranges::sort(feature.categories);
    std::ranges::sort(feature.spellings);
    if (!merged.empty())
      warnings.push_back(text("column '", column_.name,
                              "': spellings that differ in case or form are read as one: ", listing(merged)));
  }

 private:
  /// Each spelling of one value, with its positions in `rows_`.
  using Family = std::map<std::string, std::vector<Index>>;

  bool is_number(const Family& family) const {
    return column_.is_number(rows_[family.begin()->second.front()]);
  }

  /// Beside EU and AS, NA is North America.
  void part_region_code_from_gaps() {
    const auto is_code = [](const auto& entry) {
      const std::string& spelling = entry.second.begin()->first;
      return entry.first.empty() || (spelling.size() == 2 && std::ranges::all_of(spelling, [](char letter) {
                                       return letter >= 'A' && letter <= 'Z';
                                     }));
    };
    const auto gaps = families_.find("");
    if (gaps == families_.end() || !gaps->second.contains("NA") || families_.size() < 3 ||
        !std::ranges::all_of(families_, is_code))
      return;
    families_["NA"].insert(gaps->second.extract("NA"));
    if (gaps->second.empty()) families_.erase(gaps);
  }

  /// A plain word in two cases shows it, as yes and Yes do for no and No; and so do two letters, as M, m, F
  /// and f.
  bool is_typed_carelessly() const {
    Index letters = 0;
    for (const auto& [key, family] : families_) {
      if (family.size() == 1 || key.empty() || is_number(family)) continue;
      if (key.size() == 1) ++letters;
      if (std::ranges::all_of(family, [](const auto& entry) { return is_plain_word(entry.first); }))
        return true;
    }
    return letters > 1;
  }

  std::string describe(const std::string& key, const Family& family) const {
    if (is_number(family)) return text(key, " with more or fewer digits");
    std::vector<std::string> spellings;
    for (const auto& [spelling, rows] : family) spellings.push_back(text('\'', spelling.substr(0, 40), '\''));
    return join(spellings, " = ");
  }

  /// All the spellings are plain words, or all but one are slips in a row or two.
  static bool looks_mistyped(const Family& family) {
    return std::ranges::all_of(family, [](const auto& entry) { return is_plain_word(entry.first); }) ||
           std::ranges::count_if(family, [](const auto& entry) { return entry.second.size() > 2; }) <= 1;
  }

  /// By a rank-sum test of each spelling against the others.
  bool targets_differ(const Family& family) const {
    for (Index target = 0; targets_.defined() && target < targets_.shape(1); ++target) {
      std::vector<double> values;
      std::vector<std::size_t> ends;
      for (const auto& [spelling, rows] : family) {
        for (const Index row : rows) {
          if (!std::isnan(targets_(row, target))) values.push_back(targets_(row, target));
        }
        ends.push_back(values.size());
      }
      const std::vector<double> ranks = centred_ranks(values);
      const auto all = static_cast<double>(values.size());
      for (std::size_t i = 0; const std::size_t end : ends) {
        const auto own = static_cast<double>(end - i);
        double sum = 0;
        for (; i < end; ++i) sum += ranks[i];
        if (std::abs(sum) > 2.8 * std::sqrt(own * (all - own) * (all + 1) / 12)) return true;
      }
    }
    return false;
  }

  const Column& column_;
  std::span<const Index> rows_;
  Tensor<double> targets_;
  /// By the category that they would be together.
  std::map<std::string, Family> families_;
};

}  // namespace posta::detail

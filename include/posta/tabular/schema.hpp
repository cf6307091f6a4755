#pragma once

#include <set>
#include <string>
#include <vector>

#include "posta/tabular/feature.hpp"
#include "posta/uncertainty/warp.hpp"

namespace posta::detail {

/// What a model remembers of the table that it was trained on.
struct Schema {
  /// Every column's name, for matching a table that has no header.
  std::vector<std::string> columns{};
  bool has_header = true;
  std::vector<std::string> targets{};
  std::vector<Feature> features{};
  /// The delimiter and the decimal mark are one character each, or empty if not known.
  std::string delimiter{};
  std::string decimal{};
  /// One for each target, or none if all are learnt as they are.
  std::vector<Warp> warps{};

  /// The columns that have a feature.
  std::vector<std::string> inputs() const {
    std::set<std::string> used;
    for (const Feature& feature : features) used.insert(feature.name);
    std::vector<std::string> names = columns;
    std::erase_if(names, [&](const std::string& name) { return !used.contains(name); });
    return names;
  }
};

template <>
struct Fields<Schema> {
  static void each(auto& self, const auto& visit) {
    visit("columns", self.columns);
    visit("has_header", self.has_header);
    visit("targets", self.targets);
    visit("features", self.features);
    visit("delimiter", self.delimiter);
    visit("decimal", self.decimal);
    visit("warps", self.warps, IfAbsent{std::vector<Warp>()});
  }
};

}  // namespace posta::detail

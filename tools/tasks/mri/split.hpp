#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <posta/core/random.hpp>
#include <posta/csv/delimited.hpp>
#include <posta/io/unicode.hpp>
#include <string>
#include <vector>

#include "subjects.hpp"

// Which subjects train, which validate and which test.

namespace task::scanning {

enum class Split : std::uint8_t { train, validation, test };

struct Subject {
  std::vector<PairedFiles> pairs;
  Layout layout;
  /// Empty if each of its volumes is cut into slabs.
  std::optional<Split> split;
};

struct Plan {
  std::vector<Subject> subjects;
  /// For the user.
  std::string rule;
};

inline std::optional<Split> split_named(const std::string& cell) {
  const std::string word = posta::detail::lowercase(cell);
  if (word.starts_with("train")) return Split::train;
  if (word.starts_with("val") || word == "dev") return Split::validation;
  if (word.starts_with("test")) return Split::test;
  return std::nullopt;
}

/// Rows of a subject and its split, below an optional header that may name the columns among others.
inline std::map<std::string, Split> read_split_table(const Path& path) {
  const std::string content = posta::detail::decode_text(posta::detail::read_file(path));
  const char delimiter = posta::detail::detect_delimiter(content, false);
  const std::vector<posta::detail::Record> rows = posta::detail::RecordReader(content, delimiter).read();
  if (rows.empty()) fail_in(path, "the file is empty");
  const auto column = [&, &header = rows.front().cells](const char* name, std::size_t otherwise) {
    const auto found = std::ranges::find(header, name, posta::detail::lowercase);
    return found == header.end() ? otherwise : static_cast<std::size_t>(found - header.begin());
  };
  const std::size_t split_column = column("split", 1);
  const std::size_t subject_column = column("subject", split_column == 0 ? 1 : 0);

  std::map<std::string, Split> splits;
  for (const auto& row : rows) {
    if (row.cells.size() <= std::max(subject_column, split_column))
      fail_in(path, "line ", row.line, " needs a subject and a split");
    const std::string& subject = row.cells[subject_column];
    const std::optional<Split> split = split_named(row.cells[split_column]);
    if (!split && &row == &rows.front()) continue;
    if (!split)
      fail_in(path, "line ", row.line, ": '", row.cells[split_column], "' is not train, val or test");
    if (splits.emplace(subject, *split).first->second != *split)
      fail_in(path, "line ", row.line, ": ", subject, " is already in another split");
  }
  return splits;
}

/// The longest entry that is the pair's file or name, or the start of its name up to a separator.
inline std::optional<std::string> listed_subject(const PairedFiles& pair,
                                                 const std::map<std::string, Split>& splits) {
  if (std::string file = pair.input.filename().string(); splits.contains(file)) return file;
  for (std::size_t end = pair.name.size(); end > 0; --end) {
    const bool is_whole = end == pair.name.size() || is_separator(pair.name[end]);
    if (is_whole && splits.contains(pair.name.substr(0, end))) return pair.name.substr(0, end);
  }
  return std::nullopt;
}

inline Plan plan_by_table(const ScanFolder& folder, const Path& table, bool needs_test) {
  const std::map<std::string, Split> splits = read_split_table(table);
  Subjects subjects;
  for (const PairedFiles& pair : folder.pairs) {
    if (const auto subject = listed_subject(pair, splits)) {
      subjects[*subject].push_back(pair);
    } else {
      warn(table.string(), ": ", pair.name, " is not listed and is skipped");
    }
  }
  Plan plan{.subjects = {}, .rule = "as split.csv says"};
  for (const auto& [name, split] : splits) {
    if (!subjects.contains(name)) {
      warn(table.string(), ": ", name, " has no pair of scans and is skipped");
    } else if (needs_test || split != Split::test) {
      plan.subjects.push_back({subjects[name], folder.layout, split});
    }
  }
  return plan;
}

inline Plan plan_by_seed(const ScanFolder& folder, std::uint64_t seed, bool needs_test, bool by_visit) {
  Plan plan{.subjects = {}, .rule = "by subject"};
  for (const auto& [name, pairs] : subjects_by_name(folder, by_visit)) {
    plan.subjects.push_back({pairs, folder.layout, {}});
    if (pairs.size() > 1 && plan.rule == "by subject")
      plan.rule += posta::detail::text(", such as ", name, " for ", pairs[0].name, " and ", pairs[1].name);
  }
  const Index count = std::ssize(plan.subjects);
  if (folder.layout != Layout::volumes && count == std::ssize(folder.pairs))
    plan.rule = "by file; if some are of one subject, list the subjects in split.csv";
  if (count < (needs_test ? 3 : 2)) {
    plan.rule = "by separated slabs of each volume, which flatters the results: there are too few subjects";
    return plan;
  }
  const auto share = [&](double of_all) {
    return std::max<Index>(std::llround(of_all * static_cast<double>(count)), 1);
  };
  // The paper's shares would leave a handful of subjects too little to train on.
  const Index validating = share(0.2);
  const Index testing = needs_test ? share(count >= 10 ? 0.4 : 0.2) : 0;
  const auto order = posta::detail::stream_for(posta::detail::Purpose::split, seed).permutation(count);
  for (Index i = 0; i < count; ++i) {
    const Split held_out = i < validating ? Split::validation : Split::test;
    plan.subjects[order[i]].split = i < validating + testing ? held_out : Split::train;
  }
  return plan;
}

/// Empty unless each pair lies under a folder such as train, and all the splits that are needed have one.
inline std::optional<Plan> plan_by_folders(const ScanFolder& folder, bool needs_test) {
  std::map<Split, ScanFolder> parts;
  for (const PairedFiles& pair : folder.pairs) {
    const std::string top = top_folder(folder, pair);
    const std::optional<Split> split = split_named(top);
    if (!split || top == pair.input.filename()) return std::nullopt;
    parts.try_emplace(*split, ScanFolder{folder.path / top, folder.layout, {}})
        .first->second.pairs.push_back(pair);
  }
  if (!parts.contains(Split::train) || !parts.contains(Split::validation) ||
      parts.contains(Split::test) != needs_test)
    return std::nullopt;
  Plan plan{.subjects = {}, .rule = "as its folders say"};
  for (const auto& [split, part] : parts) {
    for (const auto& [name, pairs] : subjects_by_name(part, true))
      plan.subjects.push_back({pairs, folder.layout, split});
  }
  return plan;
}

/// Empty if there is none.
inline Path split_table_in(const Path& folder) {
  for (const Path& entry : posta::detail::entries_of(folder)) {
    if (posta::detail::lowercase(entry.filename().string()) == "split.csv") return entry;
  }
  return {};
}

inline Plan plan_splits(const ScanFolder& folder, std::uint64_t seed, bool needs_test, bool by_visit) {
  const Path table = split_table_in(folder.path);
  if (!table.empty()) return plan_by_table(folder, table, needs_test);
  if (const auto plan = plan_by_folders(folder, needs_test); plan && by_visit) return *plan;
  return plan_by_seed(folder, seed, needs_test, by_visit);
}

/// A split.csv, or a test folder, may part the visits of one person.
inline void warn_of_divided_subjects(const Plan& plan) {
  std::map<std::string, std::optional<Split>> splits;
  for (const Subject& subject : plan.subjects) {
    for (const PairedFiles& pair : subject.pairs) {
      std::string name = standard_subject(pair.name);
      if (name.empty()) name = without_visit(pair.name);
      if (name != pair.name && splits.emplace(name, subject.split).first->second != subject.split)
        warn("the subject ", name, " has visits in different splits, which flatters the results");
    }
  }
}

/// The split of one of a volume's `count` slices; empty in the gaps that keep near copies apart. The held-out
/// slabs lie between training slabs, since the ends of a head are unlike the rest.
inline std::optional<Split> slab_of(Index slice, Index count, bool needs_test) {
  const Index gap = posta::detail::ceil_div(count, 40);
  const auto within = [&](Index from_percent, Index to_percent, Index margin) {
    const Index first = count * from_percent / 100;
    return slice >= first - margin && slice < std::max(count * to_percent / 100, first + 1) + margin;
  };
  if (within(30, 40, 0)) return Split::validation;
  if (within(30, 40, gap)) return std::nullopt;
  if (needs_test && within(58, 72, 0)) return Split::test;
  if (needs_test && within(58, 72, gap)) return std::nullopt;
  return Split::train;
}

}  // namespace task::scanning

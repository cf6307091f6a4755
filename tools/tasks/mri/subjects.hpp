#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "folder.hpp"

// Whose each scan is.

namespace task::scanning {

/// The pairs of files of one person, or of whatever else must not be divided between splits.
using Subjects = std::map<std::string, std::vector<PairedFiles>>;

/// patient04 for patient04-study1 and sub-01 for sub-01_ses-2.
inline std::string without_visit(const std::string& name) {
  const std::string lowered = posta::detail::lowercase(name);
  for (std::size_t at = 1; at < name.size(); ++at) {
    for (const char* word : {"study", "ses-", "session", "visit", "run-"}) {
      if (is_separator(name[at]) && std::string_view(lowered).substr(at + 1).starts_with(word))
        return name.substr(0, at);
    }
  }
  return name;
}

/// IXI002 for IXI002-z45 and IXI002_slice45, and with `bare_numbers` for IXI002_045.
inline std::string without_slice_number(const std::string& name, bool bare_numbers) {
  const std::size_t at = name.find_last_of("-_. ");
  if (at == std::string::npos || at == 0) return name;
  const std::string ending = posta::detail::lowercase(name.substr(at + 1));
  const std::string word = ending.substr(0, ending.find_last_not_of("0123456789") + 1);
  return word != ending && ((word.empty() && bare_numbers) || word == "z" || word == "slice")
             ? name.substr(0, at)
             : name;
}

inline Subjects subjects_by_usual_words(const ScanFolder& folder) {
  const auto grouped = [&](const auto& subject_of) {
    Subjects subjects;
    for (const PairedFiles& pair : folder.pairs) subjects[subject_of(pair.name)].push_back(pair);
    return subjects;
  };
  if (folder.layout == Layout::slices) {
    // Fewer would be a mere prefix, as in image_001.
    Subjects subjects =
        grouped([](const std::string& name) { return without_visit(without_slice_number(name, true)); });
    if (subjects.size() >= 3) return subjects;
  }
  return grouped([](const std::string& name) { return without_visit(without_slice_number(name, false)); });
}

/// The start of a name, up to the end of its `count`-th word that has a digit.
inline std::string up_to_number(const std::string& name, int count) {
  std::size_t end = 0;
  for (; count > 0; --count) end = name.find_first_of("-_. ", name.find_first_of("0123456789", end));
  return name.substr(0, end);
}

/// Empty unless a standard says: sub-01 of BIDS, BraTS-GLI-00001, or 002_S_4000 of ADNI.
inline std::string standard_subject(const std::string& name) {
  if (name.starts_with("sub-")) return bids_entity(name, "sub-");
  if (posta::detail::lowercase(name).starts_with("brats-")) return up_to_number(name, 1);
  const std::size_t at = name.find("_S_");
  return at == std::string::npos ? "" : name.substr(0, at) + up_to_number(name.substr(at), 1);
}

/// The folder directly in the data's that holds a pair, or its file.
inline std::string top_folder(const ScanFolder& folder, const PairedFiles& pair) {
  return pair.input.lexically_relative(folder.path).begin()->string();
}

/// With `by_visit`, it also joins what shares a person's folder or the first numbers of its name, as P01_pre
/// and P01_post do. Many scans to one number would be a site's, and fewer than three groups cannot be split.
inline Subjects subjects_by_name(const ScanFolder& folder, bool by_visit) {
  Subjects subjects = subjects_by_usual_words(folder);
  if (!by_visit) return subjects;
  using Subject = Subjects::value_type;
  const auto join_by = [&](const std::function<std::string(const Subject&)>& key_of, std::size_t fewest = 3,
                           int most_in_one = 20) {
    Subjects joined;
    std::map<std::string, int> sizes;
    for (const Subject& subject : subjects) {
      const std::string key = key_of(subject);
      if (++sizes[key] > most_in_one) return false;
      joined[key].insert(joined[key].end(), subject.second.begin(), subject.second.end());
    }
    if (joined.size() < fewest || joined.size() == subjects.size()) return false;
    subjects = std::move(joined);
    return true;
  };
  const auto standard = [](const Subject& subject) { return standard_subject(subject.first); };
  if (std::ranges::none_of(subjects, &std::string::empty, standard)) {
    join_by(standard, 1, 1'000'000);
    return subjects;
  }
  const auto own_folder = [&](const Subject& subject) {
    const std::string top = top_folder(folder, subject.second.front());
    const bool is_numbered = top.find_first_of("0123456789") != std::string::npos && !split_contrast(top);
    return is_numbered || subject.first.starts_with(top + '_') ? top : subject.first;
  };
  if (join_by(own_folder)) return subjects;
  for (const int count : {1, 2, 3}) {
    if (join_by([&](const Subject& subject) { return up_to_number(subject.first, count); })) return subjects;
  }
  // As P01a and P01b.
  join_by([](const Subject& subject) {
    const std::size_t last = subject.first.find_last_of("0123456789");
    return last == std::string::npos ? subject.first : subject.first.substr(0, last + 1);
  });
  return subjects;
}

}  // namespace task::scanning

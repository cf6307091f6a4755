#pragma once

#include <array>
#include <cstdint>
#include <iostream>
#include <map>
#include <optional>
#include <posta/imaging/paired_files.hpp>
#include <string>
#include <utility>
#include <vector>

// Which files of a folder are scans, and whose.

namespace task::scanning {

using posta::Index;
using posta::detail::fail_in;
using posta::detail::PairedFiles;
using posta::detail::Path;

enum class Layout : std::uint8_t { volumes, slices, pairs };

/// The pairs of files of one person, or of whatever else must not be divided between splits.
using Subjects = std::map<std::string, std::vector<PairedFiles>>;

struct ScanFolder {
  Path path;
  Layout layout;
  std::vector<PairedFiles> pairs;
};

/// In one write, so that threads do not mix their lines.
template <class... Parts>
void warn(const Parts&... parts) {
  std::cerr << posta::detail::text("warning: ", parts..., '\n');
}

inline bool is_separator(char letter) {
  return letter == '-' || letter == '_' || letter == '.' || letter == ' ';
}

struct ScanName {
  std::string scan;
  /// 0 for T1 and 1 for T2.
  int contrast;
};

/// Splits IXI002-Guys-0828-T1, sub-01_T2w or T1; empty for a name with any other ending.
inline std::optional<ScanName> split_contrast(const std::string& name) {
  std::string lowered = posta::detail::lowercase(name);
  if (lowered.ends_with('w')) lowered.pop_back();
  if (!lowered.ends_with("t1") && !lowered.ends_with("t2")) return std::nullopt;
  const int contrast = lowered.back() - '1';
  if (lowered.size() == 2) return ScanName{"", contrast};
  const std::size_t end = lowered.size() - 3;
  if (!is_separator(name[end])) return std::nullopt;
  return ScanName{name.substr(0, end), contrast};
}

/// The contrast ends the file's name or its folder's, and the other of the two names the scan.
inline std::optional<ScanName> scan_name(const Path& file) {
  const std::string own = posta::detail::bare_name(file);
  const std::string folder =
      std::filesystem::absolute(file).lexically_normal().parent_path().filename().string();
  if (const auto name = split_contrast(own))
    return name->scan.empty() ? ScanName{folder, name->contrast} : name;
  if (const auto name = split_contrast(folder)) return ScanName{own, name->contrast};
  return std::nullopt;
}

inline void collect_files(const Path& folder, const posta::detail::Extensions& extensions, int depth,
                          std::vector<Path>& files) {
  for (const Path& entry : posta::detail::entries_of(folder)) {
    if (!posta::detail::is_folder(entry)) {
      if (posta::detail::has_extension(entry, extensions)) files.push_back(entry);
    } else if (depth > 0) {
      collect_files(entry, extensions, depth - 1, files);
    }
  }
}

/// Each T1 with its T2. Warns of those that have none.
inline std::vector<PairedFiles> pair_contrasts(const Path& folder,
                                               const posta::detail::Extensions& extensions) {
  // As deep as subject/session/anat/.
  constexpr int depth = 3;
  std::vector<Path> files;
  collect_files(folder, extensions, depth, files);
  std::map<std::string, std::array<Path, 2>> scans;
  for (const Path& file : files) {
    const std::optional<ScanName> name = scan_name(file);
    if (!name) continue;
    Path& known = scans[name->scan][name->contrast];
    if (!known.empty())
      fail_in(file, name->scan, " already has a T", name->contrast + 1, ", ", known.string());
    known = file;
  }
  std::vector<PairedFiles> pairs;
  for (const auto& [name, contrasts] : scans) {
    const auto& [t1, t2] = contrasts;
    if (t1.empty() || t2.empty()) {
      warn((t1.empty() ? t2 : t1).string(), ": ", name, " has no ", t1.empty() ? "T1" : "T2",
           " and is skipped");
    } else {
      pairs.push_back({.name = name, .input = t1, .target = t2});
    }
  }
  return pairs;
}

inline ScanFolder find_scans(const Path& folder) {
  if (!posta::detail::subfolder(folder, "input").empty())
    return {folder, Layout::pairs, posta::detail::find_pairs(folder)};
  if (auto pairs = pair_contrasts(folder, posta::detail::nifti_extensions); !pairs.empty())
    return {folder, Layout::volumes, std::move(pairs)};
  if (auto pairs = pair_contrasts(folder, posta::detail::flat_extensions); !pairs.empty())
    return {folder, Layout::slices, std::move(pairs)};
  fail_in(folder,
          "it holds no pair of scans: expected NAME-T1.nii.gz and NAME-T2.nii.gz, here or in folders below; "
          "or slices in T1/ and T2/; or images in input/ and target/");
}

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

inline Subjects subjects_by_name(const ScanFolder& folder) {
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

}  // namespace task::scanning

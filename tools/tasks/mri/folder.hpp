#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <posta/imaging/paired_files.hpp>
#include <string>
#include <utility>
#include <vector>

// Which files of a folder are scans, and which of them pair.

namespace task::scanning {

using posta::Index;
using posta::detail::fail_in;
using posta::detail::PairedFiles;
using posta::detail::Path;
using posta::detail::warn;

enum class Layout : std::uint8_t { volumes, slices, pairs };

struct ScanFolder {
  Path path;
  Layout layout;
  std::vector<PairedFiles> pairs;
};

inline bool is_separator(char letter) {
  return letter == '-' || letter == '_' || letter == '.' || letter == ' ';
}

struct ScanName {
  std::string scan;
  /// 0 for T1 and 1 for T2.
  int contrast;
};

/// Splits IXI002-Guys-0828-T1, sub-01_T2w, BraTS's -t1n or T1; empty for a name with any other ending.
inline std::optional<ScanName> split_contrast(const std::string& name) {
  std::string lowered = posta::detail::lowercase(name);
  if (lowered.ends_with('w') || lowered.ends_with("t1n")) lowered.pop_back();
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

using FileTest = bool (*)(const Path&);

inline void collect_files(const Path& folder, FileTest is_wanted, int depth, std::vector<Path>& files) {
  const std::vector<Path> entries = posta::detail::entries_of(folder);
  const bool is_bids = std::ranges::any_of(
      entries, [](const Path& entry) { return entry.filename().string().starts_with("sub-"); });
  for (const Path& entry : entries) {
    const bool repeats_scans =
        is_bids && (entry.filename() == "derivatives" || entry.filename() == "sourcedata");
    if (!posta::detail::is_folder(entry)) {
      if (is_wanted(entry)) files.push_back(entry);
    } else if (depth > 0 && !repeats_scans) {
      collect_files(entry, is_wanted, depth - 1, files);
    }
  }
}

/// By name, a T1 and a T2. Either may be empty.
using Contrasts = std::map<std::string, std::array<Path, 2>>;

/// Where folders repeat their names, as in patient1/visit1/T1.nii, all of them name the scan.
inline Contrasts contrasts_of(const std::vector<Path>& files, const Path& folder,
                              bool by_all_folders = false) {
  Contrasts scans;
  for (const Path& file : files) {
    std::optional<ScanName> name = scan_name(file);
    if (!name) continue;
    const bool is_named_by_folder =
        split_contrast(posta::detail::bare_name(file)).value_or(*name).scan.empty();
    if (by_all_folders && is_named_by_folder) {
      name->scan = file.parent_path().lexically_relative(folder).generic_string();
      std::ranges::replace(name->scan, '/', '_');
    }
    Path& known = scans[name->scan][name->contrast];
    if (!known.empty() && is_named_by_folder && !by_all_folders) return contrasts_of(files, folder, true);
    if (!known.empty())
      fail_in(file, name->scan, " already has a T", name->contrast + 1, ", ", known.string());
    known = file;
  }
  return scans;
}

/// BIDS's "ses-2" for the key "ses-", or "".
inline std::string bids_entity(const std::string& name, const std::string& key) {
  const std::size_t at = ('_' + name).find('_' + key);
  return at == std::string::npos ? "" : name.substr(at, name.find('_', at) - at);
}

/// BIDS names a visit's T1 and T2 alike only in the subject and the session. Those of one run pair first,
/// and the largest files, which cover the most.
inline void pair_within_visits(Contrasts& scans) {
  const auto is_special = [](const auto& scan) {
    return scan.first.starts_with("sub-") &&
           !(bids_entity(scan.first, "ce-") + bids_entity(scan.first, "part-phase")).empty();
  };
  if (!std::ranges::all_of(scans, is_special)) std::erase_if(scans, is_special);
  for (const bool by_run : {true, false}) {
    std::map<std::string, std::array<std::vector<std::string>, 2>> unpaired;
    for (const auto& [name, files] : scans) {
      if (!name.starts_with("sub-") || files[0].empty() == files[1].empty()) continue;
      const std::string visit =
          bids_entity(name, "sub-") + bids_entity(name, "ses-") + bids_entity(name, "space-");
      unpaired[visit + (by_run ? bids_entity(name, "run-") : "")][files[0].empty() ? 1 : 0].push_back(name);
    }
    for (auto& [visit, names] : unpaired) {
      for (const int contrast : {0, 1})
        std::ranges::sort(names[contrast], {}, [&](const std::string& name) {
          return std::pair(-static_cast<Index>(file_size(scans[name][contrast])), name);
        });
      for (std::size_t i = 0; i < std::min(names[0].size(), names[1].size()); ++i)
        scans[names[0][i]][1] = scans.extract(names[1][i]).mapped()[1];
    }
  }
}

/// Each T1 with its T2. Warns of those that have none.
inline std::vector<PairedFiles> pair_contrasts(const Path& folder, FileTest is_wanted, bool by_visit) {
  // As deep as subject/session/anat/.
  constexpr int depth = 3;
  std::vector<Path> files;
  collect_files(folder, is_wanted, depth, files);
  Contrasts scans = contrasts_of(files, folder);
  if (by_visit) pair_within_visits(scans);
  std::vector<PairedFiles> pairs;
  for (const auto& [name, contrasts] : scans) {
    const auto& [t1, t2] = contrasts;
    if (t1.empty() || t2.empty()) {
      warn((t1.empty() ? t2 : t1).string(), ": ", name, " has no ", t1.empty() ? "T1" : "T2",
           " to pair with, and is skipped");
    } else {
      pairs.push_back({.name = name, .input = t1, .target = t2});
    }
  }
  return pairs;
}

/// Without `by_visit`, the pairs that release 1.0 found.
inline ScanFolder find_scans(const Path& folder, bool by_visit) {
  using posta::detail::is_tiff_file, posta::detail::is_flat_file;
  if (!posta::detail::subfolder(folder, "input").empty()) {
    std::vector<PairedFiles> pairs = posta::detail::find_pairs(folder);
    if (!by_visit) std::erase_if(pairs, [](const PairedFiles& pair) { return is_tiff_file(pair.input); });
    return {folder, Layout::pairs, std::move(pairs)};
  }
  // A folder may hold the same slices as TIFF too.
  const std::array<std::pair<Layout, FileTest>, 3> kinds{
      {{Layout::volumes, posta::detail::is_volume_file},
       {Layout::slices, [](const Path& file) { return is_flat_file(file) && !is_tiff_file(file); }},
       {Layout::slices, is_flat_file}}};
  for (const auto& [layout, is_wanted] : kinds) {
    if (auto pairs = pair_contrasts(folder, is_wanted, by_visit); !pairs.empty())
      return {folder, layout, std::move(pairs)};
  }
  fail_in(folder,
          "it holds no pair of scans: expected NAME-T1.nii.gz and NAME-T2.nii.gz, here or in folders below; "
          "or slices in T1/ and T2/; or images in input/ and target/");
}

}  // namespace task::scanning

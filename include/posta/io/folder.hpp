#pragma once

#include <algorithm>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "posta/core/warn.hpp"
#include "posta/io/file.hpp"

namespace posta::detail {

/// In lower case and with their dots: ".png", ".nii.gz".
using Extensions = std::vector<std::string_view>;

inline bool has_extension(const Path& path, const Extensions& extensions) {
  const std::string name = lowercase(path.filename().string());
  return std::ranges::any_of(extensions, [&](std::string_view ending) { return name.ends_with(ending); });
}

/// The file's name without its extension: "scan" for scan.nii and for scan.nii.gz.
inline std::string bare_name(const Path& path) {
  return (has_extension(path, {".gz"}) ? path.stem() : path).stem().string();
}

/// What people, archivers and file managers leave beside data.
inline bool is_clutter(const Path& path) {
  const std::string name = lowercase(bare_name(path));
  return name.starts_with('.') || name == "readme" || name == "license" || name == "licence" ||
         name == "__macosx" || lowercase(path.filename().string()) == "thumbs.db";
}

/// The files and folders directly in `folder`, without clutter, sorted by name.
inline std::vector<Path> entries_of(const Path& folder) {
  std::vector<Path> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!is_clutter(entry->path())) entries.push_back(entry->path());
  }
  if (error) fail_in(folder, "cannot read the folder: ", error.message());
  std::ranges::sort(entries);
  return entries;
}

inline bool is_folder(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

/// For release 1.0's examples, which users have copied.
inline const Extensions flat_extensions{".png", ".jpg", ".jpeg", ".npy"};
inline std::vector<Path> data_files(const Path& folder, const Extensions& extensions) {
  std::vector<Path> files = entries_of(folder);
  std::erase_if(files, [&](const Path& path) { return is_folder(path) || !has_extension(path, extensions); });
  return files;
}

/// The folder in `parent` whose name is `name` in any case; empty if there is none.
inline Path subfolder(const Path& parent, std::string_view name) {
  for (const Path& entry : entries_of(parent)) {
    if (lowercase(entry.filename().string()) == lowercase(name) && is_folder(entry)) return entry;
  }
  return {};
}

/// What describes data, and is none itself.
inline bool is_description(const Path& path) {
  const std::string name = lowercase(path.filename().string());
  return has_extension(path, {".json", ".md", ".pdf", "participants.tsv", "scans.tsv", "sessions.tsv"}) ||
         name.starts_with("licen") || name == "changes";
}

/// Names on standard error what lies in a folder and is not among the files `used`, whose paths start with
/// the folder's. A subfolder of which nothing is used is named once.
inline void tell_unused(const Path& folder, const std::vector<Path>& used) {
  if (!is_folder(folder)) return;
  std::set<Path> files;
  std::set<Path> parents;
  for (const Path& path : used) {
    const Path inner = path.lexically_relative(folder);
    files.insert(inner);
    // NIfTI's other half.
    if (has_extension(path, {".hdr", ".hdr.gz"})) {
      for (const char* ending : {".img", ".img.gz", ".IMG"})
        files.insert(inner.parent_path() / (bare_name(path) + ending));
    }
    for (Path parent = inner.parent_path(); !parent.empty() && parents.insert(parent).second;)
      parent = parent.parent_path();
  }
  std::vector<std::string> unused;
  for (std::vector<Path> waiting{""}; !waiting.empty();) {
    const Path inner = waiting.back();
    waiting.pop_back();
    for (const Path& entry : entries_of(folder / inner)) {
      const Path name = inner / entry.filename();
      if (parents.contains(name)) {
        waiting.push_back(name);
      } else if (!files.contains(name) && !is_description(entry)) {
        unused.push_back(name.string() + (is_folder(entry) ? "/" : ""));
      }
    }
  }
  std::ranges::sort(unused);
  if (!unused.empty()) tell(text("note: ", folder.string(), ": left out ", listing(unused)));
}

}  // namespace posta::detail

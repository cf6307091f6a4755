#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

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

/// The files directly in `folder` that have one of the extensions, in any case, sorted by name.
inline std::vector<Path> data_files(const Path& folder, const Extensions& extensions) {
  std::vector<Path> files = entries_of(folder);
  std::erase_if(files, [&](const Path& path) { return !has_extension(path, extensions) || is_folder(path); });
  return files;
}

/// The folder in `parent` whose name is `name` in any case; empty if there is none.
inline Path subfolder(const Path& parent, std::string_view name) {
  for (const Path& entry : entries_of(parent)) {
    if (lowercase(entry.filename().string()) == lowercase(name) && is_folder(entry)) return entry;
  }
  return {};
}

}  // namespace posta::detail

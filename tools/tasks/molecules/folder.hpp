#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <posta/chemistry/xyz.hpp>
#include <posta/io/folder.hpp>
#include <set>
#include <string>
#include <string_view>
#include <vector>

// Which files of a folder hold molecules, and which split their names give them.

namespace task::molecule_folder {

namespace fs = std::filesystem;
using posta::detail::fail_in;
using posta::detail::lowercase;

enum class Split : std::uint8_t { train, validation, test };

struct File {
  fs::path path;
  std::optional<Split> split;
};

/// The split that a name mentions. As whole words, valine and testosterone mention none.
inline std::optional<Split> split_named(std::string_view name, bool whole_words = true) {
  std::string words = " ";
  for (const char letter : name) {
    const bool upper = letter >= 'A' && letter <= 'Z';
    if (upper && words.back() >= 'a') words += ' ';
    words += upper || (letter >= 'a' && letter <= 'z') ? letter : ' ';
  }
  words = lowercase(words) + ' ';
  const auto mentions = [&](const std::string& stem) {
    if (words.find(stem) == std::string::npos) return false;
    constexpr std::array endings{" ", "s ", "set ", "data ", "ing ", "id ", "idate ", "idation "};
    return !whole_words || std::ranges::any_of(endings, [&](const char* ending) {
      return words.find(' ' + stem + ending) != std::string::npos;
    });
  };
  if (mentions("train") || mentions("trainval")) return Split::train;
  if (mentions("val")) return Split::validation;
  if (mentions("test")) return Split::test;
  return std::nullopt;
}

inline bool is_molecule_file(const fs::path& path) {
  const std::string name = lowercase(path.filename().string());
  constexpr std::array endings{".xyz", ".extxyz", ".xyz.gz", ".extxyz.gz"};
  return std::ranges::any_of(endings, [&](const char* ending) { return name.ends_with(ending); });
}

/// As ids_validation.txt is. QM9's own validation.txt is a table of energies.
inline bool is_id_list(const fs::path& path) {
  const std::string name = path.filename().string();
  return name.starts_with("ids") && name.ends_with(".txt") && split_named(name);
}

/// What a folder itself holds, in the order of the names.
struct Listing {
  std::vector<fs::path> molecule_files;
  std::vector<fs::path> id_lists;
  std::vector<fs::path> subfolders;

  explicit Listing(const fs::path& folder) {
    for (const auto& entry : fs::directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
      const std::string name = entry.path().filename().string();
      if (name.starts_with('.') || name == "__MACOSX") continue;
      if (std::error_code broken_link; entry.is_directory(broken_link)) {
        subfolders.push_back(entry.path());
      } else if (is_molecule_file(entry.path())) {
        molecule_files.push_back(entry.path());
      } else if (is_id_list(entry.path())) {
        id_lists.push_back(entry.path());
      }
    }
    for (auto* paths : {&molecule_files, &id_lists, &subfolders})
      std::ranges::sort(*paths, {}, &fs::path::native);
  }
};

/// Each file with the split in its name. A part of a word counts only if that places every file.
inline std::vector<File> with_named_splits(const std::vector<fs::path>& paths) {
  const auto named = [&](bool whole_words) {
    std::vector<File> files;
    files.reserve(paths.size());
    for (const fs::path& path : paths)
      files.push_back({path, split_named(path.filename().string(), whole_words)});
    return files;
  };
  std::vector<File> files = named(false);
  const bool all_placed = std::ranges::all_of(files, [](const File& file) { return file.split.has_value(); });
  if (all_placed && std::ranges::count(files, Split::train, &File::split) > 0 &&
      std::ranges::any_of(named(true), [](const File& file) { return !file.split; })) {
    return files;
  }
  return named(true);
}

/// The molecule files that a path stands for, and the id lists among them.
class Contents {
 public:
  explicit Contents(const fs::path& path) {
    if (fs::is_directory(path)) {
      add_folder(path, std::nullopt);
    } else if (!is_packed(path)) {
      files_.push_back({path, std::nullopt});
    }
    if (files_.empty()) {
      fail_in(path,
              "found no .xyz or .extxyz files; unpack an archive first, and convert an Atom3D database ",
              "with tools/data/atom3d_to_xyz.py");
    }
    // The QM9 download repeats its C7H10O2 isomers in a second archive, which would leak across splits.
    const auto named = [](const char* prefix) {
      return [prefix](const File& file) { return file.path.filename().string().starts_with(prefix); };
    };
    if (std::ranges::any_of(files_, named("dsgdb9nsd"))) std::erase_if(files_, named("dsC7O2H10nsd"));
    std::vector<fs::path> used = id_lists_;
    for (const File& file : files_) used.push_back(file.path);
    posta::detail::tell_unused(path, used);
  }

  const std::vector<File>& files() const { return files_; }
  const std::vector<fs::path>& id_lists() const { return id_lists_; }

 private:
  static bool is_packed(const fs::path& path) {
    const std::string name = lowercase(path.filename().string());
    constexpr std::array endings{".tar", ".tar.gz", ".tgz", ".bz2", ".xz", ".zip", ".mdb"};
    return fs::exists(path) &&
           std::ranges::any_of(endings, [&](const char* end) { return name.ends_with(end); });
  }

  void add_folder(const fs::path& folder, std::optional<Split> split) {
    // Links can lead back to a folder.
    if (!visited_.insert(fs::canonical(folder)).second) return;
    const Listing listing(folder);
    if (id_lists_.empty()) id_lists_ = listing.id_lists;
    bool names_its_splits = false;
    for (const File& file : with_named_splits(listing.molecule_files)) {
      files_.push_back({file.path, split ? split : file.split});
      names_its_splits = names_its_splits || file.split;
    }
    if (names_its_splits) return;
    for (const fs::path& subfolder : listing.subfolders)
      add_folder(subfolder, split ? split : split_named(subfolder.filename().string()));
  }

  std::vector<File> files_;
  std::vector<fs::path> id_lists_;
  std::set<fs::path> visited_;
};

/// The id lists in the folder that holds `data`, or in its subfolder "splits".
inline std::vector<fs::path> id_lists_beside(const fs::path& data) {
  // A pipe has no folder.
  if (!fs::is_directory(data) && !fs::is_regular_file(data)) return {};
  const fs::path path = fs::absolute(data).lexically_normal();
  const fs::path parent = (path.has_filename() ? path : path.parent_path()).parent_path();
  for (const fs::path& folder : {parent, parent / "splits"}) {
    if (std::error_code unreadable; !fs::is_directory(folder, unreadable)) continue;
    if (const Listing listing(folder); !listing.id_lists.empty()) return listing.id_lists;
  }
  return {};
}

/// The split of each molecule that the lists name. Atom3D's gdb_5 is the QM9 record that begins "gdb 5".
inline std::map<std::string, Split> read_id_lists(const std::vector<fs::path>& lists) {
  std::map<std::string, Split> splits;
  for (const fs::path& list : lists) {
    const Split split = split_named(list.filename().string()).value_or(Split::train);
    posta::detail::LineReader lines(list);
    while (const auto line = lines.next()) {
      const std::string_view id = posta::detail::trim(*line);
      if (!id.empty() && splits.emplace(id, split).first->second != split)
        lines.fail(posta::detail::excerpt(id), " is also in the list of another split");
    }
  }
  return splits;
}

}  // namespace task::molecule_folder

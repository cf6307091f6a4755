#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "posta/imaging/placement.hpp"

// Folders of images matched by name.

namespace posta::detail {

struct PairedFiles {
  std::string name;
  Path input;
  Path target;
  /// Empty if there is none.
  Path mask{};
  /// The input's shape as a stack. `PairChecker::check` sets it.
  Shape shape{};
  /// Whether its target, or its mask, is a volume that must be resampled onto the input's grid.
  bool moves_target = false;
  bool moves_mask = false;
  /// Whether it gets a mask even without a file, because some pair lacks a part of its target.
  bool has_holes = false;

  std::string slice_name(Index slice) const {
    return is_volume_file(input) || (shape.rank() > 0 && shape[0] > 1) ? text(name, ':', slice) : name;
  }
};

/// Checks that the shapes of a pair's files agree with each other, and with those of the first pair.
class PairChecker {
 public:
  void check(PairedFiles& pair) {
    pair.shape = stack_shape(pair.input);
    const Shape& input = pair.shape;
    const Shape target = stack_shape(pair.target);
    const Index scale = target[1] / input[1];
    if (target[0] != input[0])
      fail_in(pair.target, "it has ", target[0], " slices but ", pair.input.string(), " has ", input[0]);
    if (target[1] != scale * input[1] || target[2] != scale * input[2]) {
      fail_in(pair.target, "its size, ", axes_of(target, 1, 3), ", is not that of ", pair.input.string(),
              ", ", axes_of(input, 1, 3), ", or a whole multiple of it");
    }
    check_channels(pair, input, target);
    scale_.require(pair.target, scale, "multiple of its input's size");
    pair.moves_target = needs_resampling(pair.target, pair.input, scale);
    has_holes_ = has_holes_ || pair.moves_target;
    check_tiff(pair.input, input_white_);
    check_tiff(pair.target, target_white_);
    if (pair.mask.empty()) return;

    Shape mask = stack_shape(pair.mask);
    if (is_picture_file(pair.mask)) mask[3] = 1;
    if (mask != target && mask != with_extent(target, 3, 1)) {
      fail_in(pair.mask, "a mask has its target's shape, ", target, ", or one channel of it, not ", mask,
              " (slices, height, width, channels)");
    }
    mask_channels_.require(pair.mask, mask[3], "number of channels");
    pair.moves_mask = needs_resampling(pair.mask, pair.input, scale);
  }

  /// Whether any pair so far may lack a part of its target.
  bool has_holes() const { return has_holes_; }

  void check_channels(const PairedFiles& pair, const Shape& input, const Shape& target) {
    input_channels_.require(pair.input, input[3], "number of channels");
    target_channels_.require(pair.target, target[3], "number of channels");
  }

 private:
  /// A number that all files share.
  struct Common {
    Path first{};
    Index value = 0;

    void require(const Path& path, Index found, const char* what) {
      if (first.empty()) *this = {path, found};
      if (found != value)
        fail_in(path, "its ", what, " is ", found, " but that of ", first.string(), " is ", value);
    }
  };

  void check_tiff(const Path& path, Common& white) {
    if (!is_tiff_file(path)) return;
    const PictureHeader header = picture_header(path);
    has_holes_ = has_holes_ || header.marks_no_data;
    if (white.first.empty()) white = {path, std::lround(header.white)};
    if (white.value != std::lround(header.white))
      warn(path.parent_path().string(), ": its TIFF files differ in type, so some are divided by ",
           white.value, " and some by ", header.white, "; save them all alike");
  }

  Common input_white_;
  Common target_white_;
  Common input_channels_;
  Common target_channels_;
  Common mask_channels_;
  Common scale_;
  bool has_holes_ = false;
};

/// Release 1.0 passed over TIFF files, so they give way to any other of their name.
inline std::map<std::string, Path> images_by_name(const Path& folder) {
  std::vector<Path> paths = entries_of(folder);
  std::ranges::sort(paths, {}, [](const Path& path) { return std::pair(is_tiff_file(path), path); });
  std::map<std::string, Path> files;
  for (const Path& path : paths) {
    if (is_folder(path) || !(is_flat_file(path) || is_volume_file(path))) continue;
    const auto [entry, is_new] = files.emplace(bare_name(path), path);
    if (!is_new && is_tiff_file(path) == is_tiff_file(entry->second))
      fail_in(path, "it has the same name as ", entry->second.string(), "; keep one of them");
  }
  return files;
}

inline std::vector<Path> files_of(const std::vector<PairedFiles>& pairs) {
  std::vector<Path> files;
  for (const PairedFiles& pair : pairs) files.insert(files.end(), {pair.input, pair.target, pair.mask});
  return files;
}

/// The files of input/, target/ and any mask/, sorted by name and not yet checked.
inline std::vector<PairedFiles> find_pairs(const Path& folder) {
  const auto required = [&](const char* name) {
    Path found = subfolder(folder, name);
    if (found.empty()) fail_in(folder, "it has no folder ", name, "/; pairs lie in input/ and target/");
    return found;
  };
  const Path input_folder = required("input");
  const auto inputs = images_by_name(input_folder);
  if (inputs.empty())
    fail_in(input_folder, "it holds no PNG, JPEG, NIfTI or .npy file",
            tiff_reader.header == nullptr ? "; TIFF needs <posta/imaging/tiff.hpp>" : ", and no TIFF file");
  std::vector<PairedFiles> pairs;
  pairs.reserve(inputs.size());
  for (const auto& [name, path] : inputs) pairs.push_back({.name = name, .input = path, .target = {}});

  const auto match = [&](const Path& other_folder, Path PairedFiles::* part) {
    auto files = images_by_name(other_folder);
    // A TIFF file with no partner is left out, and named with the other files that are.
    const auto is_stray = [&](const PairedFiles& pair) {
      return is_tiff_file(pair.input) && !files.contains(pair.name);
    };
    if (!std::ranges::all_of(pairs, is_stray)) std::erase_if(pairs, is_stray);
    for (PairedFiles& pair : pairs) {
      const auto found = files.extract(pair.name);
      if (!found) fail_in(pair.input, "no file in ", other_folder.string(), " has its name");
      pair.*part = found.mapped();
    }
    std::erase_if(files, [](const auto& entry) { return is_tiff_file(entry.second); });
    if (!files.empty()) fail_in(files.begin()->second, "no file in ", input_folder.string(), " has its name");
  };
  match(required("target"), &PairedFiles::target);
  if (const Path masks = subfolder(folder, "mask"); !masks.empty()) match(masks, &PairedFiles::mask);
  return pairs;
}

}  // namespace posta::detail

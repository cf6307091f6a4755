#pragma once

#include <algorithm>
#include <iostream>
#include <posta/images.hpp>
#include <set>
#include <string>
#include <vector>

#include "../cli/flags.hpp"

// The data of the super_resolution program, and the benchmarks' way of scoring it.
namespace task {

inline constexpr posta::Index photo_scale = 4;

/// As RGB: grey is repeated, and what is transparent shows white.
inline posta::Tensor<float> read_photo(const std::filesystem::path& path) {
  posta::Tensor<float> image = posta::read_image(path);
  const posta::Index channels = image.shape(2);
  const bool has_other_bands =
      channels > 4 || (channels % 2 == 0 && posta::detail::picture_header(path).ends_with_band);
  if (has_other_bands ||
      !std::ranges::all_of(image.values(), [](float value) { return value > -0.25F && value < 1.25F; }))
    posta::detail::fail_in(path,
                           "it is no photograph, in grey or RGB on [0, 1]; mri takes any pairs of images");
  if (channels % 2 == 0) {
    const auto opacity = slice(image, 2, channels - 1, channels);
    image = (slice(image, 2, 0, channels - 1) * opacity) + (1 - opacity);
  }
  return broadcast_to(image, {image.shape(0), image.shape(1), 3});
}

/// Of a PNG that would lose none of the picture's levels.
inline int bits_for(const std::filesystem::path& picture) {
  const auto is_8_bit = [](float value) { return std::abs((255 * value) - std::round(255 * value)) < 1e-3F; };
  const posta::Tensor<float> image = posta::read_image(picture);
  return std::ranges::all_of(image.values(), is_8_bit) ? 8 : 16;
}

namespace photos {

using Files = std::vector<std::filesystem::path>;

/// Whole images are predicted after every epoch, so more would slow training.
inline constexpr posta::Index most_validating = 6;

/// A folder of full-size images in `folder` whose name holds `word`, such as DIV2K_train_HR or HR.
inline std::filesystem::path full_size_folder(const std::filesystem::path& folder, std::string_view word) {
  for (const auto& entry : posta::detail::entries_of(folder)) {
    const std::string name = posta::detail::lowercase(entry.filename().string());
    const bool downscaled = name.find("_lr") != std::string::npos;
    if (name.find(word) != std::string::npos && !downscaled && posta::detail::is_folder(entry)) return entry;
  }
  return {};
}

/// One image, those of a folder, or else those of its folder of full-size images.
inline Files find(const std::filesystem::path& path, bool with_tiff = true) {
  if (!posta::detail::is_folder(path)) {
    posta::image_shape(path);  // Names a file that is missing or is no image.
    return {path};
  }
  Files files = posta::detail::entries_of(path);
  std::erase_if(files, [](const auto& file) {
    return !posta::detail::is_picture_file(file) || posta::detail::is_folder(file);
  });
  // A TIFF file beside a copy in another format could be trained on while the copy is tested.
  std::set<std::filesystem::path> others;
  for (const auto& file : files) {
    if (!posta::detail::is_tiff_file(file)) others.insert(file.stem());
  }
  std::erase_if(files, [&](const auto& file) {
    return posta::detail::is_tiff_file(file) && (!with_tiff || others.contains(file.stem()));
  });
  if (!files.empty()) return files;
  const auto inner = full_size_folder(path, "hr");
  if (inner.empty())
    posta::detail::fail_in(path, "it holds no PNG, JPEG or TIFF files, and no folder such as DIV2K_train_HR");
  return find(inner, with_tiff);
}

/// The same, and names the other files.
inline Files find_tests(const std::filesystem::path& path) {
  Files files = find(path);
  posta::detail::tell_unused(path, files);
  return files;
}

/// Takes a tenth of the files, at least one and at most `most`, in order of name.
inline Files hold_out(Files& files, posta::Index most, posta::Random random) {
  if (files.size() < 2)
    throw posta::DataError("there are too few images for training, validation and test to have their own");
  Files held;
  for (posta::Index count = std::clamp<posta::Index>(std::ssize(files) / 10, 1, most); count > 0; --count) {
    const auto chosen = files.begin() + random.index(std::ssize(files));
    held.push_back(*chosen);
    files.erase(chosen);
  }
  std::ranges::sort(held);
  return held;
}

/// Shrunken copies show a network the same things at other sizes, which a small set needs.
inline posta::DownscaledImages load(const Files& files, bool for_training) {
  posta::Index pixels = 0;
  for (const auto& file : files) pixels += posta::image_shape(file)[0] * posta::image_shape(file)[1];
  posta::DownscaledImages images(photo_scale);
  for (const auto& file : files) {
    const posta::Tensor<float> image = read_photo(file);
    const auto shorter = static_cast<double>(std::min(image.shape(0), image.shape(1)));
    if (shorter < 5 * photo_scale) {
      cli::warn(file.string(), " is too small to use, and is skipped");
      continue;
    }
    images.add(file.string(), image);
    for (const double factor : {0.85, 0.7, 0.55}) {
      if (!for_training || pixels > 50'000'000 || factor * shorter < 100) break;
      const auto side = [&](int axis) {
        return std::lround(factor * static_cast<double>(image.shape(axis)));
      };
      images.add(file.string(), posta::resize_bicubic(image, side(0), side(1)).to<float>());
    }
  }
  return images;
}

/// BT.601 luma, from 16 to 235, of an image rounded to 8 bits and without its border.
inline posta::Tensor<double> benchmark_luma(const posta::Tensor<double>& image) {
  const auto rounded = posta::detail::crop(
      image,
      {photo_scale, photo_scale, image.shape(0) - (2 * photo_scale), image.shape(1) - (2 * photo_scale)});
  for (double& value : rounded.values()) value = std::round(std::clamp(value, 0.0, 1.0) * 255) / 255;
  return matmul(rounded, posta::Tensor<double>({3}, {65.481, 128.553, 24.966})) + 16;
}

}  // namespace photos

/// Folders with train, val and test in their names are those splits. DIV2K has no test images, so without a
/// test folder the validation folder tests. What is still missing is held out from the training images.
inline posta::Splits<posta::DownscaledImages> read_photo_splits(const std::string& data,
                                                                const std::string& test_path,
                                                                std::uint64_t seed, bool with_tiff) {
  using namespace photos;
  const auto named = [&](std::string_view word) {
    const auto folder = posta::detail::is_folder(data) ? full_size_folder(data, word) : "";
    return folder.empty() ? Files() : find(folder, with_tiff);
  };
  Files train = named("train");
  Files validation = train.empty() ? Files() : named("val");
  Files test = train.empty() ? Files() : named("test");
  if (train.empty()) train = find(data, with_tiff);
  if (!test_path.empty()) test = find_tests(test_path);
  if (test.empty()) std::swap(test, validation);
  // Test files may lie among the others, and must not be trained on.
  std::set<std::filesystem::path> tested;
  for (const auto& file : test) tested.insert(weakly_canonical(file));
  for (Files* files : {&train, &validation})
    std::erase_if(*files, [&](const auto& file) { return tested.contains(weakly_canonical(file)); });
  if (test.empty()) test = hold_out(train, 100, posta::Random(seed).fork(0));
  if (validation.empty()) validation = hold_out(train, most_validating, posta::Random(seed).fork(1));
  validation.resize(std::min<std::size_t>(validation.size(), most_validating));
  Files used = train;
  for (const Files* files : {&validation, &test}) used.insert(used.end(), files->begin(), files->end());
  posta::detail::tell_unused(data, used);
  std::cout << "Enlarging " << photo_scale << " times: " << train.size() << " images train, "
            << validation.size() << " validate, " << test.size() << " test" << std::endl;
  return {load(train, true), load(validation, false), load(test, false)};
}

/// Any order of the colours is as likely to be sharp in the same way.
inline void shuffle_colours(posta::Sample& patch, posta::Random& random) {
  const std::vector<posta::Index> order = random.permutation(3);
  for (const auto values : {patch.input.values(), patch.target.values()}) {
    for (auto pixel = values.begin(); pixel != values.end(); pixel += 3) {
      std::ranges::copy(std::array{pixel[order[0]], pixel[order[1]], pixel[order[2]]}, pixel);
    }
  }
}

}  // namespace task

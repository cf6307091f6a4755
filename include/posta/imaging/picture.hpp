#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "posta/io/binary.hpp"
#include "posta/tensor/tensor.hpp"

// What the formats of pictures have in common.
namespace posta::detail {

struct PngChunk {
  std::string type;
  std::string content;
};

struct PictureHeader {
  /// [height, width, channels], as stored.
  Shape shape;
  int bits = 8;
  /// The smallest file that could hold the pixels. A smaller one has a false header.
  double fewest_bytes = 0;
  /// EXIF's orientation, from 1 to 8; 1 is upright.
  int orientation = 1;
  /// What the values mean as colours: a PNG's own chunks, or another format's ICC profile.
  std::vector<PngChunk> colour_chunks{};
  std::string profile{};
  /// The rest are TIFF's.
  Index slices = 1;
  /// What the stored numbers are divided by.
  double white = 0;
  /// Whether a second or fourth channel is a measurement, and not the opacity.
  bool ends_with_band = false;
  /// Whether pixels may be NaN.
  bool marks_no_data = false;
  /// Numbers that put it on a map.
  std::vector<double> place{};
};

/// Upright unless the TIFF structure of some EXIF data clearly says otherwise.
inline int exif_orientation(std::string_view tiff) {
  const bool big_endian = tiff.starts_with('M');
  // A number past the end reads as 0.
  const auto short_at = [&](std::size_t at) -> std::size_t {
    return at + 2 <= tiff.size() ? load_number<std::uint16_t>(&tiff[at], big_endian) : 0;
  };
  const auto long_at = [&](std::size_t at) -> std::size_t {
    return at + 4 <= tiff.size() ? load_number<std::uint32_t>(&tiff[at], big_endian) : 0;
  };
  constexpr std::size_t orientation_tag = 0x112;
  constexpr std::size_t entry_bytes = 12;
  const std::size_t directory = long_at(4);
  const std::size_t entries = short_at(directory);
  for (std::size_t i = 0; i < entries; ++i) {
    const std::size_t entry = directory + 2 + (entry_bytes * i);
    const std::size_t tag = short_at(entry);
    const std::size_t value = short_at(entry + 8);
    if (tag == orientation_tag && value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

/// Set by posta/imaging/tiff.hpp, if any file of the program includes it.
struct TiffReader {
  PictureHeader (*header)(const Path&) = nullptr;
  /// [slices, height, width, channels], not yet upright.
  Tensor<float> (*slices)(const Path&) = nullptr;
};
inline TiffReader tiff_reader;

inline bool is_tiff_signature(std::string_view start) { return start == "II" || start == "MM"; }

}  // namespace posta::detail

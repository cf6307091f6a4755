#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "posta/imaging/png.hpp"

// JPEG's segments. stb_image decodes the pixels, but ignores the orientation and fills in a missing end.

namespace posta::detail {

inline constexpr std::string_view jpeg_signature = "\xff\xd8";

/// Upright unless the TIFF structure in an EXIF segment clearly says otherwise.
inline int exif_orientation(std::string_view tiff) {
  const auto number = [&]<class Stored>(Stored missing, std::size_t at) -> std::size_t {
    return at + sizeof(Stored) <= tiff.size() ? load_number<Stored>(&tiff[at], tiff[0] == 'M') : missing;
  };
  constexpr std::size_t orientation_tag = 0x112;
  const std::size_t directory = number(std::uint32_t{}, 4);
  for (std::size_t i = 0; i < number(std::uint16_t{}, directory); ++i) {
    const std::size_t entry = directory + 2 + (12 * i);
    const std::size_t value = number(std::uint16_t{}, entry + 8);
    if (number(std::uint16_t{}, entry) == orientation_tag && value >= 1 && value <= 8)
      return static_cast<int>(value);
  }
  return 1;
}

inline constexpr int huffman_marker = 0xc4;

/// stb_image before 2.28 writes out of bounds if a table claims too many codes.
inline void require_huffman_tables(std::string_view segment, const Path& path) {
  // A table's name, then how many codes it has of each length.
  constexpr std::size_t start_bytes = 17;
  while (!segment.empty()) {
    std::size_t codes = 0;
    for (const char count : segment.substr(1, start_bytes - 1)) codes += static_cast<unsigned char>(count);
    if (codes > 256 || start_bytes + codes > segment.size())
      fail_in(path, "the JPEG file is corrupt: a Huffman table is too long");
    segment.remove_prefix(start_bytes + codes);
  }
}

/// Reads on from the end of the signature, up to the compressed pixels.
inline PictureHeader read_jpeg_header(GzipReader& reader, const Path& path) {
  const auto next_byte = [&] {
    return static_cast<unsigned char>(read_exactly(reader, path, 1, "a JPEG marker")[0]);
  };
  constexpr int start_of_scan = 0xda;
  PictureHeader header;
  for (int marker = 0; marker != start_of_scan;) {
    // Some cameras pad between segments.
    while (marker != 0xff) marker = next_byte();
    while (marker == 0xff) marker = next_byte();
    const int length =
        load_number<std::uint16_t>(read_exactly(reader, path, 2, "a JPEG marker").data(), true);
    if (length < 2) fail_in(path, "the JPEG header is corrupt");
    const std::string segment = read_exactly(reader, path, length - 2, "a JPEG segment");
    if (marker == 0xe1 && segment.size() > 6 && segment.starts_with("Exif"))
      header.orientation = exif_orientation(std::string_view(segment).substr(6));
    if (marker == huffman_marker) require_huffman_tables(segment, path);
    const bool is_frame = marker / 16 == 0xc && marker != huffman_marker && marker != 0xcc;
    if (!is_frame || segment.size() < 6) continue;
    if (marker > 0xc2 || segment[0] != 8)
      fail_in(path, "only 8-bit baseline and progressive JPEG can be read; convert it to PNG");
    header.shape = {load_number<std::uint16_t>(&segment[1], true),
                    load_number<std::uint16_t>(&segment[3], true), segment[5] == 1 ? 1 : 3};
    // A block of 8 by 8 pixels takes at least a bit.
    header.fewest_bytes = static_cast<double>(header.shape[0] * header.shape[1]) / (64 * 8);
  }
  if (header.shape.rank() == 0) fail_in(path, "the JPEG header is corrupt: it gives no size");
  return header;
}

/// `scans` is all that follows the header.
inline void require_whole_jpeg(std::string_view scans, const Path& path) {
  constexpr int end_of_image = 0xd9;
  for (std::size_t at = scans.find('\xff'); at != std::string_view::npos && at + 1 < scans.size();
       at = scans.find('\xff', at + 1)) {
    const int marker = static_cast<unsigned char>(scans[at + 1]);
    if (marker == end_of_image) return;
    // Escaped bytes, restarts and padding have no length.
    if (marker == 0 || marker / 8 == 0xd0 / 8 || marker == 0xff || at + 4 > scans.size()) continue;
    const std::size_t length = load_number<std::uint16_t>(&scans[at + 2], true);
    if (at + 2 + length > scans.size()) break;
    if (marker == huffman_marker) require_huffman_tables(scans.substr(at + 4, length - 2), path);
    at += length + 1;
  }
  fail_in(path, "the JPEG file is truncated");
}

}  // namespace posta::detail

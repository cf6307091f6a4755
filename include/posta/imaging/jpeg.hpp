#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "posta/imaging/picture.hpp"

// JPEG's segments. stb_image decodes the pixels, but ignores the orientation and fills in a missing end.

namespace posta::detail {

inline constexpr std::string_view jpeg_signature = "\xff\xd8";

/// The byte that follows 0xff at the start of a segment.
namespace jpeg_marker {

inline constexpr int progressive_frame = 0xc2;
inline constexpr int huffman_tables = 0xc4;
inline constexpr int arithmetic_conditioning = 0xcc;
inline constexpr int end_of_image = 0xd9;
inline constexpr int start_of_scan = 0xda;
inline constexpr int exif = 0xe1;
inline constexpr int profile = 0xe2;

inline bool starts_frame(int marker) {
  return marker >= 0xc0 && marker <= 0xcf && marker != huffman_tables && marker != arithmetic_conditioning;
}

inline bool is_restart(int marker) { return marker >= 0xd0 && marker <= 0xd7; }

}  // namespace jpeg_marker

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
  PictureHeader header;
  for (int marker = 0; marker != jpeg_marker::start_of_scan;) {
    // Some cameras pad between segments.
    while (marker != 0xff) marker = next_byte();
    while (marker == 0xff) marker = next_byte();
    const int length =
        load_number<std::uint16_t>(read_exactly(reader, path, 2, "a JPEG marker").data(), true);
    if (length < 2) fail_in(path, "the JPEG header is corrupt");
    const std::string segment = read_exactly(reader, path, length - 2, "a JPEG segment");
    if (marker == jpeg_marker::exif && segment.size() > 6 && segment.starts_with("Exif"))
      header.orientation = exif_orientation(std::string_view(segment).substr(6));
    // A long profile comes in several segments, each after 14 bytes of name and number.
    if (marker == jpeg_marker::profile && segment.size() > 14 && segment.starts_with("ICC_PROFILE"))
      header.profile += segment.substr(14);
    if (marker == jpeg_marker::huffman_tables) require_huffman_tables(segment, path);
    if (!jpeg_marker::starts_frame(marker) || segment.size() < 6) continue;
    const char bits = segment[0];
    if (marker > jpeg_marker::progressive_frame || bits != 8)
      fail_in(path, "only 8-bit baseline and progressive JPEG can be read; convert it to PNG");
    const Index height = load_number<std::uint16_t>(&segment[1], true);
    const Index width = load_number<std::uint16_t>(&segment[3], true);
    const bool is_grey = segment[5] == 1;
    header.shape = {height, width, is_grey ? 1 : 3};
    // A block of 8 by 8 pixels takes at least a bit.
    header.fewest_bytes = static_cast<double>(height * width) / (64 * 8);
  }
  if (header.shape.rank() == 0) fail_in(path, "the JPEG header is corrupt: it gives no size");
  return header;
}

/// `scans` is all that follows the header.
inline void require_whole_jpeg(std::string_view scans, const Path& path) {
  for (std::size_t at = scans.find('\xff'); at != std::string_view::npos && at + 1 < scans.size();
       at = scans.find('\xff', at + 1)) {
    const int marker = static_cast<unsigned char>(scans[at + 1]);
    if (marker == jpeg_marker::end_of_image) return;
    // Escaped bytes, restarts and padding have no length.
    if (marker == 0 || jpeg_marker::is_restart(marker) || marker == 0xff || at + 4 > scans.size()) continue;
    const std::size_t length = load_number<std::uint16_t>(&scans[at + 2], true);
    if (at + 2 + length > scans.size()) break;
    if (marker == jpeg_marker::huffman_tables) require_huffman_tables(scans.substr(at + 4, length - 2), path);
    at += length + 1;
  }
  fail_in(path, "the JPEG file is truncated");
}

}  // namespace posta::detail

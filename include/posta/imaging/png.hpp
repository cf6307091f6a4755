#pragma once

#include <zlib.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "posta/core/warn.hpp"
#include "posta/imaging/picture.hpp"

// PNG's container, and an encoder. stb_image decodes the pixels, but checks nothing and cannot write 16 bits.

namespace posta::detail {

inline constexpr std::string_view png_signature = "\x89PNG\r\n\x1a\n";

/// PNG's colour type for 1 to 4 channels.
inline constexpr std::array<char, 4> png_colour_types{0, 4, 2, 6};

inline std::uint32_t png_number(std::string_view bytes, std::size_t at) {
  return load_number<std::uint32_t>(&bytes[at], true);
}

inline std::uint32_t png_checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

/// Reads the chunks before the pixels. Returns whether one gives transparency.
inline bool read_png_extras(GzipReader& reader, const Path& path, PictureHeader& header) {
  for (bool has_transparency = false;;) {
    const std::string start = read_exactly(reader, path, 8, "a PNG chunk's header");
    const std::string type = start.substr(4);
    if (type == "IDAT") return has_transparency;
    std::string content = read_exactly(reader, path, Index{png_number(start, 0)} + 4, "a PNG chunk");
    content.resize(content.size() - 4);
    if (type == "tRNS") has_transparency = true;
    if (type == "eXIf") header.orientation = exif_orientation(content);
    if (type == "acTL") warn(path.string(), ": it is an animation, of which only the first frame is read");
    if (type == "iCCP" || type == "sRGB" || type == "gAMA" || type == "cHRM" || type == "cICP")
      header.colour_chunks.push_back({type, std::move(content)});
  }
}

/// The chunks that give a PNG of so many channels the colours of a picture.
inline std::vector<PngChunk> colour_chunks_like(const PictureHeader& picture, const Path& path,
                                                Index channels) {
  std::vector<PngChunk> chunks = picture.colour_chunks;
  if (!picture.profile.empty()) {
    // A name, its end, and the method of compression.
    std::string content("ICC profile\0\0", 13);
    uLongf size = compressBound(picture.profile.size());
    content.resize(13 + size);
    compress(reinterpret_cast<Bytef*>(&content[13]), &size,
             reinterpret_cast<const Bytef*>(picture.profile.data()), picture.profile.size());
    chunks.push_back({"iCCP", content.substr(0, 13 + size)});
  }
  const bool is_grey = channels < 3;
  const bool fits = picture.profile.size() < 20
                        ? is_grey == (picture.shape[2] < 3)
                        : picture.profile.substr(16, 4) == (is_grey ? "GRAY" : "RGB ");
  if (!fits && std::erase_if(chunks, [](const PngChunk& chunk) { return chunk.type == "iCCP"; }) > 0)
    warn(path.string(), ": its ICC colour profile is not for ", is_grey ? "grey" : "RGB",
         ", so the result has none");
  return chunks;
}

/// Reads on from the end of the signature.
inline PictureHeader read_png_header(GzipReader& reader, const Path& path) {
  const std::string chunk = read_exactly(reader, path, 25, "a PNG header");
  if (chunk.substr(4, 4) != "IHDR" || png_checksum(chunk.substr(4, 17)) != png_number(chunk, 21))
    fail_in(path, "the PNG header is corrupt");
  const Index width = png_number(chunk, 8);
  const Index height = png_number(chunk, 12);
  const int bits = static_cast<unsigned char>(chunk[16]);
  const char colour_type = chunk[17];
  const bool has_palette = colour_type == 3;
  Index channels =
      has_palette ? 1 : std::ranges::find(png_colour_types, colour_type) - png_colour_types.begin() + 1;
  if (channels > 4) fail_in(path, "the PNG header is corrupt: no such colour type");

  constexpr double best_deflate_ratio = 1032;
  const double bytes = static_cast<double>(height) * static_cast<double>(width * channels * bits) / 8;
  PictureHeader header{.shape = {}, .bits = bits, .fewest_bytes = bytes / best_deflate_ratio};
  const bool has_transparency = read_png_extras(reader, path, header);
  if (has_palette) channels = has_transparency ? 4 : 3;
  header.shape = {height, width, channels};
  return header;
}

inline void require_whole_png(std::string_view file, const Path& path) {
  file.remove_prefix(png_signature.size());
  // Beside its content a chunk has a length, a type and a checksum, each of 4 bytes.
  constexpr std::size_t overhead = 12;
  while (file.size() >= overhead && png_number(file, 0) <= file.size() - overhead) {
    const std::string_view chunk = file.substr(4, std::size_t{png_number(file, 0)} + 4);
    // A lower-case first letter marks a chunk that the pixels do not depend on.
    const bool is_critical = chunk[0] < 'a';
    if (is_critical && png_checksum(chunk) != png_number(file, 4 + chunk.size()))
      fail_in(path, "the PNG file is corrupt: a chunk's checksum is wrong");
    if (chunk.starts_with("IEND")) return;
    file.remove_prefix(chunk.size() + 8);
  }
  fail_in(path, "the PNG file is truncated");
}

/// Builds a file from rows of values on [0, 1].
class PngEncoder {
 public:
  PngEncoder(const Shape& shape, int bits, const std::vector<PngChunk>& extras)
      : value_bytes_(bits / 8),
        pixel_bytes_(shape[2] * value_bytes_),
        row_((shape[1] + 1) * pixel_bytes_),
        above_(row_.size()) {
    if (deflateInit(&stream_, Z_DEFAULT_COMPRESSION) != Z_OK) fail("write_png: out of memory");
    // Reserved pages cost nothing until they are used, while a growing string would hold the file twice.
    const std::size_t most_bytes = deflateBound(&stream_, shape[0] * row_.size());
    file_.reserve(most_bytes + (most_bytes / 1000) + 100);
    file_ += png_signature;
    std::string header(13, '\0');
    store_number<std::uint32_t>(header.data(), shape[1], true);
    store_number<std::uint32_t>(&header[4], shape[0], true);
    header[8] = static_cast<char>(bits);
    header[9] = png_colour_types[shape[2] - 1];
    add_chunk("IHDR", header);
    for (const auto& [type, content] : extras) add_chunk(type, content);
  }
  ~PngEncoder() { deflateEnd(&stream_); }
  PngEncoder(const PngEncoder&) = delete;
  PngEncoder& operator=(const PngEncoder&) = delete;

  void add_row(std::span<const float> values) {
    const double white = value_bytes_ == 1 ? 255 : 65535;
    auto byte = row_.begin() + pixel_bytes_;
    for (const float value : values) {
      const long level = value > 0 ? std::lround(std::min(value, 1.0F) * white) : 0;
      if (value_bytes_ == 2) *byte++ = level / 256;
      *byte++ = level % 256;
    }
    constexpr Bytef paeth_filter = 4;
    filtered_.assign(1, paeth_filter);
    for (Index i = pixel_bytes_; i < std::ssize(row_); ++i)
      filtered_.push_back(row_[i] - paeth(row_[i - pixel_bytes_], above_[i], above_[i - pixel_bytes_]));
    row_.swap(above_);
    compress(Z_NO_FLUSH);
  }

  /// The file, which lasts as long as the encoder.
  std::string_view finish() {
    filtered_.clear();
    compress(Z_FINISH);
    add_chunk("IEND", "");
    return file_;
  }

 private:
  /// The neighbour nearest to the plane through all three.
  static int paeth(int left, int above, int corner) {
    const auto miss = [&](int guess) { return std::abs(left + above - corner - guess); };
    if (miss(left) <= miss(above) && miss(left) <= miss(corner)) return left;
    return miss(above) <= miss(corner) ? above : corner;
  }

  void compress(int flush) {
    stream_.next_in = filtered_.data();
    stream_.avail_in = filtered_.size();
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(compressed_.data());
      stream_.avail_out = compressed_.size();
      deflate(&stream_, flush);
      const std::size_t count = compressed_.size() - stream_.avail_out;
      if (count > 0) add_chunk("IDAT", {compressed_.data(), count});
    } while (stream_.avail_out == 0);
  }

  void add_chunk(std::string_view type, std::string_view content) {
    add_number(content.size());
    const std::size_t start = file_.size();
    file_.append(type).append(content);
    add_number(png_checksum(std::string_view(file_).substr(start)));
  }

  void add_number(std::uint32_t number) {
    file_.append(4, '\0');
    store_number(&file_[file_.size() - 4], number, true);
  }

  Index value_bytes_;
  Index pixel_bytes_;
  // `row_` and `above_` start with an extra black pixel, as the left neighbour of the first real one.
  std::vector<Bytef> row_;
  std::vector<Bytef> above_;
  std::vector<Bytef> filtered_;
  std::vector<char> compressed_ = std::vector<char>(1 << 16);
  z_stream stream_{};
  std::string file_;
};

}  // namespace posta::detail

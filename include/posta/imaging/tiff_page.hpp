#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "posta/imaging/tiff_file.hpp"
#include "posta/io/binary.hpp"

namespace posta::detail {

/// How the current page of a TIFF file stores its pixels.
class TiffPage {
 public:
  explicit TiffPage(const TiffFile& file)
      : height_(file.number<std::uint32_t>(TIFFTAG_IMAGELENGTH, 0)),
        width_(file.number<std::uint32_t>(TIFFTAG_IMAGEWIDTH, 0)),
        samples_(file.number<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1)),
        bits_(file.number<std::uint16_t>(TIFFTAG_BITSPERSAMPLE, 1)),
        format_(file.number<std::uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT)),
        colours_(file.number<std::uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK)) {}

  bool operator==(const TiffPage&) const = default;

  Shape shape() const { return {height_, width_, needs_conversion() ? 3 : samples_}; }

  bool has_floats() const { return format_ == SAMPLEFORMAT_IEEEFP; }

  /// What a stored number is divided by.
  double white() const { return format_ == SAMPLEFORMAT_UINT && bits_ <= 16 ? std::exp2(bits_) - 1 : 1; }

  /// Writes each pixel's channels `stride` values after the last one's.
  void read(const TiffFile& file, float* values, Index stride) const {
    if (needs_conversion()) return read_as_rgb(file, values, stride);
    if (!is_packed() && (bits_ % 8 != 0 || !type().is_known() || format_ > SAMPLEFORMAT_IEEEFP))
      fail_in(file.path(), "its samples, of ", bits_, " bits in format ", format_, ", are not plain numbers");
    const bool is_planar =
        file.number<std::uint16_t>(TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG) == PLANARCONFIG_SEPARATE;
    for (Index plane = 0; plane < (is_planar ? samples_ : 1); ++plane)
      read_plane(file, plane, is_planar ? 1 : samples_, values + plane, stride);
  }

 private:
  /// Palettes, CMYK, YCbCr and the like.
  bool needs_conversion() const { return colours_ > PHOTOMETRIC_RGB && colours_ != PHOTOMETRIC_MASK; }
  /// As 1 or 12 bits are, with the highest first.
  bool is_packed() const { return format_ == SAMPLEFORMAT_UINT && bits_ % 8 != 0 && bits_ < 16; }

  NumberType type() const {
    if (format_ == SAMPLEFORMAT_IEEEFP) return {'f', bits_ / 8};
    return {format_ == SAMPLEFORMAT_INT ? 'i' : 'u', bits_ / 8};
  }

  void read_as_rgb(const TiffFile& file, float* values, Index stride) const {
    std::vector<std::uint32_t> pixels(height_ * width_);
    // Asking for the stored orientation leaves the turning to the caller.
    file.require(TIFFReadRGBAImageOriented(
                     file.get(), width_, height_, pixels.data(),
                     file.number<std::uint16_t>(TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT), 1) != 0);
    for (const std::uint32_t pixel : pixels) {
      for (unsigned channel = 0; channel < 3; ++channel)
        values[channel] = static_cast<float>((pixel >> (8 * channel)) & 255U) / 255;
      values += stride;
    }
  }

  /// A strip is a tile as wide as the page.
  void read_plane(const TiffFile& file, Index plane, Index channels, float* values, Index stride) const {
    TIFF* tiff = file.get();
    const bool is_tiled = TIFFIsTiled(tiff) != 0;
    const Index tile_width = is_tiled ? file.number<std::uint32_t>(TIFFTAG_TILEWIDTH, 0) : width_;
    const Index tile_height =
        file.number<std::uint32_t>(is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, height_);
    const Index row_bytes = ceil_div(tile_width * channels * bits_, 8);
    const Index size = is_tiled ? TIFFTileSize(tiff) : TIFFStripSize(tiff);
    file.require(tile_width > 0 && tile_height > 0 && size > 0 && size < Index{1} << 33U);
    std::string tile(size, '\0');
    std::vector<float> row(tile_width * channels);
    for (Index top = 0; top < height_; top += tile_height) {
      const Index rows = std::min(tile_height, height_ - top);
      for (Index left = 0; left < width_; left += tile_width) {
        const Index filled =
            is_tiled ? TIFFReadTile(tiff, tile.data(), left, top, 0, plane)
                     : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), tile.data(), size);
        file.require(filled / row_bytes >= rows);
        for (Index y = 0; y < rows; ++y) {
          decode(std::string_view(tile).substr(y * row_bytes, row_bytes), row);
          for (Index x = 0; x < std::min(tile_width, width_ - left); ++x)
            std::copy_n(&row[x * channels], channels, values + ((((top + y) * width_) + left + x) * stride));
        }
      }
    }
  }

  void decode(std::string_view bytes, std::vector<float>& row) const {
    const auto scale = static_cast<float>(white());
    const bool is_inverted =
        colours_ == PHOTOMETRIC_MINISWHITE && format_ == SAMPLEFORMAT_UINT && bits_ <= 16;
    const auto store = [&](Index i, auto number) {
      row[i] = (is_inverted ? scale - static_cast<float>(number) : static_cast<float>(number)) / scale;
    };
    if (!is_packed()) return type().decode(bytes, store);
    for (std::size_t i = 0, bit = 0; i < row.size(); ++i) {
      unsigned level = 0;
      for (; bit < (i + 1) * bits_; ++bit)
        level = (2 * level) + ((static_cast<unsigned char>(bytes[bit / 8]) >> (7 - (bit % 8))) & 1U);
      store(static_cast<Index>(i), level);
    }
  }

  Index height_;
  Index width_;
  Index samples_;
  int bits_;
  int format_;
  int colours_;
};

}  // namespace posta::detail

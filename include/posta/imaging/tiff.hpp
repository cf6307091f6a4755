#pragma once

#include <algorithm>
#include <limits>
#include <optional>
#include <string>

#include "posta/imaging/image.hpp"
#include "posta/imaging/tiff_page.hpp"

// Included in any file of a program, this lets `read_image` and `PairedImages` read TIFF. Link libtiff 4.5
// or later.
namespace posta::detail {

/// The number that follows `key` in a description, or 1.
inline Index count_after(const std::string& description, std::string_view key) {
  const std::size_t at = description.find(key);
  if (at == std::string::npos) return 1;
  const std::string rest = description.substr(at + key.size(), 9);
  return std::max<Index>(
      parse_number<Index>(rest.substr(0, rest.find_first_not_of("0123456789"))).value_or(1), 1);
}

/// A file's pages, as slices and channels. Thumbnails, and the smaller levels of a pyramid, are not among
/// them.
class TiffStack {
 public:
  explicit TiffStack(const Path& path) : first_(TiffPage(TiffFile(path))), path_(path) {
    const TiffFile file(path);
    read_tags(file);
    const std::string description = file.words(TIFFTAG_IMAGEDESCRIPTION);
    Index pages = 1;
    while (file.next_page()) {
      if (counts(file)) {
        ++pages;
      } else if (file.number<std::uint32_t>(TIFFTAG_SUBFILETYPE, 0) % 2 == 0) {
        warn(path.string(), ": pages of another size or type than the first are left out");
      }
    }
    if (count_after(description, "\nimages=") > pages)
      fail_in(path, "it is a stack with pages that only ImageJ can find; save it as OME-TIFF");
    if (description.find("<Image ") != description.rfind("<Image "))
      fail_in(path, "it holds several series of images; save each in a file of its own");
    arrange(description, pages);
    require_plausible(path, Shape{header_.slices} + header_.shape, 0x1p32);
    if (header_.shape.size() == 0) fail_in(path, "its header claims no pixels, ", header_.shape);
  }

  const PictureHeader& header() const { return header_; }

  Tensor<float> read() const {
    auto slices = Tensor<float>::empty(Shape{header_.slices} + header_.shape);
    const TiffFile file(path_);
    for (Index page = 0; page < header_.slices * channel_pages_; ++page) {
      while (page > 0) {
        file.require(file.next_page());
        if (counts(file)) break;
      }
      const Index slice = channels_come_first_ ? page / channel_pages_ : page % header_.slices;
      const Index channel = channels_come_first_ ? page % channel_pages_ : page / header_.slices;
      first_.read(file, slices.data() + (slice * header_.shape.size()) + channel, header_.shape[2]);
    }
    if (!no_data_) return slices;
    // The largest float is often written with too few digits.
    const auto mark = static_cast<float>(std::clamp(*no_data_, -3.4028234e38, 3.4028234e38)) /
                      static_cast<float>(first_.white());
    const float tolerance = std::abs(mark) > 1e20F ? 1e-4F * std::abs(mark) : 0;
    for (float& value : slices.values()) {
      if (std::abs(value - mark) <= tolerance) value = std::numeric_limits<float>::quiet_NaN();
    }
    return slices;
  }

 private:
  bool counts(const TiffFile& file) const { return TiffPage(file) == first_; }

  void read_tags(const TiffFile& file) {
    // GeoTIFF's pixel scale, tie points and transformation, and GDAL's mark of no data.
    constexpr std::array<std::uint32_t, 3> place_tags{33550, 33922, 34264};
    constexpr std::uint32_t no_data_tag = 42113;
    header_.shape = first_.shape();
    header_.orientation = file.number<std::uint16_t>(TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
    const std::span<const char> profile = file.list<char>(TIFFTAG_ICCPROFILE);
    header_.profile.assign(profile.begin(), profile.end());
    for (const std::uint32_t tag : place_tags) {
      for (const double number : file.list<double>(tag)) header_.place.push_back(number);
    }
    no_data_ = parse_number<double>(trim(file.words(no_data_tag)));
    header_.marks_no_data = no_data_.has_value() || first_.has_floats();
    header_.white = first_.white();
    const std::span<const std::uint16_t> extras = file.list<std::uint16_t>(TIFFTAG_EXTRASAMPLES);
    header_.ends_with_band = extras.empty() || extras.back() == EXTRASAMPLE_UNSPECIFIED;
  }

  /// ImageJ and OME-TIFF give each channel a page, and say so in the description.
  void arrange(const std::string& description, Index pages) {
    const Index channels =
        std::max(count_after(description, "\nchannels="), count_after(description, " SizeC=\""));
    if (header_.shape[2] == 1 && pages % channels == 0) channel_pages_ = channels;
    header_.slices = pages / channel_pages_;
    header_.shape[2] *= channel_pages_;
    const auto has_order = [&](const char* order) {
      return description.find(text("DimensionOrder=\"", order)) != std::string::npos;
    };
    channels_come_first_ = !has_order("XYZ") && !has_order("XYT");
    // Of ZCT and TCZ, the last axis must be of length 1, or the channels would lie in the middle.
    const bool is_between = (has_order("XYZC") || has_order("XYTC")) && channel_pages_ > 1;
    const Index inner = count_after(description, has_order("XYZC") ? " SizeZ=\"" : " SizeT=\"");
    if (is_between && inner == 1) channels_come_first_ = true;
    if (is_between && inner != 1 && inner != header_.slices)
      fail_in(path_, "its channels lie between its depths and its times; save it in the order XYCZT");
  }

  TiffPage first_;
  Path path_;
  PictureHeader header_;
  std::optional<double> no_data_;
  Index channel_pages_ = 1;
  bool channels_come_first_ = true;
};

inline const bool offers_tiff = []() noexcept {
  tiff_reader = {[](const Path& path) { return TiffStack(path).header(); },
                 [](const Path& path) { return TiffStack(path).read(); }};
  return true;
}();

}  // namespace posta::detail

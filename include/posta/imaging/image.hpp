#pragma once

#include <filesystem>
#include <limits>
#include <memory>
#include <string>

#include "posta/imaging/jpeg.hpp"
#include "posta/imaging/png.hpp"
#include "posta/imaging/stb.hpp"
#include "posta/tensor/tensor.hpp"

// PNG and JPEG files, and with tiff.hpp TIFF files. Needs zlib and stb_image.

namespace posta {
namespace detail {

/// The format is told by the content: files are often misnamed.
inline PictureHeader read_picture_header(GzipReader& reader, const Path& path) {
  const std::string start = reader.read(2);
  if (start.empty()) fail_in(path, "the file is empty");
  if (is_tiff_signature(start)) {
    if (tiff_reader.header == nullptr)
      fail_in(path, "to read TIFF files, include <posta/imaging/tiff.hpp> and link libtiff");
    return tiff_reader.header(path);
  }
  const bool is_jpeg = start == jpeg_signature;
  if (!is_jpeg && start + reader.read(6) != png_signature)
    fail_in(path, "not a PNG or JPEG file, nor a TIFF file");
  PictureHeader header = is_jpeg ? read_jpeg_header(reader, path) : read_png_header(reader, path);
  require_plausible(path, header.shape, 0x1p30);
  if (header.shape.size() == 0) fail_in(path, "its header claims no pixels, ", header.shape);
  return header;
}

/// What turns a stored picture upright: any exchange of rows with columns, and then the flips.
struct UprightTurn {
  bool transposes;
  bool flips_vertically;
  bool flips_horizontally;

  /// `orientation` is EXIF's, from 1 to 8.
  explicit UprightTurn(int orientation)
      : transposes(orientation >= 5),
        flips_vertically(orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8),
        flips_horizontally(orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7) {}
};

inline Shape upright_shape(const PictureHeader& header) {
  const Shape& stored = header.shape;
  return UprightTurn(header.orientation).transposes ? Shape{stored[1], stored[0], stored[2]} : stored;
}

template <class Level>
Tensor<float> upright_image(const Level* levels, const PictureHeader& header) {
  const Shape shape = upright_shape(header);
  const Index channels = shape[2];
  const UprightTurn turn(header.orientation);
  // Steps through the stored pixels.
  Index down = header.shape[1] * channels;
  Index right = channels;
  if (turn.transposes) std::swap(down, right);
  const auto reverse = [&](Index& step, Index count) {
    levels += (count - 1) * step;
    step = -step;
  };
  if (turn.flips_vertically) reverse(down, shape[0]);
  if (turn.flips_horizontally) reverse(right, shape[1]);

  auto image = Tensor<float>::empty(shape);
  float* value = image.data();
  constexpr float white = std::integral<Level> ? std::numeric_limits<Level>::max() : 1;
  for (Index y = 0, height = shape[0], width = shape[1]; y < height; ++y) {
    for (Index x = 0; x < width; ++x) {
      for (Index c = 0; c < channels; ++c) *value++ = levels[(y * down) + (x * right) + c] / white;
    }
  }
  return image;
}

template <class Level>
Tensor<float> decode_picture(Level* (*decode)(const stbi_uc*, int, int*, int*, int*, int),
                             std::string_view file, const PictureHeader& header, const Path& path) {
  if (file.size() > std::numeric_limits<int>::max()) fail_in(path, "a picture of over 2 GB cannot be read");
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  const std::unique_ptr<Level, void (*)(void*)> levels(
      decode(reinterpret_cast<const stbi_uc*>(file.data()), static_cast<int>(file.size()), &width, &height,
             &stored_channels, static_cast<int>(header.shape[2])),
      stbi_image_free);
  if (!levels) {
    const char* reason = stbi_failure_reason();
    fail_in(path, "the picture is corrupt: ", reason != nullptr ? reason : "its pixels cannot be decoded");
  }
  if (height != header.shape[0] || width != header.shape[1])
    fail_in(path, "the picture is corrupt: it gives two sizes");
  return upright_image(levels.get(), header);
}

/// [slices, height, width, channels].
inline Tensor<float> read_pictures(const Path& path) {
  GzipReader reader(path);
  const PictureHeader header = read_picture_header(reader, path);
  if (is_tiff_signature(GzipReader(path).read(2))) {
    const Tensor<float> slices = tiff_reader.slices(path);
    for (float* slice = slices.data(); slice < slices.data() + slices.size(); slice += header.shape.size())
      std::copy_n(upright_image(slice, header).data(), header.shape.size(), slice);
    return view(slices, Shape{header.slices} + upright_shape(header));
  }
  const std::string file = read_file(path);
  if (file.starts_with(png_signature)) {
    require_whole_png(file, path);
  } else {
    require_whole_jpeg(reader.read(), path);
  }
  if (static_cast<double>(file.size()) < header.fewest_bytes)
    fail_in(path, "its header claims an absurd size, ", header.shape, " in ", file.size(), " bytes");
  const Tensor<float> image = header.bits == 16 ? decode_picture(stbi_load_16_from_memory, file, header, path)
                                                : decode_picture(stbi_load_from_memory, file, header, path);
  return view(image, Shape{1} + image.shape());
}

inline PictureHeader picture_header(const Path& path) {
  GzipReader reader(path);
  return read_picture_header(reader, path);
}

}  // namespace detail

/// The shape that `read_image` would give, from the header alone.
inline Shape image_shape(const std::filesystem::path& path) {
  return detail::upright_shape(detail::picture_header(path));
}

/// A picture as [height, width, channels] on [0, 1]: grey, grey and alpha, RGB or RGBA. A TIFF file may have
/// more channels, and its floats, signed numbers and 32-bit numbers keep their own units.
inline Tensor<float> read_image(const std::filesystem::path& path) {
  const Tensor<float> slices = detail::read_pictures(path);
  if (slices.shape(0) > 1)
    detail::fail_in(path, "it is a stack of ", slices.shape(0),
                    " images, not one; PairedImages reads such stacks");
  return detail::view(slices, detail::axes_of(slices.shape(), 1));
}

/// Writes [height, width] or [height, width, 1 to 4] in 8 or 16 bits. Values are clamped to [0, 1]; NaN is 0.
/// The file gets any colour profile and gamma of the picture that `colours_of` names.
inline void write_png(const std::filesystem::path& path, const Tensor<float>& image, int bits = 8,
                      const std::filesystem::path& colours_of = {}) {
  const Shape shape = image.rank() == 2 ? image.shape() + Shape{1} : image.shape();
  if (shape.rank() != 3 || shape[2] > 4 || shape.size() == 0) {
    detail::fail<ShapeError>("write_png: ", path.string(), " needs an image [height, width, 1 to 4], not ",
                             image.shape());
  }
  if (bits != 8 && bits != 16) detail::fail("write_png: bits must be 8 or 16, not ", bits);
  const Tensor<float> host = image.to(Device::cpu);
  const Index row_size = shape[1] * shape[2];
  std::vector<detail::PngChunk> colours;
  if (!colours_of.empty())
    colours = detail::colour_chunks_like(detail::picture_header(colours_of), colours_of, shape[2]);
  detail::PngEncoder encoder(shape, bits, colours);
  for (Index y = 0; y < shape[0]; ++y) encoder.add_row(host.values().subspan(y * row_size, row_size));
  detail::write_file(path, encoder.finish());
}

}  // namespace posta

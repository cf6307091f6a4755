#pragma once

#include <zlib.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "posta/imaging/nifti_header.hpp"
#include "posta/imaging/volume.hpp"
#include "posta/imaging/volume_resample.hpp"
#include "posta/io/folder.hpp"

// NIfTI files. Needs zlib.

namespace posta {
namespace detail {

/// An .img file is not listed, so that an .hdr and .img pair counts once.
inline const Extensions nifti_extensions{".nii", ".nii.gz", ".hdr", ".hdr.gz"};

/// The other half of an .hdr and .img pair, either of which may be gzipped.
inline Path other_half(const Path& path, const std::string& lower, const std::string& upper) {
  for (const std::string& ending : {lower, lower + ".gz", upper, upper + ".GZ"}) {
    Path other = path.parent_path() / (bare_name(path) + ending);
    std::error_code ignored;
    if (std::filesystem::exists(other, ignored)) return other;
  }
  fail_in(path, "it needs ", bare_name(path), lower, " beside it");
}

inline Tensor<float> read_voxels(GzipReader& reader, const NiftiHeader& header, const Path& path) {
  read_exactly(reader, path, header.gap, "its extensions");
  const std::string stored =
      read_exactly(reader, path, header.shape.size() * header.type.bytes, "its voxels");
  // A gzip file's checksum is tested only at its end.
  reader.read(1 << 16);

  auto voxels = Tensor<float>::empty(header.shape);
  const Index channels = header.shape[3];
  const Index colours = header.colours;
  // The file holds one frame after another, while the tensor has all of a voxel's channels side by side.
  const Index frames = channels / colours;
  const Index frame_bytes = std::ssize(stored) / frames;
  for (Index frame = 0; frame < frames; ++frame) {
    float* values = voxels.data() + (frame * colours);
    header.type.decode(
        std::string_view(stored).substr(frame * frame_bytes, frame_bytes), [&](Index i, auto number) {
          const Index at = colours == 1 ? i * channels : (i / colours * channels) + (i % colours);
          values[at] = static_cast<float>((static_cast<double>(number) * header.slope) + header.intercept);
        });
  }
  return voxels;
}

inline std::string gzipped(std::string_view bytes) {
  z_stream stream{};
  constexpr int gzip_window = 16 + MAX_WBITS;
  // Floats gain little from a longer search.
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, gzip_window, 8, Z_DEFAULT_STRATEGY) != Z_OK)
    fail("write_nifti: out of memory");
  const std::unique_ptr<z_stream, int (*)(z_streamp)> closer(&stream, deflateEnd);
  std::string packed;
  std::array<char, 1 << 16> chunk{};
  for (int status = Z_OK; status != Z_STREAM_END;) {
    const std::size_t offered = std::min(bytes.size(), chunk.size());
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(chunk.data());
    stream.avail_out = chunk.size();
    status = deflate(&stream, offered == bytes.size() ? Z_FINISH : Z_NO_FLUSH);
    bytes.remove_prefix(offered - stream.avail_in);
    packed.append(chunk.data(), chunk.size() - stream.avail_out);
  }
  return packed;
}

}  // namespace detail

/// A .nii file, or either half of an .hdr and .img pair, gzipped or not. The header's scaling is applied.
inline Volume read_nifti(const std::filesystem::path& path) {
  const bool is_img = detail::has_extension(path, {".img", ".img.gz"});
  const detail::Path header_path = is_img ? detail::other_half(path, ".hdr", ".HDR") : path;
  detail::GzipReader reader(header_path);
  const detail::NiftiHeader header = detail::read_nifti_header(reader, header_path);
  const detail::Path voxels_path =
      header.is_pair ? detail::other_half(header_path, ".img", ".IMG") : header_path;
  if (header.is_pair) reader = detail::GzipReader(voxels_path);
  Volume volume = header.volume;
  volume.voxels = detail::read_voxels(reader, header, voxels_path);
  return volume;
}

/// Writes float voxels and the geometry to one file, gzipped if its name ends in .gz.
inline void write_nifti(const std::filesystem::path& path, const Volume& volume) {
  detail::require_geometry("write_nifti", volume);
  if (!detail::has_extension(path, {".nii", ".nii.gz"}))
    detail::fail_in(path, "cannot write: the name of a NIfTI file ends in .nii or .nii.gz");
  const std::span<const float> values = volume.voxels.values();
  const Index channels = volume.voxels.shape(3);
  std::string file = detail::nifti_header_for(volume);
  std::size_t at = file.size();
  file.resize(at + values.size_bytes());
  for (Index channel = 0; channel < channels; ++channel) {
    for (Index i = channel; i < std::ssize(values); i += channels, at += sizeof(float))
      detail::store_number(&file[at], values[i], false);
  }
  if (detail::has_extension(path, {".gz"})) file = detail::gzipped(file);
  detail::write_file(path, file);
}

}  // namespace posta

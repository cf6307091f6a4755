#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <string>
#include <utility>

#include "posta/imaging/nifti_fields.hpp"
#include "posta/imaging/volume.hpp"

// The headers of NIfTI-1, NIfTI-2 and their ancestor Analyze 7.5.

namespace posta::detail {

struct NiftiHeader {
  /// Without its voxels.
  Volume volume{};
  /// [k, j, i, channels].
  Shape shape{};
  NumberType type{};
  /// How many of the channels lie side by side, as the colours of an RGB voxel do.
  Index colours = 1;
  double slope = 1;
  double intercept = 0;
  /// Whether the voxels are in an .img file.
  bool is_pair = false;
  /// How many bytes past the header, or into the .img file, the voxels start.
  Index gap = 0;
};

inline NiftiFields read_nifti_fields(GzipReader& reader, const Path& path) {
  const std::string start = reader.read(4);
  if (start.empty()) fail_in(path, "the file is empty");
  for (const NiftiLayout* layout : {&nifti1, &nifti2}) {
    for (const bool big_endian : {false, true}) {
      if (start.size() == 4 && load_number<std::int32_t>(start.data(), big_endian) == layout->size)
        return {layout, start + read_exactly(reader, path, layout->size - 4, "its header"), big_endian};
    }
  }
  fail_in(path, "not a NIfTI file");
}

inline void read_nifti_type(const NiftiFields& fields, NiftiHeader& header, const Path& path) {
  struct Datatype {
    int code;
    char kind;
    int bytes;
    Index colours = 1;
  };
  constexpr std::array<Datatype, 12> datatypes{{{2, 'u', 1},
                                                {4, 'i', 2},
                                                {8, 'i', 4},
                                                {16, 'f', 4},
                                                {64, 'f', 8},
                                                {128, 'u', 1, 3},
                                                {256, 'i', 1},
                                                {512, 'u', 2},
                                                {768, 'u', 4},
                                                {1024, 'i', 8},
                                                {1280, 'u', 8},
                                                {2304, 'u', 1, 4}}};
  const auto code = static_cast<int>(fields.get(fields.layout->datatype));
  const auto* const found = std::ranges::find(datatypes, code, &Datatype::code);
  if (found == datatypes.end())
    fail_in(path, "its datatype, ", code, ", is not an integer, a float or a colour");
  header.type = {found->kind, found->bytes, fields.big_endian};
  header.colours = found->colours;
  const double slope = fields.get(fields.layout->scaling, 0);
  const double intercept = fields.get(fields.layout->scaling, 1);
  const bool is_scaled = std::isfinite(slope) && slope != 0 && header.colours == 1;
  if (!is_scaled) return;
  header.slope = slope;
  header.intercept = std::isfinite(intercept) ? intercept : 0;
}

inline Shape read_nifti_shape(const NiftiFields& fields, Index colours, const Path& path) {
  const double rank = fields.get(fields.layout->dim);
  if (rank < 1 || rank > 7) fail_in(path, "the NIfTI header is corrupt: it claims ", rank, " axes");
  Shape shape{1, 1, 1, colours};
  for (int axis = 1; axis <= rank; ++axis) {
    const double extent = fields.get(fields.layout->dim, axis);
    // Axes 1 to 3 are i, j and k. All later ones multiply into the channels.
    Index& total = shape[axis <= 3 ? 3 - axis : 3];
    if (extent < 1 || extent * static_cast<double>(total) > 0x1p40)
      fail_in(path, "its header claims an absurd size, ", extent, " along axis ", axis);
    total *= static_cast<Index>(extent);
  }
  require_plausible(path, shape);
  return shape;
}

inline Volume read_nifti_geometry(const NiftiFields& fields) {
  const NiftiLayout& layout = *fields.layout;
  Volume volume;
  for (int axis = 0; axis < 4; ++axis) {
    const double spacing = std::abs(fields.get(layout.pixdim, axis + 1));
    if (std::isnormal(spacing)) volume.spacing[axis] = spacing;
  }
  if (fields.is_analyze()) return volume;
  volume.units = static_cast<int>(std::fmod(fields.get(layout.xyzt_units), 256));
  volume.qfac = fields.get(layout.pixdim) < 0 ? -1 : 1;
  volume.qform_code = static_cast<int>(fields.get(layout.codes, 0));
  volume.sform_code = static_cast<int>(fields.get(layout.codes, 1));
  for (int row = 0; row < 3; ++row) {
    volume.quaternion[row] = fields.get(layout.transforms, row);
    volume.offset[row] = fields.get(layout.transforms, 3 + row);
    for (int column = 0; column < 4; ++column)
      volume.sform[row][column] = fields.get(layout.transforms, 6 + (4 * row) + column);
  }
  return volume;
}

inline NiftiHeader read_nifti_header(GzipReader& reader, const Path& path) {
  const NiftiFields fields = read_nifti_fields(reader, path);
  NiftiHeader header{.volume = read_nifti_geometry(fields), .is_pair = !fields.has_magic("n+")};
  read_nifti_type(fields, header, path);
  header.shape = read_nifti_shape(fields, header.colours, path);
  if (!has_valid_affine(header.volume))
    fail_in(path, "the NIfTI header is corrupt: its affine is singular or not finite");
  const double offset = fields.get(fields.layout->vox_offset);
  if (std::isnan(offset) || offset < 0 || offset > 0x1p31)
    fail_in(path, "the NIfTI header is corrupt: it puts the voxels at byte ", offset);
  // In one file, four bytes that announce extensions always come first.
  header.gap = static_cast<Index>(offset);
  if (!header.is_pair) header.gap = std::max<Index>(header.gap - fields.layout->size, 4);
  return header;
}

/// All that comes before float voxels in one file: NIfTI-1, unless an axis is too long for it.
inline std::string nifti_header_for(const Volume& volume) {
  const Shape& shape = volume.voxels.shape();
  const NiftiLayout& layout = std::ranges::max(shape) > 32767 ? nifti2 : nifti1;
  NiftiFields fields{&layout, std::string(layout.size + 4, '\0')};
  const auto set = [&](const NiftiField& field, Index first, const auto& values) {
    for (const auto value : values) fields.set(field, first++, static_cast<double>(value));
  };
  constexpr int float_datatype = 16;
  constexpr NiftiField sizeof_hdr{0, 'i', 4};
  fields.set(sizeof_hdr, 0, static_cast<double>(layout.size));
  fields.bytes.replace(layout.magic_at, layout.magic.size(), layout.magic);
  set(layout.dim, 0,
      std::array<Index, 8>{shape[3] > 1 ? 4 : 3, shape[2], shape[1], shape[0], shape[3], 1, 1, 1});
  fields.set(layout.datatype, 0, float_datatype);
  fields.set(layout.bitpix, 0, 32);
  fields.set(layout.pixdim, 0, volume.qfac);
  set(layout.pixdim, 1, volume.spacing);
  fields.set(layout.vox_offset, 0, static_cast<double>(fields.bytes.size()));
  set(layout.scaling, 0, std::array{1, 0});
  fields.set(layout.xyzt_units, 0, volume.units);
  set(layout.codes, 0, std::array{volume.qform_code, volume.sform_code});
  set(layout.transforms, 0, volume.quaternion);
  set(layout.transforms, 3, volume.offset);
  for (int row = 0; row < 3; ++row) set(layout.transforms, 6 + (4 * row), volume.sform[row]);
  return std::move(fields.bytes);
}

}  // namespace posta::detail

#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "posta/io/binary.hpp"

// Where the two versions of NIfTI keep each field of a header.

namespace posta::detail {

/// A number in a header, or the first of an array.
struct NiftiField {
  Index at;
  /// As in `NumberType`.
  char kind;
  int bytes;
};

/// Fields have the standard's names.
struct NiftiLayout {
  Index size;
  Index magic_at;
  std::string_view magic;
  NiftiField dim, datatype, bitpix, pixdim, vox_offset;
  /// scl_slope and scl_inter.
  NiftiField scaling;
  NiftiField xyzt_units;
  /// qform_code and sform_code.
  NiftiField codes;
  /// quatern_b to d, qoffset_x to z, then srow_x to z.
  NiftiField transforms;
};

inline constexpr NiftiLayout nifti1{.size = 348,
                                    .magic_at = 344,
                                    .magic = {"n+1\0", 4},
                                    .dim = {40, 'i', 2},
                                    .datatype = {70, 'i', 2},
                                    .bitpix = {72, 'i', 2},
                                    .pixdim = {76, 'f', 4},
                                    .vox_offset = {108, 'f', 4},
                                    .scaling = {112, 'f', 4},
                                    .xyzt_units = {123, 'u', 1},
                                    .codes = {252, 'i', 2},
                                    .transforms = {256, 'f', 4}};
inline constexpr NiftiLayout nifti2{.size = 540,
                                    .magic_at = 4,
                                    .magic = {"n+2\0\r\n\x1a\n", 8},
                                    .dim = {16, 'i', 8},
                                    .datatype = {12, 'i', 2},
                                    .bitpix = {14, 'i', 2},
                                    .pixdim = {104, 'f', 8},
                                    .vox_offset = {168, 'i', 8},
                                    .scaling = {176, 'f', 8},
                                    .xyzt_units = {500, 'u', 4},
                                    .codes = {344, 'i', 4},
                                    .transforms = {352, 'f', 8}};

/// A header's bytes, by field.
struct NiftiFields {
  const NiftiLayout* layout;
  std::string bytes;
  bool big_endian = false;

  double get(const NiftiField& field, Index i = 0) const {
    double value = 0;
    NumberType{field.kind, field.bytes, big_endian}.decode(
        std::string_view(bytes).substr(field.at + (i * field.bytes), field.bytes),
        [&](Index /*position*/, auto number) { value = static_cast<double>(number); });
    return value;
  }

  void set(const NiftiField& field, Index i, double value) {
    NumberType{field.kind, field.bytes}.visit([&]<class Stored>(Stored) {
      if constexpr (std::is_arithmetic_v<Stored>)
        store_number(&bytes[field.at + (i * field.bytes)], static_cast<Stored>(value), big_endian);
    });
  }

  bool is_analyze() const { return !(has_magic("n+") || has_magic("ni")); }
  bool has_magic(std::string_view start) const { return bytes.substr(layout->magic_at, 2) == start; }
};

}  // namespace posta::detail

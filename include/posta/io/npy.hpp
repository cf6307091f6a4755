#pragma once

#include <concepts>
#include <filesystem>
#include <string>
#include <string_view>

#include "posta/io/binary.hpp"
#include "posta/tensor/tensor.hpp"

// NumPy's .npy files. Needs zlib.

namespace posta {
namespace detail {

inline constexpr std::string_view npy_signature = "\x93NUMPY";

struct NpyHeader {
  NumberType type;
  Shape shape;
  bool fortran_order = false;
};

/// What follows a key and its colon in a Python dictionary.
inline std::string_view npy_entry(std::string_view dictionary, std::string_view key, const Path& path) {
  const std::size_t colon = dictionary.find(':', dictionary.find(key));
  if (colon == std::string_view::npos) fail_in(path, "the .npy header is corrupt: it has no ", key);
  return trim(dictionary.substr(colon + 1));
}

/// `entry` starts with a quoted type such as '<f4': the byte order, the kind and the size.
inline NumberType npy_type(std::string_view entry, const Path& path) {
  if (entry.size() < 5 || entry[0] == '[') fail_in(path, "it holds records, not plain numbers");
  const char quote = entry[0];
  const char order = entry[1];
  const char kind = entry[2];
  const std::string_view name = entry.substr(1, entry.find(quote, 1) - 1);
  if (name.size() > 16) fail_in(path, "the .npy header's type is corrupt");
  const NumberType type{.kind = kind == 'b' ? 'u' : kind,
                        .bytes = name.size() == 3 ? name[2] - '0' : 0,
                        .big_endian = order == '>'};
  if (!type.is_known()) fail_in(path, "its type '", name, "' is not a float, an integer or a bool");
  return type;
}

inline Shape npy_shape(std::string_view entry, const Path& path) {
  const std::size_t end = entry.find(')');
  if (!entry.starts_with('(') || end == std::string_view::npos)
    fail_in(path, "the .npy header's shape is corrupt");
  Shape shape;
  for (std::string_view rest = trim(entry.substr(1, end - 1)); !rest.empty();) {
    const std::size_t comma = std::min(rest.find(','), rest.size());
    // Python 2 wrote long integers as 3L.
    const auto extent = parse_number<Index>(trim(rest.substr(0, std::min(comma, rest.find('L')))));
    if (!extent) fail_in(path, "the .npy header's shape is corrupt: ", entry.substr(0, end + 1));
    if (shape.rank() == Shape::max_rank) fail_in(path, "it has more than ", Shape::max_rank, " axes");
    shape.push_back(*extent);
    rest = trim(rest.substr(std::min(comma + 1, rest.size())));
  }
  require_plausible(path, shape);
  return shape;
}

NpyHeader read_npy_header(auto& reader, const Path& path) {
  const std::string start = reader.read(8);
  if (start.starts_with("PK")) fail_in(path, "it is an .npz archive; unzip it, or save with numpy.save");
  if (start.size() < 8 || !start.starts_with(npy_signature)) fail_in(path, "not a .npy file");
  const int version = static_cast<unsigned char>(start[6]);
  if (version < 1 || version > 3) fail_in(path, ".npy version ", version, " cannot be read");
  std::string length = read_exactly(reader, path, version == 1 ? 2 : 4, "the header's length");
  length.resize(4);
  const std::string dictionary =
      read_exactly(reader, path, load_number<std::uint32_t>(length.data(), false), "its header");
  return {.type = npy_type(npy_entry(dictionary, "descr", path), path),
          .shape = npy_shape(npy_entry(dictionary, "shape", path), path),
          .fortran_order = npy_entry(dictionary, "fortran_order", path).starts_with("True")};
}

/// The row-major position of the element that comes at `position` when the first axis runs fastest.
inline Index from_fortran_order(Index position, const Shape& shape) {
  Index row_major = 0;
  for (const Index extent : shape) {
    row_major = (row_major * extent) + (position % extent);
    position /= extent;
  }
  return row_major;
}

template <class T>
Tensor<T> read_npy_values(auto& reader, const Path& path, const NpyHeader& header) {
  if (std::integral<T> && header.type.kind == 'f') fail_in(path, "it holds floats, not integers");
  const std::string stored =
      read_exactly(reader, path, header.shape.size() * header.type.bytes, "its values");
  auto tensor = Tensor<T>::empty(header.shape);
  header.type.decode(stored, [&header, values = tensor.data()](Index i, auto number) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number here
    values[header.fortran_order ? from_fortran_order(i, header.shape) : i] = static_cast<T>(number);
  });
  return tensor;
}

}  // namespace detail

/// An array of floats, integers or bools, converted to `T`.
template <class T = double>
Tensor<T> read_npy(const std::filesystem::path& path) {
  detail::GzipReader reader(path);
  return detail::read_npy_values<T>(reader, path, detail::read_npy_header(reader, path));
}

template <class T>
void write_npy(const std::filesystem::path& path, const Tensor<T>& tensor) {
  std::string dictionary = detail::text(
      "{'descr': '<", std::integral<T> ? 'i' : 'f', sizeof(T), "', 'fortran_order': False, 'shape': (",
      detail::join(tensor.shape(), ", "), tensor.rank() == 1 ? "," : "", "), }");
  // The values start at a multiple of 64 bytes.
  constexpr std::size_t prefix_bytes = 10;
  dictionary.append(63 - ((prefix_bytes + dictionary.size()) % 64), ' ');
  dictionary += '\n';
  // The prefix is the signature, the version 1.0, and two bytes for the dictionary's length.
  std::string file = detail::text(detail::npy_signature, '\1', '\0', '\0', '\0', dictionary);
  detail::store_number<std::uint16_t>(&file[prefix_bytes - 2], dictionary.size(), false);

  const std::size_t start = file.size();
  const std::size_t bytes = tensor.size() * sizeof(T);
  file.resize(start + bytes);
  detail::copy_bytes(&file[start], Device::cpu, tensor.data(), tensor.device(), bytes);
  detail::write_file(path, file);
}

}  // namespace posta

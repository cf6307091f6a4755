#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "posta/core/eigen.hpp"
#include "posta/io/file.hpp"
#include "posta/io/json.hpp"
#include "posta/tensor/tensor.hpp"

namespace posta {

class SafeTensors;

namespace detail {

inline SafeTensors parse_safetensors(std::string_view bytes, const Path& origin);

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

struct StoredType {
  std::string_view name;
  Index bytes;
  /// Null for a type that is kept, but not read.
  double (*to_double)(const char* element) = nullptr;
};

template <class Stored>
constexpr StoredType stored_type(std::string_view name) {
  return {name, sizeof(Stored), [](const char* element) {
            std::array<char, sizeof(Stored)> bytes{};
            std::copy_n(element, sizeof(Stored), bytes.begin());
            return static_cast<double>(std::bit_cast<Stored>(bytes));
          }};
}

template <class Half>
constexpr StoredType stored_half(std::string_view name) {
  return {name, 2, [](const char* element) {
            std::uint16_t bits = 0;
            std::memcpy(&bits, element, sizeof bits);
            return static_cast<double>(static_cast<float>(Eigen::numext::bit_cast<Half>(bits)));
          }};
}

inline const StoredType& stored_type_named(std::string_view name) {
  static constexpr std::array types{stored_type<float>("F32"),
                                    stored_type<double>("F64"),
                                    stored_type<std::int64_t>("I64"),
                                    stored_half<Eigen::half>("F16"),
                                    stored_half<Eigen::bfloat16>("BF16"),
                                    stored_type<std::int32_t>("I32"),
                                    stored_type<std::int16_t>("I16"),
                                    stored_type<std::int8_t>("I8"),
                                    stored_type<std::uint64_t>("U64"),
                                    stored_type<std::uint32_t>("U32"),
                                    stored_type<std::uint16_t>("U16"),
                                    stored_type<std::uint8_t>("U8"),
                                    stored_type<std::uint8_t>("BOOL"),
                                    StoredType{"C64", 8},
                                    StoredType{"F8_E4M3", 1},
                                    StoredType{"F8_E5M2", 1},
                                    StoredType{"F8_E8M0", 1}};
  for (const StoredType& type : types) {
    if (type.name == name) return type;
  }
  fail("the element type '", name, "' is not one that posta reads");
}

template <class T>
const StoredType& stored_type_of() {
  static_assert(std::floating_point<T> || std::same_as<T, Index>,
                "files hold float, double and Index tensors");
  if constexpr (std::same_as<T, Index>) return stored_type_named("I64");
  return stored_type_named(std::same_as<T, float> ? "F32" : "F64");
}

}  // namespace detail

/// Named tensors and text, as a safetensors file holds them.
class SafeTensors {
 public:
  std::map<std::string, std::string> metadata;

  static SafeTensors load(const std::filesystem::path& path) {
    return detail::parse_safetensors(detail::read_file(path), path);
  }

  /// If it fails, a file already there is untouched.
  void save(const std::filesystem::path& path) const { detail::write_file(path, serialize()); }

  bool contains(const std::string& name) const { return entries_.contains(name); }

  std::vector<std::string> names() const {
    std::vector<std::string> all;
    all.reserve(entries_.size());
    for (const auto& entry : entries_) all.push_back(entry.first);
    return all;
  }

  Shape shape(const std::string& name) const { return entry(name).shape; }

  /// As the format spells it: "F32", "F64" and so on.
  std::string_view dtype(const std::string& name) const { return entry(name).type->name; }

  /// Stores a copy.
  template <class T>
  void put(const std::string& name, const Tensor<T>& tensor) {
    if (name == metadata_key) detail::fail("safetensors: a tensor cannot be named ", name);
    const Tensor<T> host = tensor.to(Device::cpu);
    entries_[name] = {
        .type = &detail::stored_type_of<T>(),
        .shape = host.shape(),
        .bytes = std::string(reinterpret_cast<const char*>(host.data()), host.size() * sizeof(T))};
  }

  /// A copy, converted to `T`.
  template <class T>
  Tensor<T> get(const std::string& name) const {
    const auto& [type, shape, bytes] = entry(name);
    auto tensor = Tensor<T>::empty(shape);
    if (type == &detail::stored_type_of<T>()) {
      std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(tensor.data()));
      return tensor;
    }
    if (type->to_double == nullptr)
      detail::fail_in(origin_, "the tensor '", name, "' holds ", type->name, ", which posta does not read");
    const bool holds_floats = type->name.find('F') != std::string_view::npos;
    if (std::integral<T> && holds_floats) {
      detail::fail_in(origin_, "the tensor '", name, "' holds ", type->name, ", not whole numbers");
    }
    for (Index i = 0; T & value : tensor.values()) {
      const double stored = type->to_double(&bytes[type->bytes * i++]);
      if (std::integral<T> && stored >= 0x1p53)
        detail::fail_in(origin_, "the tensor '", name, "' holds a number too large to read exactly");
      value = static_cast<T>(stored);
    }
    return tensor;
  }

  /// The file that the tensors were loaded from.
  const std::filesystem::path& origin() const { return origin_; }

 private:
  friend SafeTensors detail::parse_safetensors(std::string_view bytes, const detail::Path& origin);

  static constexpr std::string_view metadata_key = "__metadata__";

  struct Entry {
    const detail::StoredType* type = nullptr;
    Shape shape{};
    std::string bytes{};
  };

  const Entry& entry(const std::string& name) const {
    const auto found = entries_.find(name);
    if (found == entries_.end()) detail::fail_in(origin_, "the tensor '", name, "' is missing");
    return found->second;
  }

  /// Where in the data each tensor's bytes begin and end.
  using Claims = std::map<Index, Index>;

  // The file is the header's length in 8 bytes, the header in JSON, and the tensors' bytes.
  POSTA_COMPILED_ONCE void parse(std::string_view bytes) {
    std::uint64_t header_size = 0;
    if (bytes.size() < sizeof header_size) detail::fail("it has only ", bytes.size(), " bytes");
    std::copy_n(bytes.begin(), sizeof header_size, reinterpret_cast<char*>(&header_size));
    bytes.remove_prefix(sizeof header_size);
    if (!bytes.starts_with('{')) detail::fail("it has no header");
    if (header_size > bytes.size()) detail::fail("it is truncated within its header");

    const std::string_view data = bytes.substr(header_size);
    Claims claims;
    detail::JsonReader json(bytes.substr(0, header_size));
    json.object([&](const std::string& name) {
      if (name != metadata_key) {
        parse_entry(json, name, data, claims);
      } else if (!json.null()) {
        json.object([&](const std::string& key) { metadata[key] = json.string(); });
      }
    });
    json.end();
    Index unclaimed = std::ssize(data);
    for (const auto& [begin, end] : claims) unclaimed -= end - begin;
    if (unclaimed != 0) detail::fail(unclaimed, " bytes belong to no tensor");
  }

  void parse_entry(detail::JsonReader& json, const std::string& name, std::string_view data, Claims& claims) {
    if (contains(name)) detail::fail("two tensors are named '", name, "'");
    Entry entry;
    bool has_shape = false;
    std::vector<Index> offsets;
    json.object([&](const std::string& field) {
      if (field == "dtype") {
        entry.type = &detail::stored_type_named(json.string());
      } else if (field == "shape") {
        has_shape = true;
        json.array([&] { entry.shape.push_back(json.count()); });
      } else if (field == "data_offsets") {
        json.array([&] { offsets.push_back(json.count()); });
      } else {
        detail::fail("'", name, "' has the unknown field '", field, "'");
      }
    });
    if (entry.type == nullptr || !has_shape || offsets.size() != 2)
      detail::fail("'", name, "' lacks a type, a shape or offsets");
    const std::size_t size = detail::checked_size(entry.shape) * entry.type->bytes;
    if (offsets[1] > std::ssize(data)) detail::fail("it is truncated within '", name, "'");
    if (std::cmp_not_equal(offsets[1] - offsets[0], size))
      detail::fail("the offsets of '", name, "' do not fit its shape");
    if (size > 0 && !claim(claims, offsets[0], offsets[1]))
      detail::fail("'", name, "' overlaps another tensor");
    entry.bytes = data.substr(offsets[0], size);
    entries_[name] = std::move(entry);
  }

  /// Records a range of bytes. False if it overlaps an earlier one.
  static bool claim(Claims& claims, Index begin, Index end) {
    const auto after = claims.lower_bound(end);
    if (after != claims.begin() && std::prev(after)->second > begin) return false;
    claims.emplace_hint(after, begin, end);
    return true;
  }

  POSTA_COMPILED_ONCE std::string serialize() const {
    using detail::json_string;
    std::vector<std::string> members;
    std::vector<std::string> pairs;
    pairs.reserve(metadata.size());
    for (const auto& [key, value] : metadata) pairs.push_back(json_string(key) + ':' + json_string(value));
    if (!pairs.empty()) members.push_back(json_string(metadata_key) + ":{" + detail::join(pairs, ",") + '}');

    // Wide types go first, so that a reader that maps the file finds every tensor aligned.
    std::string data;
    for (const Index width : {8, 4, 2, 1}) {
      for (const auto& [name, entry] : entries_) {
        if (entry.type->bytes != width) continue;
        members.push_back(detail::text(json_string(name), R"(:{"dtype":")", entry.type->name, R"(","shape":)",
                                       entry.shape, R"(,"data_offsets":[)", data.size(), ',',
                                       data.size() + entry.bytes.size(), "]}"));
        data += entry.bytes;
      }
    }
    std::string header = '{' + detail::join(members, ",") + '}';
    header.append((8 - (header.size() % 8)) % 8, ' ');
    const std::uint64_t header_size = header.size();
    return std::string(reinterpret_cast<const char*>(&header_size), sizeof header_size) + header + data;
  }

  std::map<std::string, Entry> entries_;
  std::filesystem::path origin_ = "safetensors";
};

inline SafeTensors detail::parse_safetensors(std::string_view bytes, const Path& origin) {
  SafeTensors file;
  file.origin_ = origin;
  try {
    file.parse(bytes);
  } catch (const Error& error) {
    fail_in(origin, "not a valid safetensors file: ", error.what());
  }
  return file;
}

}  // namespace posta

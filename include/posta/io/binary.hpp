#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string>
#include <string_view>

#include "posta/core/shape.hpp"
#include "posta/io/gzip.hpp"

// Numbers and arrays as binary files hold them.

namespace posta::detail {

static_assert(std::endian::native == std::endian::little,
              "binary files are decoded for a little-endian host");

template <class Stored>
Stored load_number(const char* bytes, bool big_endian) {
  std::array<char, sizeof(Stored)> copy{};
  std::memcpy(copy.data(), bytes, copy.size());
  if (big_endian) std::reverse(copy.begin(), copy.end());
  return std::bit_cast<Stored>(copy);
}

template <class Stored>
void store_number(char* bytes, Stored number, bool big_endian) {
  std::memcpy(bytes, &number, sizeof(Stored));
  if (big_endian) std::reverse(bytes, bytes + sizeof(Stored));
}

/// IEEE 754's 16-bit float.
struct HalfFloat {
  std::uint16_t bits;

  explicit operator double() const {
    const int exponent = (bits >> 10) & 31;
    const int fraction = bits & 1023;
    const double sign = bits >= 0x8000 ? -1 : 1;
    if (exponent == 0) return sign * std::ldexp(fraction, -24);
    if (exponent < 31) return sign * std::ldexp(1024 + fraction, exponent - 25);
    if (fraction == 0) return sign * std::numeric_limits<double>::infinity();
    return std::copysign(std::numeric_limits<double>::quiet_NaN(), sign);
  }
};

struct NumberType {
  /// As NumPy spells it: 'f', 'i' or 'u'.
  char kind = 'u';
  int bytes = 1;
  bool big_endian = false;

  /// Calls `use` with a value of the matching C++ type. False if no type matches.
  bool visit(const auto& use) const {
    if (kind == 'f') return visit_by_size<HalfFloat, float, double>(use);
    if (kind == 'i') return visit_by_size<std::int8_t, std::int16_t, std::int32_t, std::int64_t>(use);
    if (kind == 'u') return visit_by_size<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>(use);
    return false;
  }

  bool is_known() const {
    return visit([](auto /*type*/) {});
  }

  /// Calls `use(position, number)` for each number in `stored`.
  void decode(std::string_view stored, const auto& use) const {
    visit([&]<class Stored>(Stored) {
      const auto count = static_cast<Index>(stored.size() / sizeof(Stored));
      for (Index i = 0; i < count; ++i) {
        const auto number = load_number<Stored>(&stored[i * sizeof(Stored)], big_endian);
        if constexpr (std::same_as<Stored, HalfFloat>) {
          use(i, static_cast<double>(number));
        } else {
          use(i, number);
        }
      }
    });
  }

 private:
  template <class... Types>
  bool visit_by_size(const auto& use) const {
    const auto try_type = [&](auto type) {
      if (bytes != sizeof(type)) return false;
      use(type);
      return true;
    };
    return (try_type(Types{}) || ...);
  }
};

/// Refuses a shape that no real file has.
inline void require_plausible(const Path& path, const Shape& shape, double most_values = 0x1p33) {
  double values = 1;
  for (const Index extent : shape) values *= static_cast<double>(std::max<Index>(extent, 1));
  if (values > most_values || std::ranges::any_of(shape, [](Index extent) { return extent < 0; }))
    fail_in(path, "its header claims an absurd size, ", shape);
}

/// The next `count` bytes, which hold `what`.
std::string read_exactly(auto& reader, const Path& path, Index count, const char* what) {
  std::string bytes = reader.read(count);
  if (std::ssize(bytes) < count)
    fail_in(path, "the file is truncated: it has ", bytes.size(), " of the ", count, " bytes of ", what);
  return bytes;
}

}  // namespace posta::detail

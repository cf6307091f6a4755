#pragma once

#include <algorithm>
#include <bit>
#include <string>
#include <string_view>

namespace posta::detail {

inline void append_utf8(std::string& utf8, char32_t point) {
  if (point < 0x80) {
    utf8 += static_cast<char>(point);
    return;
  }
  const unsigned trailing =
      1 + static_cast<unsigned>(point >= 0x800) + static_cast<unsigned>(point >= 0x10000);
  utf8 += static_cast<char>((0xff80U >> trailing) | (point >> (6 * trailing)));
  for (unsigned left = trailing; left > 0; --left)
    utf8 += static_cast<char>(0x80U | ((point >> (6 * (left - 1))) & 0x3fU));
}

inline std::string utf16_to_utf8(std::u16string_view units) {
  std::string utf8;
  for (std::size_t i = 0; i < units.size(); ++i) {
    char32_t point = units[i];
    if ((point & 0xfc00U) == 0xd800 && i + 1 < units.size() && (units[i + 1] & 0xfc00U) == 0xdc00) {
      point = 0x10000 + ((point & 0x3ffU) << 10U) + (units[++i] & 0x3ffU);
    }
    append_utf8(utf8, point);
  }
  return utf8;
}

inline bool is_utf8(std::string_view bytes) {
  int expected = 0;
  for (const char byte : bytes) {
    const int ones = std::countl_one(static_cast<unsigned char>(byte));
    if ((ones == 1) != (expected > 0) || ones > 4) return false;
    expected = ones == 1 ? expected - 1 : std::max(ones - 1, 0);
  }
  return expected == 0;
}

/// A text file's bytes as UTF-8: from UTF-16 if it has a byte-order mark, and from Windows-1252 if it is
/// not UTF-8.
inline std::string decode_text(std::string_view bytes) {
  const bool big_endian = bytes.starts_with("\xfe\xff");
  std::u16string units;
  if (big_endian || bytes.starts_with("\xff\xfe")) {
    const auto byte = [&](std::size_t i) -> unsigned {
      return static_cast<unsigned char>(bytes[big_endian ? i : i ^ 1U]);
    };
    for (std::size_t i = 2; i + 1 < bytes.size(); i += 2)
      units += static_cast<char16_t>((byte(i) << 8U) | byte(i + 1));
    return utf16_to_utf8(units);
  }
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  if (is_utf8(bytes)) return std::string(bytes);
  // Windows-1252 is Latin-1 but for these, from 0x80 on.
  constexpr std::u16string_view extras = u"€?‚ƒ„…†‡ˆ‰Š‹Œ?Ž??‘’“”•–—˜™š›œ?žŸ";
  for (const char byte : bytes) {
    const char16_t code = static_cast<unsigned char>(byte);
    units += code >= 0x80 && code < 0xa0 ? extras[code - 0x80] : code;
  }
  return utf16_to_utf8(units);
}

}  // namespace posta::detail

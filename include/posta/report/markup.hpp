#pragma once

#include <cstdint>
#include <iomanip>
#include <string>
#include <string_view>

#include "posta/core/text.hpp"

// Writing into SVG and HTML.
namespace posta::detail {

/// Text that stays text, in an element or an attribute. XML has no way to write most control characters.
inline std::string escaped(std::string_view words) {
  std::string safe;
  for (const char letter : words) {
    if (std::string_view("&<>\"'").find(letter) != std::string_view::npos) {
      safe += text("&#", int{letter}, ';');
    } else {
      safe += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return safe;
}

inline std::string short_number(double value, int digits = 4) {
  // Adding 0 turns -0 into 0.
  return text(std::setprecision(digits), value + 0.0);
}

inline std::string base64(std::string_view bytes) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string coded;
  for (std::size_t at = 0; at < bytes.size(); at += 3) {
    const std::string_view three = bytes.substr(at, 3);
    std::uint32_t bits = 0;
    for (std::size_t i = 0; i < 3; ++i)
      bits = (bits << 8U) | (i < three.size() ? static_cast<unsigned char>(three[i]) : 0U);
    for (std::size_t i = 0; i < 4; ++i)
      coded += i <= three.size() ? digits[(bits >> (18 - (6 * i))) & 63U] : '=';
  }
  return coded;
}

}  // namespace posta::detail

#pragma once

#include <algorithm>
#include <bit>
#include <string>
#include <string_view>
#include <utility>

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

inline bool is_high_surrogate(char16_t unit) { return (unit & 0xfc00U) == 0xd800; }
inline bool is_low_surrogate(char16_t unit) { return (unit & 0xfc00U) == 0xdc00; }

inline std::string utf16_to_utf8(std::u16string_view units) {
  std::string utf8;
  for (std::size_t i = 0; i < units.size(); ++i) {
    char32_t point = units[i];
    if (is_high_surrogate(units[i]) && i + 1 < units.size() && is_low_surrogate(units[i + 1])) {
      point = 0x10000 + ((point & 0x3ffU) << 10U) + (units[++i] & 0x3ffU);
    }
    append_utf8(utf8, point);
  }
  return utf8;
}

inline bool is_utf8(std::string_view bytes) {
  int continuations_due = 0;
  for (const char byte : bytes) {
    // Leading ones: none for ASCII, one for a continuation, and otherwise the length of the sequence.
    const int ones = std::countl_one(static_cast<unsigned char>(byte));
    if (continuations_due > 0) {
      if (ones != 1) return false;
      --continuations_due;
    } else {
      if (ones == 1 || ones > 4) return false;
      continuations_due = std::max(ones - 1, 0);
    }
  }
  return continuations_due == 0;
}

/// Gives UTF-8. Bytes that are not UTF-8 already are read as Windows-1252.
inline std::string decode_8_bit(std::string_view bytes) {
  if (is_utf8(bytes)) return std::string(bytes);
  // Windows-1252 is Latin-1 but for these, from 0x80 on.
  constexpr std::u16string_view extras = u"€?‚ƒ„…†‡ˆ‰Š‹Œ?Ž??‘’“”•–—˜™š›œ?žŸ";
  std::string utf8;
  for (const char byte : bytes) {
    const char16_t code = static_cast<unsigned char>(byte);
    append_utf8(utf8, code >= 0x80 && code < 0xa0 ? extras[code - 0x80] : code);
  }
  return utf8;
}

/// Takes the first letter off UTF-8 text.
inline char32_t take_letter(std::string_view& utf8) {
  const auto first = static_cast<unsigned char>(utf8.front());
  const std::size_t length =
      std::clamp<std::size_t>(std::countl_one(first), 1, std::min<std::size_t>(utf8.size(), 4));
  char32_t point = length == 1 ? first : first & (0x7fU >> length);
  for (const char byte : utf8.substr(1, length - 1))
    point = (point << 6U) | (static_cast<unsigned char>(byte) & 0x3fU);
  utf8.remove_prefix(length);
  return point;
}

/// Lowers the unaccented Greek letters, Cyrillic, and the Latin letters of Western Europe.
inline char32_t lower_letter(char32_t letter) {
  const auto within = [&](char32_t first, char32_t last) { return letter >= first && letter <= last; };
  const bool is_latin = within(U'A', U'Z') || (within(U'À', U'Þ') && letter != U'×');
  const bool is_greek = within(0x391, 0x3a9);
  const bool is_basic_cyrillic = within(0x410, 0x42f);
  const bool is_extended_cyrillic = within(0x400, 0x40f);
  if (is_latin || is_greek || is_basic_cyrillic) return letter + 32;
  return is_extended_cyrillic ? letter + 80 : letter;
}

/// Text in the form in which it is compared: in lower case, with single blanks, and with the combining
/// accents that macOS writes joined to their Western European letters.
inline std::string folded(std::string_view utf8) {
  // Triples of a letter, a combining accent, and the two as one letter.
  constexpr std::u16string_view joins =
      u"a\u0300àa\u0301áa\u0302âa\u0303ãa\u0308äa\u030aåc\u0327çe\u0300èe\u0301é"
      u"e\u0302êe\u0308ëi\u0300ìi\u0301íi\u0302îi\u0308ïn\u0303ño\u0300òo\u0301ó"
      u"o\u0302ôo\u0303õo\u0308öu\u0300ùu\u0301úu\u0302ûu\u0308üy\u0301ýy\u0308ÿ";
  std::u32string letters;
  while (!utf8.empty()) {
    char32_t letter = lower_letter(take_letter(utf8));
    if (letter == 0xa0 || letter <= U' ') letter = U' ';
    for (std::size_t i = 0; letter >= 0x300 && !letters.empty() && i < joins.size(); i += 3) {
      if (letters.back() != char32_t{joins[i]} || letter != char32_t{joins[i + 1]}) continue;
      letters.pop_back();
      letter = joins[i + 2];
    }
    if (letter != U' ' || !letters.ends_with(U' ')) letters += letter;
  }
  std::string result;
  for (const char32_t letter : letters) append_utf8(result, letter);
  return result;
}

/// Takes off a byte-order mark and turns UTF-16 into UTF-8, piece by piece. Other bytes pass as they are.
class Utf16Decoder {
 public:
  /// Each piece but the last has an even length.
  std::string decode(std::string_view bytes) {
    if (!started_) bytes.remove_prefix(detect_encoding(bytes));
    started_ = true;
    if (!is_utf16_) return std::string(bytes);
    std::u16string units = std::exchange(half_pair_, {});
    const auto byte = [&](std::size_t i) -> unsigned {
      return static_cast<unsigned char>(bytes[big_endian_ ? i : i ^ 1U]);
    };
    for (std::size_t i = 0; i + 1 < bytes.size(); i += 2)
      units += static_cast<char16_t>((byte(i) << 8U) | byte(i + 1));
    if (!units.empty() && is_high_surrogate(units.back())) {
      half_pair_ = units.back();
      units.pop_back();
    }
    return utf16_to_utf8(units);
  }

 private:
  /// Returns the length of the byte-order mark.
  std::size_t detect_encoding(std::string_view start) {
    big_endian_ = start.starts_with("\xfe\xff");
    is_utf16_ = big_endian_ || start.starts_with("\xff\xfe");
    if (is_utf16_) return 2;
    if (start.starts_with("\xef\xbb\xbf")) return 3;
    // Without a mark, every second byte of Latin text is 0.
    const auto latin_from = [&](int first) {
      return start.size() >= 4 && start[first] != 0 && start[first + 2] != 0 && start[1 - first] == 0 &&
             start[3 - first] == 0;
    };
    big_endian_ = latin_from(1);
    is_utf16_ = big_endian_ || latin_from(0);
    return 0;
  }

  bool started_ = false;
  bool is_utf16_ = false;
  bool big_endian_ = false;
  /// A high surrogate that ended the last piece.
  std::u16string half_pair_;
};

/// A whole text file's bytes as UTF-8.
inline std::string decode_text(std::string_view bytes) { return decode_8_bit(Utf16Decoder().decode(bytes)); }

}  // namespace posta::detail

#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <concepts>
#include <limits>
#include <locale>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>

namespace posta::detail {

/// Anything that a stream prints. Hiding its type spares each message a function of its own.
class Printable {
 public:
  template <class Value>
    requires(!std::is_function_v<Value>)
  Printable(const Value& value)
      : value_(static_cast<const void*>(&value)), print_([](std::ostream& stream, const void* erased) {
          stream << *static_cast<const Value*>(erased);
        }) {}
  Printable(const char* words)
      : value_(words),
        print_([](std::ostream& stream, const void* chars) { stream << static_cast<const char*>(chars); }) {}

  /// For std::left and the like.
  explicit Printable(std::ios_base& (&manipulator)(std::ios_base&)) : manipulator_(&manipulator) {}

  void print(std::ostream& stream) const {
    if (manipulator_ != nullptr) {
      manipulator_(stream);
    } else {
      print_(stream, value_);
    }
  }

 private:
  const void* value_ = nullptr;
  void (*print_)(std::ostream&, const void*) = nullptr;
  std::ios_base& (*manipulator_)(std::ios_base&) = nullptr;
};

[[gnu::noinline]] inline std::string printed(std::initializer_list<Printable> parts) {
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  for (const Printable& part : parts) part.print(stream);
  return stream.str();
}

/// The parts as a stream prints them, whatever the host's locale.
template <class... Parts>
std::string text(const Parts&... parts) {
  return printed({Printable(parts)...});
}

template <class Range>
std::string join(const Range& items, std::string_view separator) {
  std::string joined;
  std::string_view before;
  for (const auto& item : items) {
    joined += text(before, item);
    before = separator;
  }
  return joined;
}

/// The shortest digits that read back as exactly `number`.
template <class Number>
std::string exact_text(Number number) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr};
}

/// As `exact_text`, but for people to read: 100000, not 1e+05.
inline std::string plain_text(double number) {
  if (std::abs(number) >= 1e15 || std::abs(number) < 1e-5) return exact_text(number);
  std::array<char, 32> digits{};
  return {digits.data(),
          std::to_chars(digits.data(), digits.data() + digits.size(), number, std::chars_format::fixed).ptr};
}

/// Lowers ASCII letters only, so the result does not depend on the locale.
inline std::string lowercase(std::string_view words) {
  std::string lowered(words);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lowered;
}

/// Takes what `from_chars` would, for libc++ before 20, which has that only for whole numbers.
template <std::floating_point Number>
std::optional<Number> parse_by_stream(std::string_view digits) {
  const Number sign = digits.starts_with('-') ? -1 : 1;
  const std::string size = lowercase(digits.substr(sign < 0 ? 1 : 0));
  if (size == "inf" || size == "infinity") return sign * std::numeric_limits<Number>::infinity();
  if (size == "nan") return std::numeric_limits<Number>::quiet_NaN();
  if (size.find_first_of(".0123456789") != 0 || size.find_first_not_of(".0123456789e+-") != std::string::npos)
    return std::nullopt;
  std::istringstream stream(size);
  stream.imbue(std::locale::classic());
  Number number{};
  stream >> number;
  // A subnormal number counts as a failure there.
  const bool is_read = stream.eof() && (!stream.fail() || std::fpclassify(number) == FP_SUBNORMAL);
  return is_read ? std::optional(sign * number) : std::nullopt;
}

/// Empty unless the whole of `digits` is one number.
template <class Number>
std::optional<Number> parse_number(std::string_view digits) {
  Number number{};
  const char* first = digits.data();
  const char* last = first + digits.size();
  if constexpr (requires { std::from_chars(first, last, number); }) {
    const auto [stop, error] = std::from_chars(first, last, number);
    if (error != std::errc() || stop != last) return std::nullopt;
    return number;
  } else {
    return parse_by_stream<Number>(digits);
  }
}

/// "1 row", "2 rows".
inline std::string counted(std::integral auto count, std::string_view noun) {
  return text(count, ' ', noun, count == 1 ? "" : "s");
}

/// Turns control characters, which a terminal would act on, into spaces.
inline std::string printable(std::string words) {
  for (char& letter : words) {
    const bool is_control = static_cast<unsigned char>(letter) < ' ' || letter == 127;
    if (is_control) letter = ' ';
  }
  return words;
}

inline std::string_view trim(std::string_view words) {
  const auto first = words.find_first_not_of(" \t");
  if (first == std::string_view::npos) return {};
  return words.substr(first, words.find_last_not_of(" \t") - first + 1);
}

}  // namespace posta::detail

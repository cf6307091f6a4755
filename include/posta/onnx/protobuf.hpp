#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace posta::detail::onnx {

/// A message of Protocol Buffers, written field by field.
class Message {
 public:
  Message& whole(int field, std::int64_t value) {
    start(field, varint);
    append(value);
    return *this;
  }

  Message& real(int field, float value) {
    start(field, four_bytes);
    for (unsigned shift = 0; shift < 32; shift += 8)
      bytes_ += static_cast<char>(std::bit_cast<std::uint32_t>(value) >> shift);
    return *this;
  }

  Message& text(int field, std::string_view value) {
    start(field, counted_bytes);
    append(value.size());
    bytes_ += value;
    return *this;
  }

  Message& part(int field, const Message& value) { return text(field, value.bytes_); }

  /// Adds all of another's fields.
  Message& merge(const Message& other) {
    bytes_ += other.bytes_;
    return *this;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  enum Wire : std::uint8_t { varint = 0, counted_bytes = 2, four_bytes = 5 };

  void start(int field, Wire wire) { append((8 * field) + wire); }

  void append(std::uint64_t number) {
    for (; number >= 128; number /= 128) bytes_ += static_cast<char>(128 + (number % 128));
    bytes_ += static_cast<char>(number);
  }

  std::string bytes_;
};

}  // namespace posta::detail::onnx

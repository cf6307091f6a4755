#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cuda/emulator/device.hpp"

// A convolution as cuDNN defines it, by loops over the declared dimensions and strides.
namespace emulator {

using Four = std::array<std::int64_t, 4>;
using Two = std::array<std::int64_t, 2>;

struct Operand {
  void* data;
  /// N, C, H, W; for a filter K, C, R, S.
  Four dimensions;
  Four strides;

  std::int64_t at(std::int64_t n, std::int64_t c, std::int64_t h, std::int64_t w) const {
    return (n * strides[0]) + (c * strides[1]) + (h * strides[2]) + (w * strides[3]);
  }
  std::int64_t span() const {
    return at(dimensions[0] - 1, dimensions[1] - 1, dimensions[2] - 1, dimensions[3] - 1) + 1;
  }
};

struct Convolution {
  /// x, w and y, or their gradients.
  std::array<Operand, 3> operands;
  /// Which of them is the sum of products of the other two.
  int written;
  Two stride;
  Two dilation;
  Two padding;
  bool flipped;
  bool tf32;
  double alpha;
  double beta;

  template <class T>
  void run() const {
    const int first = (written + 1) % 3;
    const int second = (written + 2) % 3;
    const auto read = [&](int operand, std::int64_t at) -> double {
      const T value = static_cast<const T*>(operands[operand].data)[at];
      return tf32 ? to_tf32(value) : value;
    };
    std::vector<double> totals(operands[written].span());
    for_each_meeting([&](const std::array<std::int64_t, 3>& at) {
      totals[at[written]] += read(first, at[first]) * read(second, at[second]);
    });
    T* output = static_cast<T*>(operands[written].data);
    for (std::size_t i = 0; i < totals.size(); ++i)
      output[i] = static_cast<T>((alpha * totals[i]) + (beta == 0 ? 0 : beta * output[i]));
  }

 private:
  void for_each_meeting(const auto& use) const {
    const auto& [x, w, y] = operands;
    const auto [filters, channels, tall, wide] = w.dimensions;
    for (std::int64_t pixel = 0; pixel < y.dimensions[0] * y.dimensions[2] * y.dimensions[3]; ++pixel) {
      const std::int64_t n = pixel / y.dimensions[3] / y.dimensions[2];
      const std::int64_t p = pixel / y.dimensions[3] % y.dimensions[2];
      const std::int64_t q = pixel % y.dimensions[3];
      for (std::int64_t tap = 0; tap < tall * wide; ++tap) {
        const std::int64_t row = (p * stride[0]) + (tap / wide * dilation[0]) - padding[0];
        const std::int64_t column = (q * stride[1]) + (tap % wide * dilation[1]) - padding[1];
        if (row < 0 || row >= x.dimensions[2] || column < 0 || column >= x.dimensions[3]) continue;
        const std::int64_t stored = flipped ? (tall * wide) - 1 - tap : tap;
        for (std::int64_t k = 0; k < filters; ++k) {
          for (std::int64_t c = 0; c < channels; ++c)
            use({x.at(n, c, row, column), w.at(k, c, stored / wide, stored % wide), y.at(n, k, p, q)});
        }
      }
    }
  }
};

}  // namespace emulator

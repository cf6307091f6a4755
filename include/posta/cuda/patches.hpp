#pragma once

#include <bit>
#include <cstdint>

#include "posta/cuda/pack.hpp"
#include "posta/kernels/conv.hpp"

namespace posta::detail::cuda {

/// Divides numbers below 2^31 by multiplying (Granlund and Montgomery, 1994). A GPU has no integer divider.
class Divisor {
 public:
  explicit Divisor(Index divisor = 1)
      : divisor_(static_cast<int>(divisor)),
        shift_(std::bit_width<std::uint64_t>(divisor - 1)),
        multiplier_(static_cast<std::uint32_t>(((((Index{1} << shift_) - divisor) << 32U) / divisor) + 1)) {}

  __device__ int value() const { return divisor_; }

  /// Leaves the quotient in `number`, and returns the remainder.
  __device__ int divide(int& number) const {
    const auto whole = static_cast<std::uint32_t>(number);
    number = static_cast<int>(
        (static_cast<std::uint32_t>((std::uint64_t{whole} * multiplier_) >> 32U) + whole) >> shift_);
    return static_cast<int>(whole) - (number * divisor_);
  }

 private:
  int divisor_;
  std::uint32_t shift_;
  std::uint32_t multiplier_;
};

/// Images, read as a matrix with a line for each output pixel: the channels under each of its taps. The
/// matrix is never written out. With one tap it is an ordinary one.
class Patches {
 public:
  Patches() = default;
  Patches(Index batch, const ConvAxis& y, const ConvAxis& x, Index channels)
      : y_(y),
        x_(x),
        channels_(channels),
        lines_(static_cast<int>(batch * y.output * x.output)),
        width_(static_cast<int>(y.taps * x.taps * channels)) {}

  static Patches matrix(Index rows, Index columns) { return {rows, {}, {}, columns}; }

  POSTA_HOST_DEVICE int lines() const { return lines_; }
  POSTA_HOST_DEVICE int width() const { return width_; }

  /// Part of a line, from a multiple of `lanes` on. What lies outside the matrix or the image is 0.
  template <class T>
  __device__ Pack<T> load(const T* images, int line, int at) const {
    Pack<T> pack{};
    if (channels_.value() % lanes == 0) {
      if (const int place = offset(line, at); place >= 0) pack = Run{0, lanes}.load(images + place);
      return pack;
    }
    POSTA_UNROLL
    for (int lane = 0; lane < lanes; ++lane) {
      if (const int place = offset(line, at + lane); place >= 0) pack[lane] = images[place];
    }
    return pack;
  }

 private:
  struct Axis {
    explicit Axis(const ConvAxis& axis = {})
        : outputs(axis.output),
          taps(axis.taps),
          input(static_cast<int>(axis.input)),
          stride(static_cast<int>(axis.stride)),
          padding(static_cast<int>(axis.padding)),
          dilation(static_cast<int>(axis.dilation)) {}

    /// Takes this axis's part out of the line and the tap.
    __device__ int position(int& line, int& tap) const {
      return (outputs.divide(line) * stride) + (taps.divide(tap) * dilation) - padding;
    }
    __device__ bool holds(int position) const { return position >= 0 && position < input; }

    Divisor outputs;
    Divisor taps;
    int input;
    int stride;
    int padding;
    int dilation;
  };

  /// Negative where there is nothing.
  __device__ int offset(int line, int at) const {
    if (line >= lines_ || at >= width_) return -1;
    const int channel = channels_.divide(at);
    const int column = x_.position(line, at);
    const int row = y_.position(line, at);
    if (!x_.holds(column) || !y_.holds(row)) return -1;
    return (((((line * y_.input) + row) * x_.input) + column) * channels_.value()) + channel;
  }

  Axis y_;
  Axis x_;
  Divisor channels_;
  int lines_ = 0;
  int width_ = 0;
};

}  // namespace posta::detail::cuda

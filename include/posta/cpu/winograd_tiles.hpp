#pragma once

#include <algorithm>
#include <array>
#include <memory>

#include "posta/cpu/conv_pass.hpp"
#include "posta/cpu/winograd_transforms.hpp"

// Where Winograd's tiles lie: in an image, and once transformed.
namespace posta::detail::inline POSTA_FLAVOUR::cpu::winograd {

/// Divides a convolution's result into tiles of four positions along each axis, one dilation apart.
template <int Axes>
class Tiling {
 public:
  Tiling(Index batch, const AxisTaps& y, const AxisTaps& x)
      : y_(y), x_(x), count_(batch * y_.tiles * x_.tiles) {}

  Index count() const { return count_; }

  /// The offset of each pixel of the source that a tile reads, or `nowhere`.
  auto sources(Index tile, Index channels) const { return pixels<points>(tile, &Axis::source, channels); }
  auto results(Index tile, Index channels) const { return pixels<4>(tile, &Axis::result, channels); }

  /// The tiles before `tile` touch little beyond this offset, in a source or result of `size` elements.
  Index reach(Index tile, Index size) const {
    const Index lead = Axes == 2 ? x_.tiles * y_.step * 5 / 4 : x_.step;
    return std::min(size, ceil_div(size, count_) * (tile + lead));
  }

 private:
  struct Span {
    Index extent;
    Index padding;
  };
  struct Axis {
    explicit Axis(const AxisTaps& axis)
        : source{axis.sources, axis.padding},
          result{axis.results, 0},
          step(axis.taps == 1 ? 1 : axis.dilation),
          side(axis.taps == 1 ? 1 : 4),
          tiles(ceil_div(result.extent, side * step) * step) {}

    Index origin(Index tile) const {
      return step == 1 ? side * tile : (tile / step * side * step) + (tile % step);
    }

    Span source;
    Span result;
    Index step;
    Index side;
    Index tiles;
  };

  template <int Side>
  [[gnu::flatten]] std::array<Index, places<Axes>(Side)> pixels(Index tile, Span Axis::* span,
                                                                Index channels) const {
    const Span rows = y_.*span;
    const Span columns = x_.*span;
    const Index line = tile / x_.tiles;
    const Index top = y_.origin(line % y_.tiles) - rows.padding;
    const Index left = x_.origin(tile % x_.tiles) - columns.padding;
    // So far below 0 that no offset along the other axis brings it back.
    constexpr Index outside = -(Index{1} << 60);
    std::array<Index, Side> across;
    unrolled<Side>([&](int column) {
      const Index x = left + (column * x_.step);
      across[column] = x >= 0 && x < columns.extent ? x * channels : outside;
    });
    std::array<Index, places<Axes>(Side)> found;
    for (int row = 0; row < (Axes == 2 ? Side : 1); ++row) {
      const Index y = top + (row * y_.step);
      const Index start = y >= 0 && y < rows.extent
                              ? ((line / y_.tiles * rows.extent) + y) * columns.extent * channels
                              : outside;
      unrolled<Side>(
          [&](int column) { found[(row * Side) + column] = std::max(start + across[column], nowhere); });
    }
    return found;
  }

  Axis y_;
  Axis x_;
  Index count_;
};

template <class T, std::size_t Count>
std::array<T*, Count> point_at(const std::array<Index, Count>& offsets, T* data, T* outside) {
  std::array<T*, Count> pointers;
  for (std::size_t i = 0; i < Count; ++i) pointers[i] = offsets[i] == nowhere ? outside : data + offsets[i];
  return pointers;
}

/// Pointers that are `stride` elements apart.
template <class T>
struct Strided {
  T* first;
  Index stride;

  T* operator[](int place) const { return first + (place * stride); }
  Strided operator+(Index offset) const { return {first + offset, stride}; }
};

/// Room for `count` matrices of `size` elements.
template <class T>
class MatrixStack {
 public:
  // The matrices lie an odd number of cache lines apart, so that the same element of each falls in a
  // different cache set.
  MatrixStack(int count, Index size)
      : stride_((ceil_div(size, line) | 1) * line), data_(allocate<T>(count * stride_)) {}

  Strided<T> from(int first = 0) const { return {data_.get() + (first * stride_), stride_}; }

 private:
  static constexpr Index line = cache_line / sizeof(T);
  Index stride_;
  std::shared_ptr<T> data_;
};

template <class T>
constexpr Index whole_vectors(Index channels) {
  return ceil_div(channels, Simd<T>::lanes) * Simd<T>::lanes;
}

/// Transforms tiles of images into a matrix for each point, a row a tile.
template <int Axes, class T>
class TileReader {
 public:
  TileReader(const Source<T>& source, Index most_channels)
      : tiling(source.batch, source.y, source.x), zeros_(allocate<T>(most_channels)) {
    std::fill_n(zeros_.get(), most_channels, T(0));
  }

  void read_sources(const T* images, Index channels, Index begin, Index end, Strided<T> rows,
                    Index stride) const {
    for (Index tile = begin; tile < end; ++tile, rows = rows + stride)
      transform_tile<InputToPoints, Axes, T>(
          point_at<const T>(tiling.sources(tile, channels), images, zeros_.get()), rows, channels);
  }

  void read_results(const T* images, Index channels, Index begin, Index end, Strided<T> rows,
                    Index stride) const {
    for (Index tile = begin; tile < end; ++tile, rows = rows + stride)
      transform_tile<OutputToPoints, Axes, T>(
          point_at<const T>(tiling.results(tile, channels), images, zeros_.get()), rows, channels);
  }

  Tiling<Axes> tiling;

 private:
  std::shared_ptr<T> zeros_;
};

/// Whether the transformed weights, which are two or four times the weights' size, would dwarf the
/// transformed images. Such weights are transformed a piece at a time, and never stored whole.
inline bool weights_dominate(Index tiles, Index in, Index out) { return 2 * tiles <= std::max(in, out); }

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu::winograd

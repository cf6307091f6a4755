#pragma once

#include <algorithm>
#include <array>
#include <memory>

#include "posta/cpu/conv_pass.hpp"
#include "posta/cpu/winograd_transforms.hpp"

// Where Winograd's tiles lie: in an image, and once transformed.
namespace posta::detail::inline POSTA_FLAVOUR::cpu::winograd {

/// The offsets of a tile's pixels. Those outside the image are negative.
template <int Lines, int Side>
struct Grid {
  static constexpr int size = Lines * Side;

  std::array<Index, Lines> down;
  std::array<Index, Side> across;

  Index operator[](int place) const { return down[place / Side] + across[place % Side]; }
};

/// Divides a convolution's result into tiles of four positions along each axis, one dilation apart.
template <int Axes>
class Tiling {
 public:
  Tiling(Index batch, const AxisTaps& y, const AxisTaps& x)
      : y_(y), x_(x), count_(batch * y_.tiles * x_.tiles) {}

  Index count() const { return count_; }

  /// Calls `use(i, offsets)` for each tile from `begin`, with the `Grid` of the source's pixels that it
  /// reads.
  void for_sources(Index begin, Index end, Index channels, const auto& use) const {
    walk<points>(begin, end, &Axis::source, channels, use);
  }
  void for_results(Index begin, Index end, Index channels, const auto& use) const {
    walk<4>(begin, end, &Axis::result, channels, use);
  }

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

  /// A tile's offsets are the sums of those of its lines and its columns.
  template <int Side>
  void walk(Index begin, Index end, Span Axis::* span, Index channels, const auto& use) const {
    constexpr int lines = Axes == 2 ? Side : 1;
    // So far below 0 that no offset along the other axis brings it back.
    constexpr Index outside = -(Index{1} << 60);
    const Span rows = y_.*span;
    const Span columns = x_.*span;
    for (Index line = begin / x_.tiles; line * x_.tiles < end; ++line) {
      const Index top = y_.origin(line % y_.tiles) - rows.padding;
      std::array<Index, lines> starts;
      unrolled<lines>([&](int row) {
        const Index y = top + (row * y_.step);
        starts[row] = y >= 0 && y < rows.extent
                          ? ((line / y_.tiles * rows.extent) + y) * columns.extent * channels
                          : outside;
      });
      const Index first = std::max<Index>(begin - (line * x_.tiles), 0);
      Index left = x_.origin(first) - columns.padding;
      Index phase = first % x_.step;
      for (Index tile = first; tile < std::min(x_.tiles, end - (line * x_.tiles)); ++tile) {
        Grid<lines, Side> grid{starts, {}};
        unrolled<Side>([&](int column) {
          const Index x = left + (column * x_.step);
          grid.across[column] = x >= 0 && x < columns.extent ? x * channels : outside;
        });
        use((line * x_.tiles) + tile - begin, grid);
        phase = phase + 1 == x_.step ? 0 : phase + 1;
        left += phase == 0 ? (3 * x_.step) + 1 : 1;
      }
    }
  }

  Axis y_;
  Axis x_;
  Index count_;
};

/// A tile's pixels, with zeros in place of those outside.
template <class T, class Offsets>
struct Pixels {
  const T* images;
  const T* zeros;
  const Offsets& offsets;

  const T* operator[](int place) const { return offsets[place] < 0 ? zeros : images + offsets[place]; }
};

/// Pointers that are `stride` elements apart.
template <class T>
struct Strided {
  T* first;
  Index stride;

  T* operator[](int place) const { return first + (place * stride); }
  Strided operator+(Index offset) const { return {first + offset, stride}; }

  /// As the destination of a transform.
  auto at(Index channel) const {
    return [next = first + channel, step = stride](Simd<T> vector) mutable {
      vector.store(next);
      next = opaque(next + step);
    };
  }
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

  void read_sources(const T* images, Index channels, Index begin, Index end, Strided<T> rows) const {
    tiling.for_sources(begin, end, channels, [&](Index i, const auto& offsets) {
      read<InputToPoints>(images, offsets, channels, rows + (i * channels));
    });
  }

  template <class Transform, class Offsets>
  void read(const T* images, const Offsets& offsets, Index channels, Strided<T> row) const {
    transform_tile<Transform, Axes, T>(Pixels<T, Offsets>{images, zeros_.get(), offsets}, channels, row);
  }

  Tiling<Axes> tiling;

 private:
  std::shared_ptr<T> zeros_;
};

/// Whether the transformed weights, which are two or four times the weights' size, would dwarf the
/// transformed images. Such weights are transformed a piece at a time, and never stored whole.
inline bool weights_dominate(Index tiles, Index in, Index out) { return 2 * tiles <= std::max(in, out); }

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu::winograd

#pragma once

#include <array>
#include <vector>

#include "posta/cpu/gemm.hpp"
#include "posta/cpu/winograd_transforms.hpp"
#include "posta/kernels/conv.hpp"

// Convolution with 3 or 3×3 taps by Winograd's method, with a half or a quarter of the multiplications. A
// block of tiles is transformed, multiplied and transformed back while it stays in cache.
namespace posta::detail::inline POSTA_FLAVOUR::cpu::winograd {

/// Divides a convolution's result into tiles of four positions along each axis, one dilation apart.
template <int Axes>
class Tiling {
 public:
  /// Backward, the source is the output's gradient and the result is the input's.
  Tiling(const ConvGeometry& geometry, bool backward)
      : y_(geometry.y, backward), x_(geometry.x, backward), count_(geometry.batch * y_.tiles * x_.tiles) {}

  Index count() const { return count_; }

  /// Points at each pixel of the source that a tile reads, or at `outside`.
  template <class T>
  auto sources(Index tile, T* source, Index channels, T* outside) const {
    return pixels<points>(tile, &Axis::source, source, channels, outside);
  }
  template <class T>
  auto results(Index tile, T* result, Index channels, T* outside) const {
    return pixels<4>(tile, &Axis::result, result, channels, outside);
  }

 private:
  struct Span {
    Index extent;
    Index padding;
  };
  struct Axis {
    Axis(const ConvAxis& axis, bool backward)
        : source{backward ? axis.output : axis.input,
                 backward ? ((axis.taps - 1) * axis.dilation) - axis.padding : axis.padding},
          result{backward ? axis.input : axis.output, 0},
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

  template <int Side, class T>
  std::array<T*, places<Axes>(Side)> pixels(Index tile, Span Axis::* span, T* data, Index channels,
                                            T* outside) const {
    const Span rows = y_.*span;
    const Span columns = x_.*span;
    const Index line = tile / x_.tiles;
    const Index top = y_.origin(line % y_.tiles) - rows.padding;
    const Index left = x_.origin(tile % x_.tiles) - columns.padding;
    std::array<T*, places<Axes>(Side)> found;
    for (int row = 0; row < (Axes == 2 ? Side : 1); ++row) {
      const Index y = top + (row * y_.step);
      const Index width = y >= 0 && y < rows.extent ? columns.extent : 0;
      const Index start = ((line / y_.tiles * rows.extent) + y) * columns.extent;
      unrolled<Side>([&](int column) {
        const Index x = left + (column * x_.step);
        found[(row * Side) + column] = x >= 0 && x < width ? data + ((start + x) * channels) : outside;
      });
    }
    return found;
  }

  Axis y_;
  Axis x_;
  Index count_;
};

/// A matrix for each of `Count` places, and one spare.
template <int Count, class T>
class Stack {
 public:
  // An odd number of cache lines apart, so that the same element of each falls in a different cache set.
  explicit Stack(Index size)
      : stride_((ceil_div(size, line) | 1) * line), data_(allocate<T>((Count + 1) * stride_)) {}

  T* operator[](int place) const { return data_.get() + (place * stride_); }

  /// Points at one element of each matrix, starting with the matrix `first`.
  template <class Element = T>
  std::array<Element*, Count> across(Index offset, int first = 0) const {
    std::array<Element*, Count> pointers;
    for (int place = 0; place < Count; ++place) pointers[place] = (*this)[first + place] + offset;
    return pointers;
  }

 private:
  static constexpr Index line = 64 / sizeof(T);
  Index stride_;
  std::shared_ptr<T> data_;
};

template <class T>
constexpr Index whole_vectors(Index channels) {
  return ceil_div(channels, Simd<T>::lanes) * Simd<T>::lanes;
}

/// The weights at each point, in panels. Backward they are transposed and their taps reversed.
template <int Axes, class T>
auto transform_weights(const T* weight, bool backward, Index depth, Index columns) {
  constexpr int taps = places<Axes>(3);
  PanelPacker<T> packer;
  const Panels<T> packed = packer.pack({weight, backward}, taps, depth, columns);
  const Index panel_size = depth * panel_width<T>;
  const Index panels = ceil_div(columns, panel_width<T>);
  Stack<places<Axes>(points), T> at_points(panels * panel_size);
  for_ranges(panels, grain_for(element_grain, taps * panel_size), [&](Index begin, Index end) {
    for (Index panel = begin; panel < end; ++panel) {
      std::array<const T*, taps> from;
      for (int tap = 0; tap < taps; ++tap) {
        from[backward ? taps - 1 - tap : tap] =
            packed.data + (panel * packed.panel_stride) + (tap * panel_size);
      }
      transform_tile<TapsToPoints, Axes>(from, at_points.across(panel * panel_size), panel_size);
    }
  });
  return at_points;
}

/// Applies an epilogue to the pixels that a tile wrote, neighbours together.
template <class T, std::size_t Count>
void finish_tile(const std::array<T*, Count>& pixels, const T* outside, Index channels, T* result,
                 const Epilogue<T>& epilogue) {
  if (epilogue.activation == Activation::none && epilogue.residual == nullptr) return;
  for (std::size_t first = 0, last = 1; first < Count; first = last++) {
    if (pixels[first] == outside) continue;
    while (last < Count && pixels[last] != outside && pixels[last] == pixels[last - 1] + channels) ++last;
    finish(epilogue, result, pixels[first] - product_of(epilogue, result), (last - first) * channels);
  }
}

/// The forward pass, or with `backward` the input's gradient.
template <int Axes, class T>
void convolve(const ConvGeometry& geometry, bool backward, const T* source, const T* weight, T* result,
              const Epilogue<T>& epilogue) {
  constexpr int point_count = places<Axes>(points);
  constexpr Index block = Axes == 2 ? block_rows / 2 : block_rows;
  const Index depth = backward ? geometry.out_channels : geometry.in_channels;
  const Index columns = backward ? geometry.in_channels : geometry.out_channels;
  const Index padded = whole_vectors<T>(columns);
  const Tiling<Axes> tiling(geometry, backward);
  const auto weights = transform_weights<Axes>(weight, backward, depth, columns);

  for_ranges(tiling.count(), grain_for(product_grain, point_count * depth * columns),
             [&](Index begin, Index end) {
               // Each point's product overwrites the factor of the point before.
               const Stack<point_count, T> work(block * std::max(depth, padded));
               const std::vector<T> zeros(depth);
               std::vector<T> discarded(columns);
               for (Index first = begin; first < end; first += block) {
                 const Index count = std::min(block, end - first);
                 for (Index i = 0; i < count; ++i) {
                   transform_tile<InputToPoints, Axes>(tiling.sources(first + i, source, depth, zeros.data()),
                                                       work.across(i * depth, 1), depth);
                 }
                 for (int point = 0; point < point_count; ++point) {
                   const Panels<T> right{weights[point], padded, panel_width<T>, depth * panel_width<T>};
                   for_row_blocks<T>({work[point + 1]}, count, depth, 0, count,
                                     [&](const LeftRows<T>& left, Index /*row*/) {
                                       multiply_block(left, right, {work[point], padded});
                                     });
                 }
                 for (Index i = 0; i < count; ++i) {
                   const auto pixels =
                       tiling.results(first + i, product_of(epilogue, result), columns, discarded.data());
                   transform_tile<PointsToOutput, Axes>(work.template across<const T>(i * padded), pixels,
                                                        columns, epilogue.bias);
                   finish_tile(pixels, discarded.data(), columns, result, epilogue);
                 }
               }
             });
}

/// What the tiles from `begin` to `end` add to the weight's gradient.
template <int Axes, class T>
void sum_weight_gradient(const ConvBackwardWeight<T>& conv, const Tiling<Axes>& tiling, Index begin,
                         Index end, T* sum) {
  constexpr int point_count = places<Axes>(points);
  const Index in = conv.geometry.in_channels;
  const Index out = conv.geometry.out_channels;
  const Index padded = whole_vectors<T>(out);
  const Stack<point_count, T> inputs(block_rows * in);
  const Stack<point_count, T> gradients(block_rows * padded);
  const Stack<point_count, T> sums(in * padded);
  const std::vector<T> zeros(std::max(in, out));
  for (Index first = begin; first < end; first += block_rows) {
    const Index count = std::min(block_rows, end - first);
    for (Index i = 0; i < count; ++i) {
      transform_tile<InputToPoints, Axes>(tiling.sources(first + i, conv.input, in, zeros.data()),
                                          inputs.across(i * in), in);
      transform_tile<OutputToPoints, Axes>(tiling.results(first + i, conv.output_gradient, out, zeros.data()),
                                           gradients.across(i * padded), out);
    }
    for (int point = 0; point < point_count; ++point) {
      const Destination<T> to{sums[point], padded, first == begin ? nullptr : sums[point], padded};
      for_row_blocks<T>({inputs[point], true}, in, count, 0, in, [&](const LeftRows<T>& left, Index row) {
        multiply_block(left, {gradients[point], padded, padded, panel_width<T>}, to.at(row, 0));
      });
    }
  }
  for (Index row = 0; row < in; ++row) {
    std::array<T*, places<Axes>(3)> taps;
    for (Index tap = 0; tap < std::ssize(taps); ++tap) taps[tap] = sum + (((tap * in) + row) * out);
    transform_tile<PointsToTaps, Axes>(sums.template across<const T>(row * padded), taps, out);
  }
}

template <int Axes, class T>
void weight_gradient(const ConvBackwardWeight<T>& conv) {
  const Tiling<Axes> tiling(conv.geometry, false);
  const Index channels = conv.geometry.in_channels * conv.geometry.out_channels;
  sum_over_parts(tiling.count(),
                 std::max<Index>(grain_for(product_grain, places<Axes>(points) * channels), 8),
                 conv.weight_gradient, places<Axes>(3) * channels,
                 [&](Index begin, Index end, T* sum) { sum_weight_gradient(conv, tiling, begin, end, sum); });
}

/// The axes along which the method pays for this convolution: 2, 1 for a series, or 0 if it does not.
inline int useful_axes(const ConvGeometry& geometry) {
  const auto& [batch, in, out, y, x] = geometry;
  const Index pixels = batch * y.output * x.output;
  if (std::min(in, out) < 16 || pixels < 128 || x.taps != 3 || x.stride != 1 || y.stride != 1) return 0;
  // Tiles that hang far over the edges waste what the method saves.
  if (y.taps == 3) return 8 * Tiling<2>(geometry, false).count() <= pixels ? 2 : 0;
  return y.taps == 1 && 3 * Tiling<1>(geometry, false).count() <= pixels ? 1 : 0;
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu::winograd

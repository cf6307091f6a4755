#pragma once

#include <algorithm>
#include <vector>

#include "posta/cpu/gemm.hpp"
#include "posta/kernels/conv.hpp"

// Direct convolution: a product whose left rows point at the pixels under each tap.

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// Which pixel of a source each pixel of a result reads at each tap, along one axis. Forward the source is
/// the input; backward it is the output's gradient.
class AxisTaps {
 public:
  static constexpr Index nowhere = -1;

  AxisTaps(const ConvAxis& axis, bool backward) : axis_(axis), backward_(backward) {}

  Index taps() const { return axis_.taps; }
  Index sources() const { return backward_ ? axis_.output : axis_.input; }
  Index results() const { return backward_ ? axis_.input : axis_.output; }

  Index source(Index result, Index tap) const {
    const Index reach = (tap * axis_.dilation) - axis_.padding;
    Index source = backward_ ? result - reach : (result * axis_.stride) + reach;
    if (backward_ && axis_.stride > 1) source = source % axis_.stride == 0 ? source / axis_.stride : nowhere;
    return source >= 0 && source < sources() ? source : nowhere;
  }

 private:
  ConvAxis axis_;
  bool backward_;
};

/// Finds the pixels of `source` under each tap, for a block of result pixels at a time.
template <class T>
class TapFinder {
 public:
  TapFinder(const ConvGeometry& geometry, bool backward, const T* source)
      : y_(geometry.y, backward),
        x_(geometry.x, backward),
        channels_(backward ? geometry.out_channels : geometry.in_channels),
        source_(source),
        zeros_(channels_),
        pieces_(y_.taps() * x_.taps() * block_rows) {}

  /// Pixels are counted through the whole batch. The result lasts until the next call.
  LeftRows<T> find(Index first, Index count) {
    for (Index row = 0; row < count;) {
      const Index line = (first + row) / x_.results();
      const Index x = (first + row) % x_.results();
      const Index length = std::min(count - row, x_.results() - x);
      find_along_line(line, x, length, &pieces_[row]);
      row += length;
    }
    return {.pieces = pieces_.data(),
            .rows = count,
            .terms = y_.taps() * x_.taps(),
            .depth = channels_,
            .step = 1};
  }

  /// Writes the same pixels out as `count` contiguous rows of taps times channels.
  void unfold(Index first, Index count, T* output) {
    using V = Simd<T>;
    for (const Index end = first + count; first < end; first += block_rows) {
      const LeftRows<T> block = find(first, std::min(block_rows, end - first));
      for (Index row = 0; row < block.rows; ++row) {
        for (Index tap = 0; tap < block.terms; ++tap, output += block.depth) {
          const T* pixel = block.pieces[(tap * block_rows) + row];
          Index channel = 0;
          for (; channel + V::lanes <= block.depth; channel += V::lanes)
            V::load(pixel + channel).store(output + channel);
          for (; channel < block.depth; ++channel) output[channel] = pixel[channel];
        }
      }
    }
  }

 private:
  void find_along_line(Index line, Index first_x, Index length, const T** pieces) const {
    const Index image = line / y_.results();
    for (Index tap_y = 0; tap_y < y_.taps(); ++tap_y) {
      const Index y = y_.source(line % y_.results(), tap_y);
      const Index line_start = ((image * y_.sources()) + y) * x_.sources();
      for (Index tap_x = 0; tap_x < x_.taps(); ++tap_x, pieces += block_rows) {
        for (Index i = 0; i < length; ++i) {
          const Index x = x_.source(first_x + i, tap_x);
          const bool padding = y == AxisTaps::nowhere || x == AxisTaps::nowhere;
          pieces[i] = padding ? zeros_.data() : source_ + ((line_start + x) * channels_);
        }
      }
    }
  }

  AxisTaps y_;
  AxisTaps x_;
  Index channels_;
  const T* source_;
  std::vector<T> zeros_;
  std::vector<const T*> pieces_;
};

/// The forward pass, or with `backward` the same over the transposed weights.
template <class T>
void convolve_directly(const ConvGeometry& geometry, bool backward, const T* source, const T* weight,
                       T* result, const Epilogue<T>& epilogue) {
  const Index pixels =
      geometry.batch * AxisTaps(geometry.y, backward).results() * AxisTaps(geometry.x, backward).results();
  const Index taps = geometry.y.taps * geometry.x.taps;
  const Index depth = backward ? geometry.out_channels : geometry.in_channels;
  const Index columns = backward ? geometry.in_channels : geometry.out_channels;
  PanelPacker<T> packer;
  const Panels<T> weights = packer.pack({weight, backward}, taps, depth, columns, pixels);
  for_ranges(pixels, grain_for(product_grain, taps * depth * columns), [&](Index begin, Index end) {
    TapFinder<T> finder(geometry, backward, source);
    for (Index first = begin; first < end; first += block_rows) {
      multiply_and_finish(finder.find(first, std::min(block_rows, end - first)), weights, result, first,
                          epilogue);
    }
  });
}

template <class T>
void weight_gradient_directly(const ConvBackwardWeight<T>& conv) {
  const ConvGeometry& geometry = conv.geometry;
  const Index rows = geometry.y.taps * geometry.x.taps * geometry.in_channels;
  const auto make_reader = [&] {
    return [finder = TapFinder<T>(geometry, false, conv.input), unfolded = allocate<T>(depth_chunk * rows)](
               Index first, Index count) mutable {
      finder.unfold(first, count, unfolded.get());
      return unfolded.get();
    };
  };
  multiply_deep(make_reader, conv.output_gradient, conv.weight_gradient, rows, geometry.out_channels,
                geometry.batch * geometry.y.output * geometry.x.output);
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

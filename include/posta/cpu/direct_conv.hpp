#pragma once

#include <algorithm>
#include <memory>

#include "posta/cpu/conv_pass.hpp"
#include "posta/cpu/gemm.hpp"

// Direct convolution: a product whose left rows are the pixels under the taps, copied a block at a time so
// that they never leave the cache.

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// A reader for `multiply_tall` and `multiply_deep`. Result pixels are counted through the whole batch.
template <class T>
class Unfolder {
 public:
  explicit Unfolder(const Source<T>& source)
      : source_(source),
        depth_(source.y.taps * source.x.taps * source.channels),
        rows_(allocate<T>(std::max(block_rows, depth_chunk) * depth_)) {}

  LeftRows<T> operator()(Index first, Index count, Lookahead& ahead) const {
    const auto& [data, batch, channels, y, x] = source_;
    if (is_pointwise(y) && is_pointwise(x))
      return matrix_reader<T>({data, source_.result_pixels(), channels, channels})()(first, count, ahead);
    for (Index row = 0; row < count;) {
      const Index line = (first + row) / x.results;
      const Index first_x = (first + row) % x.results;
      const Index length = std::min(count - row, x.results - first_x);
      for (Index tap = 0; tap < y.taps; ++tap) {
        const Index at = y.source(line % y.results, tap);
        const T* pixels =
            at == nowhere ? nullptr : data + (((line / y.results * y.sources) + at) * x.sources * channels);
        unfold_line(pixels, first_x, length, rows_.get() + (row * depth_) + (tap * x.taps * channels));
      }
      row += length;
    }
    return {rows_.get(), count, depth_, depth_};
  }

 private:
  static bool is_pointwise(const AxisTaps& axis) {
    return axis.taps == 1 && axis.padding == 0 && axis.stride == 1 && axis.spread == 1;
  }

  /// A null `line` stands for a row of padding.
  [[gnu::flatten]] void unfold_line(const T* line, Index first_x, Index length, T* row) const {
    const AxisTaps x = source_.x;
    const Index channels = source_.channels;
    const bool taps_adjoin = line != nullptr && x.dilation == 1 && x.spread == 1;
    for (Index result = first_x; result < first_x + length; ++result, row += depth_) {
      const Index leftmost = (result * x.stride) - x.padding;
      if (taps_adjoin && leftmost >= 0 && leftmost + x.taps <= x.sources) {
        copy_values(line + (leftmost * channels), x.taps * channels, row);
        continue;
      }
      for (Index tap = 0; tap < x.taps; ++tap) {
        if (const Index at = x.source(result, tap); line != nullptr && at != nowhere) {
          copy_values(line + (at * channels), channels, row + (tap * channels));
        } else {
          std::fill_n(row + (tap * channels), channels, T(0));
        }
      }
    }
  }

  Source<T> source_;
  Index depth_;
  std::shared_ptr<T> rows_;
};

template <class T>
void convolve_directly(const ConvPass<T>& pass) {
  multiply_tall([&] { return Unfolder(pass.source); }, pass.weights, pass.result, pass.source.result_pixels(),
                pass.epilogue);
}

template <class T>
void weight_gradient_directly(const ConvBackwardWeight<T>& conv) {
  const ConvGeometry& geometry = conv.geometry;
  const Source input(geometry, false, conv.input);
  multiply_deep([&] { return Unfolder(input); }, geometry.y.taps * geometry.x.taps * geometry.in_channels,
                conv.prologue_pass(), conv.weight_gradient);
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

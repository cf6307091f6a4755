#pragma once

#include <algorithm>

#include "posta/kernels/conv.hpp"

// A convolution of each channel by itself, with a weight [y.taps, x.taps, channels]. These are tasks for
// `ForEachVector`, whose rows are the lines of all the images.
namespace posta::detail {

/// The outputs whose tap lies within the input, and where the first one's does.
struct TapSpan {
  Index begin;
  Index end;
  Index source;

  POSTA_HOST_DEVICE TapSpan(const ConvAxis& axis, Index tap) {
    const Index offset = (tap * axis.dilation) - axis.padding;
    const auto first_reaching = [&](Index position) {
      const Index gap = position > offset ? position - offset : 0;
      return axis.stride == 1 ? gap : (gap + axis.stride - 1) / axis.stride;
    };
    begin = first_reaching(0);
    end = std::min(first_reaching(axis.input), axis.output);
    source = (begin * axis.stride) + offset;
  }
};

template <class T>
struct Depthwise {
  ConvGeometry geometry;
  T* input;
  T* weight;
  T* output;

  POSTA_HOST_DEVICE Index channels() const { return geometry.out_channels; }

  /// Calls `use(input, tap, output, count)` for each tap of one row of the kernel, with the first of `count`
  /// pixels that it joins. Those of the input are a stride apart.
  template <class Use>
  POSTA_HOST_DEVICE void for_taps(Index input_line, Index kernel_row, Index output_line,
                                  const Use& use) const {
    const ConvAxis& x = geometry.x;
    for (Index tap = 0; tap < x.taps; ++tap) {
      const TapSpan span(x, tap);
      if (span.begin >= span.end) continue;
      use(input + (((input_line * x.input) + span.source) * channels()),
          ((kernel_row * x.taps) + tap) * channels(),
          output + (((output_line * x.output) + span.begin) * channels()), span.end - span.begin);
    }
  }

  /// The same for every tap that reaches a line of the output.
  template <class Use>
  POSTA_HOST_DEVICE void for_taps_of_output(Index line, const Use& use) const {
    const ConvAxis& y = geometry.y;
    const Index image = line / y.output;
    for (Index row = 0; row < y.taps; ++row) {
      const Index source = ((line - (image * y.output)) * y.stride) + (row * y.dilation) - y.padding;
      if (source >= 0 && source < y.input) for_taps((image * y.input) + source, row, line, use);
    }
  }

  template <class Lanes>
  POSTA_HOST_DEVICE void clear(T* lines, Index line, Index length, const Lanes& lanes) const {
    for (Index i = line * length; i < (line + 1) * length; ++i)
      lanes.store(lines + (i * channels()), typename Lanes::Value(0));
  }
};

template <class T>
struct DepthwiseForward : Depthwise<T> {
  template <class Lanes>
  POSTA_HOST_DEVICE void operator()(Index line, const Lanes& lanes) const {
    const Index step = this->channels();
    const Index stride = this->geometry.x.stride * step;
    this->clear(this->output, line, this->geometry.x.output, lanes);
    this->for_taps_of_output(line, [&](const T* x, Index tap, T* y, Index count) {
      const auto factor = lanes.load(this->weight + tap);
      for (; count > 0; --count, x += stride, y += step)
        lanes.store(y, lanes.load(y) + (factor * lanes.load(x)));
    });
  }
};

template <class T>
struct DepthwiseBackwardInput : Depthwise<T> {
  template <class Lanes>
  POSTA_HOST_DEVICE void operator()(Index line, const Lanes& lanes) const {
    const ConvAxis& down = this->geometry.y;
    const Index step = this->channels();
    const Index stride = this->geometry.x.stride * step;
    const Index image = line / down.input;
    this->clear(this->input, line, this->geometry.x.input, lanes);
    for (Index row = 0; row < down.taps; ++row) {
      const Index travelled = line - (image * down.input) + down.padding - (row * down.dilation);
      if (travelled < 0 || travelled % down.stride != 0 || travelled / down.stride >= down.output) continue;
      this->for_taps(line, row, (image * down.output) + (travelled / down.stride),
                     [&](T* x, Index tap, const T* y, Index count) {
                       const auto factor = lanes.load(this->weight + tap);
                       for (; count > 0; --count, x += stride, y += step)
                         lanes.store(x, lanes.load(x) + (factor * lanes.load(y)));
                     });
    }
  }
};

/// Writes a weight's gradient for each line of the output, to be summed.
template <class T>
struct DepthwiseBackwardWeight : Depthwise<T> {
  template <class Lanes>
  POSTA_HOST_DEVICE void operator()(Index line, const Lanes& lanes) const {
    const Index step = this->channels();
    const Index stride = this->geometry.x.stride * step;
    const Index taps = this->geometry.y.taps * this->geometry.x.taps;
    this->clear(this->weight, line, taps, lanes);
    this->for_taps_of_output(line, [&](const T* x, Index tap, const T* y, Index count) {
      typename Lanes::Value sum(0);
      for (; count > 0; --count, x += stride, y += step) sum = sum + (lanes.load(x) * lanes.load(y));
      lanes.store(this->weight + (line * taps * step) + tap, sum);
    });
  }
};

}  // namespace posta::detail

#pragma once

#include <algorithm>

#include "posta/cpu/conv_pass.hpp"
#include "posta/cpu/schedule.hpp"
#include "posta/kernels/binary.hpp"
#include "posta/kernels/resample.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// Calls `use(output, inputs)` with the offset of each output pixel of some images, and of those under it.
template <class Use>
void for_each_window(const ConvGeometry& geometry, Index first_image, Index last_image, const Use& use) {
  const AxisTaps y(geometry.y, false);
  const AxisTaps x(geometry.x, false);
  Scratch<Index> inputs;
  for (Index line = first_image * y.results; line < last_image * y.results; ++line) {
    const Index top = line / y.results * y.sources;
    const Index result_y = line % y.results;
    const auto list_window = [&](Index result_x) {
      inputs.clear();
      for (Index tap_y = 0; tap_y < y.taps; ++tap_y) {
        const Index row = y.source(result_y, tap_y);
        for (Index tap_x = 0; tap_x < x.taps && row != nowhere; ++tap_x) {
          const Index column = x.source(result_x, tap_x);
          if (column != nowhere)
            inputs.push_back((((top + row) * x.sources) + column) * geometry.in_channels);
        }
      }
    };
    for (Index result_x = 0; result_x < x.results; ++result_x) {
      // Between the edges, a window is the last one moved along.
      if (result_x > 0 && x.source(result_x - 1, 0) != nowhere && x.source(result_x, x.taps - 1) != nowhere) {
        for (Index& input : inputs) input += x.stride * geometry.in_channels;
      } else {
        list_window(result_x);
      }
      use(((line * x.results) + result_x) * geometry.in_channels, inputs);
    }
  }
}

inline Index image_size(const ConvGeometry& geometry) {
  return geometry.y.input * geometry.x.input * geometry.in_channels;
}

template <class T>
void run(const MaxPool<T>& pool) {
  using V = Simd<T>;
  for_ranges(pool.geometry.batch, grain_for(element_grain, image_size(pool.geometry)),
             [&](Index begin, Index end) {
               for_each_window(pool.geometry, begin, end, [&](Index output, const Scratch<Index>& inputs) {
                 for_vectors<T>(pool.geometry.in_channels, [&](Index at, auto... count) {
                   V largest(math::Maximum::identity);
                   for (const Index input : inputs)
                     largest = math::Maximum{}(largest, V::load(pool.input + input + at, count...));
                   largest.store(pool.output + output + at, count...);
                 });
               });
             });
}

template <class T>
void run(const MaxPoolBackward<T>& pool) {
  using V = Simd<T>;
  const Index size = image_size(pool.geometry);
  for_ranges(pool.geometry.batch, grain_for(element_grain, size), [&](Index begin, Index end) {
    std::fill(pool.input_gradient + (begin * size), pool.input_gradient + (end * size), T(0));
    for_each_window(pool.geometry, begin, end, [&](Index output, const Scratch<Index>& inputs) {
      for_vectors<T>(pool.geometry.in_channels, [&](Index at, auto... count) {
        const V largest = V::load(pool.output + output + at, count...);
        V unclaimed = V::load(pool.output_gradient + output + at, count...);
        for (const Index input : inputs) {
          const auto wins = V::load(pool.input + input + at, count...) == largest;
          T* sum = pool.input_gradient + input + at;
          (V::load(sum, count...) + select(wins, unclaimed, V(0))).store(sum, count...);
          unclaimed = select(wins, V(0), unclaimed);
        }
      });
    });
  });
}

/// For slices narrower than a vector, such as a pixel's colours.
template <class T>
void mix_narrow(const MixSlices<T>& mix, const Index* terms, const T* input, T* output) {
  for (Index at = 0; at < mix.inner; ++at) {
    T sum = 0;
    for (Index term = terms[0]; term < terms[1]; ++term)
      sum += mix.weights[term] * input[(mix.positions[term] * mix.inner) + at];
    output[at] = sum;
  }
}

template <class T>
void run(const MixSlices<T>& mix) {
  using V = Simd<T>;
  for_ranges(mix.outer * mix.results, grain_for(element_grain, mix.inner), [&](Index begin, Index end) {
    for (Index item = begin; item < end; ++item) {
      const T* input = mix.input + (item / mix.results * mix.sources * mix.inner);
      const Index* terms = mix.starts + (item % mix.results);
      if (mix.inner < V::lanes) {
        mix_narrow(mix, terms, input, mix.output + (item * mix.inner));
        continue;
      }
      for_vectors<T>(mix.inner, [&](Index at, auto... count) {
        V sum(0);
        for (Index term = terms[0]; term < terms[1]; ++term) {
          sum = multiply_add(V::broadcast(mix.weights + term),
                             V::load(input + (mix.positions[term] * mix.inner) + at, count...), sum);
        }
        sum.store(mix.output + (item * mix.inner) + at, count...);
      });
    }
  });
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

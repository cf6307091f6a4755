#pragma once

#include <algorithm>

#include "posta/cuda/gemm.hpp"
#include "posta/kernels/conv.hpp"

// A convolution's weight gradient as a matrix product. Without tensor cores, cuDNN's engines that share out a
// long sum are nondeterministic, and those that remain would give a small weight only a few of the GPU's
// cores.
namespace posta::detail::cuda {

inline bool is_long_sum_for_small_weight(const ConvGeometry& geometry) {
  return geometry.batch * geometry.y.output * geometry.x.output >= 2048 && geometry.weight_size() > 0 &&
         geometry.weight_size() <= (1 << 17);
}

/// Writes a row for each output pixel from `first` on: the input under each of its taps.
template <class T>
struct UnfoldChannel {
  ConvGeometry geometry;
  const T* input;
  Index first;
  T* rows;

  __device__ void operator()(Index i) const {
    const ConvAxis& y = geometry.y;
    const ConvAxis& x = geometry.x;
    const Index channels = geometry.in_channels;
    const Index line = (first + (i / channels)) / x.output;
    const Index top = (line % y.output * y.stride) - y.padding;
    const Index left = ((first + (i / channels)) % x.output * x.stride) - x.padding;
    const T* image = input + (line / y.output * y.input * x.input * channels) + (i % channels);
    T* output = rows + (i / channels * y.taps * x.taps * channels) + (i % channels);
    for (Index row = top; row < top + (y.taps * y.dilation); row += y.dilation) {
      for (Index column = left; column < left + (x.taps * x.dilation);
           column += x.dilation, output += channels) {
        const bool inside = row >= 0 && row < y.input && column >= 0 && column < x.input;
        *output = inside ? image[((row * x.input) + column) * channels] : T(0);
      }
    }
  }
};

template <class T>
void weight_gradient_by_unfolding(const ConvBackwardWeight<T>& conv) {
  constexpr Index most_values = Index{1} << 25;
  const ConvGeometry& geometry = conv.geometry;
  const ProloguePass<T> gradient = conv.prologue_pass();
  const Index depth = geometry.weight_size() / gradient.columns;
  const Index chunk = std::min(ceil_div(most_values, depth), gradient.rows);
  const Index chunks = ceil_div(gradient.rows, chunk);
  const auto rows = scratch<T>(chunk * depth);
  const auto partial = scratch<T>(chunks * geometry.weight_size());
  for (Index first = 0; first < gradient.rows; first += chunk) {
    const Index count = std::min(chunk, gradient.rows - first);
    T* sum = chunks == 1 ? conv.weight_gradient : partial.get() + (first / chunk * geometry.weight_size());
    for_each(count * geometry.in_channels, UnfoldChannel<T>{geometry, conv.input, first, rows.get()});
    run(Gemm<T>{{rows.get(), true},
                {gradient.result() + (first * gradient.columns)},
                sum,
                depth,
                gradient.columns,
                count});
  }
  if (chunks > 1)
    run(Reduce<T, math::Add>{partial.get(), conv.weight_gradient, 1, chunks, geometry.weight_size()});
}

}  // namespace posta::detail::cuda

#pragma once

#include "posta/kernels/conv.hpp"

namespace posta::detail {

/// The largest value under each window of a convolution's geometry, channel by channel. Padding never wins.
template <class T>
struct MaxPool {
  ConvGeometry geometry;
  const T* input;
  T* output;
};

/// Each gradient goes to the first of its window's maxima.
template <class T>
struct MaxPoolBackward {
  ConvGeometry geometry;
  const T* input;
  const T* output;
  const T* output_gradient;
  T* input_gradient;
};

/// A sparse matrix applied to the middle axis of [outer, sources, inner]: slice r of the output is the sum of
/// weights[t] times slice positions[t] of the input, for t from starts[r] up to starts[r + 1].
template <class T>
struct MixSlices {
  const Index* starts;
  const Index* positions;
  const T* weights;
  const T* input;
  T* output;
  Index outer;
  Index sources;
  Index results;
  Index inner;
};

}  // namespace posta::detail

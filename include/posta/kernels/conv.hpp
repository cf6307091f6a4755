#pragma once

#include <compare>

#include "posta/core/shape.hpp"
#include "posta/kernels/activation.hpp"

namespace posta::detail {

/// One spatial axis of a convolution: output position o reads, at tap t, input position
/// o * stride + t * dilation - padding, or zero where that lies outside.
struct ConvAxis {
  Index input = 1;
  Index output = 1;
  Index taps = 1;
  Index stride = 1;
  Index padding = 0;
  Index dilation = 1;

  auto operator<=>(const ConvAxis&) const = default;
};

/// Input [batch, y.input, x.input, in_channels], weight [y.taps, x.taps, in_channels, out_channels] and
/// output [batch, y.output, x.output, out_channels]. A series is an image of height 1.
struct ConvGeometry {
  Index batch;
  Index in_channels;
  Index out_channels;
  ConvAxis y;
  ConvAxis x;

  Index input_size() const { return batch * y.input * x.input * in_channels; }
  Index weight_size() const { return y.taps * x.taps * in_channels * out_channels; }
  Index output_size() const { return batch * y.output * x.output * out_channels; }
  auto operator<=>(const ConvGeometry&) const = default;
};

template <class T>
struct ConvForward {
  ConvGeometry geometry;
  const T* input;
  const T* weight;
  T* output;
  Epilogue<T> epilogue{};
};

template <class T>
struct ConvBackwardInput {
  ConvGeometry geometry;
  const T* output_gradient;
  const T* weight;
  T* input_gradient;
  /// Null, or a gradient that the input already has, to be added.
  const T* addend = nullptr;
};

template <class T>
struct ConvBackwardWeight {
  ConvGeometry geometry;
  const T* input;
  const T* output_gradient;
  T* weight_gradient;
  Prologue<T> prologue{};

  ProloguePass<T> prologue_pass() const {
    return {prologue, output_gradient, geometry.batch * geometry.y.output * geometry.x.output,
            geometry.out_channels};
  }
};

}  // namespace posta::detail

#pragma once

#include "posta/ops/convolution.hpp"

namespace posta {

struct Conv1dOptions {
  Index stride = 1;
  /// Zeros at each end.
  Index padding = 0;
  Index dilation = 1;
  /// The channels divide into so many runs, each convolved by itself. The weight has one run's inputs.
  Index groups = 1;
};

namespace detail {

inline ConvAxis conv_axis(const char* operation, Index input, Index taps, const Conv1dOptions& options) {
  const auto [stride, padding, dilation, groups] = options;
  if (taps < 1 || stride < 1 || padding < 0 || dilation < 1) {
    fail<ShapeError>(operation, ": kernel size ", taps, ", stride ", stride, " and dilation ", dilation,
                     " must be positive, and padding ", padding, " not negative");
  }
  const Index span = (dilation * (taps - 1)) + 1;
  if (input + (2 * padding) < span) {
    fail<ShapeError>(operation, ": an input of extent ", input, " with padding ", padding,
                     " is shorter than the kernel's span of ", span);
  }
  return {input, ((input + (2 * padding) - span) / stride) + 1, taps, stride, padding, dilation};
}

}  // namespace detail

/// Cross-correlates x [batch, length, in] with weight [kernel_size, in, out] and adds an optional bias [out].
template <class T>
Tensor<T> conv1d(const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias = {},
                 const Conv1dOptions& options = {}, const Fusion<T>& fusion = {}) {
  if (detail::is_tracing())
    return detail::traced(
        "conv", {x, weight, bias, options.stride, options.padding, options.dilation, options.groups}, fusion,
        [&] { return conv1d(x, weight, bias, options); });
  detail::require_weight_fits("conv1d", x.shape(), weight.shape(), 3, options.groups, "length");
  const detail::ConvGeometry geometry{.batch = x.shape(0),
                                      .in_channels = weight.shape(1),
                                      .out_channels = weight.shape(2),
                                      .y = {},
                                      .x = detail::conv_axis("conv1d", x.shape(1), weight.shape(0), options)};
  const Shape shape{geometry.batch, geometry.x.output, geometry.out_channels};
  return detail::convolution("conv1d", geometry, shape, x, weight, bias, fusion, options.groups);
}

}  // namespace posta

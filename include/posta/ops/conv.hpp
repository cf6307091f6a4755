#pragma once

#include "posta/kernels/conv.hpp"
#include "posta/ops/fusion.hpp"

namespace posta {

struct Conv1dOptions {
  Index stride = 1;
  /// Zeros at each end.
  Index padding = 0;
  Index dilation = 1;
};

namespace detail {

inline ConvAxis conv_axis(const char* operation, Index input, Index taps, const Conv1dOptions& options) {
  const auto [stride, padding, dilation] = options;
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

template <class T>
struct ConvKernels {
  ConvGeometry geometry;

  void forward(const Tensor<T>& x, const T* weight, T* output, const Epilogue<T>& epilogue) const {
    launch(x.device(), ConvForward<T>{geometry, x.data(), weight, output, epilogue});
  }
  void backward_input(const Tensor<T>& weight, const T* gradient, const T* addend, T* of_input) const {
    launch(weight.device(), ConvBackwardInput<T>{geometry, gradient, weight.data(), of_input, addend});
  }
  void backward_weight(const Tensor<T>& x, const ProloguePass<T>& pass, T* of_weight) const {
    launch(x.device(), ConvBackwardWeight<T>{geometry, x.data(), pass.gradient, of_weight, pass.prologue});
  }
};

template <class T>
Tensor<T> convolution(const char* operation, const ConvGeometry& geometry, const Shape& shape,
                      const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias,
                      const Fusion<T>& fusion) {
  return fused_product(operation, ConvKernels<T>{geometry}, shape, x, weight, bias, fusion);
}

}  // namespace detail

/// Cross-correlates x [batch, length, in] with weight [kernel_size, in, out] and adds an optional bias [out].
template <class T>
Tensor<T> conv1d(const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias = {},
                 const Conv1dOptions& options = {}, const Fusion<T>& fusion = {}) {
  if (x.rank() != 3 || weight.rank() != 3 || x.shape(2) != weight.shape(1)) {
    detail::fail<ShapeError>("conv1d: input ", x.shape(), " does not fit weight ", weight.shape(),
                             "; they must be [batch, length, in] and [kernel_size, in, out]");
  }
  const detail::ConvGeometry geometry{.batch = x.shape(0),
                                      .in_channels = weight.shape(1),
                                      .out_channels = weight.shape(2),
                                      .y = {},
                                      .x = detail::conv_axis("conv1d", x.shape(1), weight.shape(0), options)};
  const Shape shape{geometry.batch, geometry.x.output, geometry.out_channels};
  return detail::convolution("conv1d", geometry, shape, x, weight, bias, fusion);
}

}  // namespace posta

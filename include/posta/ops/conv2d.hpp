#pragma once

#include <cstdint>

#include "posta/ops/arithmetic.hpp"
#include "posta/ops/conv.hpp"
#include "posta/ops/matmul.hpp"

namespace posta {

/// A height and a width, or one number for both.
struct Sides {
  // Not `Index`: for AVX-512, g++ 12.2 may copy the 64-bit constants {2, 2, 0, 0} as {2, 2, 2, 2}, and so
  // turn a stride into padding.
  int height;
  int width;

  constexpr Sides(Index both) : Sides(both, both) {}
  constexpr Sides(Index rows, Index columns) : height(narrowed(rows)), width(narrowed(columns)) {}
  bool operator==(const Sides&) const = default;

 private:
  static constexpr int narrowed(Index side) {
    if (side < -1'000'000'000 || side > 1'000'000'000)
      detail::fail<ShapeError>("a side of ", side, " is out of range");
    return static_cast<int>(side);
  }
};

struct Conv2dOptions {
  Sides stride = 1;
  /// Zeros at each edge.
  Sides padding = 0;
  Sides dilation = 1;
  /// The channels divide into so many runs, each convolved by itself. The weight has one run's inputs.
  Index groups = 1;
};

struct ConvTranspose2dOptions {
  Sides stride = 1;
  Sides padding = 0;
  /// Rows and columns added at the far edges, fewer than the stride.
  Sides output_padding = 0;
  Sides dilation = 1;
};

namespace detail {

inline void require_images(const char* operation, const Shape& shape) {
  if (shape.rank() != 4)
    fail<ShapeError>(operation, ": input ", shape, " is not [batch, height, width, channels]");
}

inline ConvGeometry image_geometry(const char* operation, const Shape& input, Sides taps, Index out_channels,
                                   const Conv2dOptions& options) {
  const auto& [stride, padding, dilation, groups] = options;
  return {.batch = input[0],
          .in_channels = input[3] / groups,
          .out_channels = out_channels,
          .y = conv_axis(operation, input[1], taps.height, {stride.height, padding.height, dilation.height}),
          .x = conv_axis(operation, input[2], taps.width, {stride.width, padding.width, dilation.width})};
}

inline Shape output_shape(const ConvGeometry& geometry) {
  return {geometry.batch, geometry.y.output, geometry.x.output, geometry.out_channels};
}

inline Index transposed_extent(const char* operation, const Shape& input, int axis, Index taps,
                               const Conv1dOptions& options, Index output_padding) {
  const Index grown = ((input[axis] - 1) * options.stride) - (2 * options.padding) +
                      (options.dilation * (taps - 1)) + 1 + output_padding;
  if (output_padding < 0 || output_padding >= options.stride || input[axis] < 1 || grown < 1)
    fail<ShapeError>(
        operation, ": output_padding must be below the stride, and padding must leave something of ", input);
  return grown;
}

/// The gradient of a convolution's input, as an op. `weight` is that convolution's.
template <class T>
Tensor<T> transposed_convolution(const Tensor<T>& x, const Tensor<T>& weight, const ConvGeometry& geometry) {
  const Shape shape{geometry.batch, geometry.y.input, geometry.x.input, geometry.in_channels};
  const FusableProduct<ConvKernels<T>> form{{geometry}, {shape, weight.shape(), x.shape()}};
  return contract("conv_transpose2d", form, input_operand, Triple<T>{{{}, weight, x}});
}

/// Where the kernel is as large as the stride, each input pixel makes its own block of the output, so one
/// matrix product does it all.
template <class T>
Tensor<T> transposed_convolution_by_blocks(const Tensor<T>& x, const Tensor<T>& weight,
                                           const Tensor<T>& bias) {
  const Index height = weight.shape(0);
  const Index width = weight.shape(1);
  const Index out = weight.shape(3);
  const auto by_input = reshape(permute_axes(weight, {2, 0, 1, 3}), {x.shape(3), height * width * out});
  const auto repeated = bias.defined() ? reshape(broadcast_to(bias, {height * width, out}), {-1}) : bias;
  const auto blocks =
      reshape(linear(x, by_input, repeated), {x.shape(0) * x.shape(1), x.shape(2), height, width * out});
  return reshape(permute_axes(blocks, {0, 2, 1, 3}),
                 {x.shape(0), x.shape(1) * height, x.shape(2) * width, out});
}

}  // namespace detail

/// Cross-correlates x [batch, height, width, in] with weight [kernel height, kernel width, in, out] and adds
/// an optional bias [out].
template <class T>
Tensor<T> conv2d(const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias = {},
                 const Conv2dOptions& options = {}, const Fusion<T>& fusion = {}) {
  if (detail::is_tracing())
    return detail::traced(
        "conv", {x, weight, bias, options.stride, options.padding, options.dilation, options.groups}, fusion,
        [&] { return conv2d(x, weight, bias, options); });
  detail::require_weight_fits("conv2d", x.shape(), weight.shape(), 4, options.groups, "height, width");
  const auto geometry = detail::image_geometry("conv2d", x.shape(), {weight.shape(0), weight.shape(1)},
                                               weight.shape(3), options);
  return detail::convolution("conv2d", geometry, detail::output_shape(geometry), x, weight, bias, fusion,
                             options.groups);
}

/// The transpose of `conv2d` with these options; shapes are as there. Each side becomes
/// (side - 1) * stride - 2 * padding + dilation * (kernel - 1) + 1 + output_padding.
template <class T>
Tensor<T> conv_transpose2d(const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias = {},
                           const ConvTranspose2dOptions& options = {}) {
  if (detail::is_tracing())
    return detail::traced<T>(
        "conv_transpose",
        {x, weight, bias, options.stride, options.padding, options.dilation, options.output_padding},
        [&] { return conv_transpose2d(x, weight, bias, options); });
  const char* name = "conv_transpose2d";
  detail::require_weight_fits(name, x.shape(), weight.shape(), 4, 1, "height, width");
  if (bias.defined())
    detail::require_same_shape(name, "bias", bias.shape(), "an output row", {weight.shape(3)});
  const Sides taps{weight.shape(0), weight.shape(1)};
  const auto side = [&](int axis, int Sides::* of) {
    return detail::transposed_extent(name, x.shape(), axis, taps.*of,
                                     {options.stride.*of, options.padding.*of, options.dilation.*of},
                                     options.output_padding.*of);
  };
  const Shape shape{x.shape(0), side(1, &Sides::height), side(2, &Sides::width), weight.shape(3)};
  const auto geometry = detail::image_geometry(name, shape, taps, x.shape(3),
                                               {options.stride, options.padding, options.dilation});
  detail::common_device(name, x, weight, bias);
  const bool blocks_tile_output =
      taps == options.stride && options.padding == 0 && options.dilation == 1 && options.output_padding == 0;
  if (blocks_tile_output) return detail::transposed_convolution_by_blocks(x, weight, bias);
  const Tensor<T> result =
      detail::transposed_convolution(x, detail::permute_axes(weight, {0, 1, 3, 2}), geometry);
  return bias.defined() ? result + bias : result;
}

}  // namespace posta

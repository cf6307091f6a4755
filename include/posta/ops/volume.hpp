#pragma once

#include <optional>

#include "posta/ops/resample.hpp"

// Operations on volumes [batch, depth, height, width, channels]. Each treats the slices as images, and the
// depth apart, and so runs on the images' kernels.
namespace posta {

/// A depth, a height and a width, or one number for all.
struct Sides3d {
  // Not `Index`, as in `Sides`.
  int depth;
  int height;
  int width;

  constexpr Sides3d(Index all) : Sides3d(all, all, all) {}
  constexpr Sides3d(Index slices, Index rows, Index columns)
      : depth(Sides(slices).height), height(Sides(rows).height), width(Sides(columns).width) {}
};

struct Conv3dOptions {
  Sides3d stride = 1;
  Sides3d padding = 0;
  Sides3d dilation = 1;
  Index groups = 1;
};

struct ConvTranspose3dOptions {
  Sides3d stride = 1;
  Sides3d padding = 0;
  Sides3d output_padding = 0;
  Sides3d dilation = 1;
};

struct Pool3dOptions {
  /// By default the kernel's size.
  std::optional<Sides3d> stride{};
  /// At most half the kernel.
  Sides3d padding = 0;
};

namespace detail {

inline void require_volumes(const char* operation, const Shape& shape) {
  if (shape.rank() != 5)
    fail<ShapeError>(operation, ": input ", shape, " is not [batch, depth, height, width, channels]");
}

inline Sides in_slice(const Sides3d& sides) { return {sides.height, sides.width}; }

/// For each output position and tap, the input position that it reads.
inline Mixing unfolding(const ConvAxis& axis) {
  Mixing mixing{.sources = axis.input, .results = axis.output * axis.taps};
  for (Index result = 0; result < mixing.results; ++result) {
    const Index source =
        (result / axis.taps * axis.stride) + (result % axis.taps * axis.dilation) - axis.padding;
    if (source >= 0 && source < axis.input) mixing.terms.push_back({result, source, 1});
  }
  return mixing;
}

/// The slices under a kernel become channels of one image: [batch, z.output, pixels × groups, z.taps, width].
template <class T>
Tensor<T> stacked_slices(const Tensor<T>& x, const ConvAxis& z, Index width) {
  const Tensor<T> padded = z.padding == 0 ? x : pad(x.detach(), 1, z.padding, z.padding);
  const Index slice_size = axes_of(x.shape(), 2).size();
  const Strides strides{padded.shape(1) * slice_size, z.stride * slice_size, width, z.dilation * slice_size,
                        1};
  const Tensor<T> stacked =
      read_strided(padded, {x.shape(0), z.output, slice_size / width, z.taps, width}, strides);
  return record("conv3d", stacked, {x}, [z, shape = x.shape()](const Tensor<T>& gradient, auto& to) {
    const Tensor<T> slices =
        reshape(permute_axes(gradient, {0, 1, 3, 2, 4}), with_extent(shape, 1, z.output * z.taps));
    to.give(0, mix("conv3d", slices, 1, unfolding(z).transposed()));
  });
}

template <class T>
Tensor<T> as_images(const Tensor<T>& volumes) {
  return reshape(volumes, Shape{volumes.shape(0) * volumes.shape(1)} + axes_of(volumes.shape(), 2));
}

/// `pool(images, kernel_size, options)` within the slices, and then across them.
template <class T>
Tensor<T> pool_volumes(const char* operation, const Tensor<T>& x, Sides3d kernel_size,
                       const Pool3dOptions& options,
                       Tensor<T> (*pool)(const Tensor<T>&, Sides, const PoolOptions&)) {
  require_volumes(operation, x.shape());
  const Sides3d stride = options.stride.value_or(kernel_size);
  const PoolOptions within{in_slice(stride), in_slice(options.padding)};
  const PoolOptions across{Sides(stride.depth, 1), Sides(options.padding.depth, 0)};
  const ConvGeometry plane = pool_geometry(operation, axes_of(x.shape(), 1), in_slice(kernel_size), within);
  const Shape columns{x.shape(0), x.shape(1), plane.y.output * plane.x.output, x.shape(4)};
  const Index depth = pool_geometry(operation, columns, {kernel_size.depth, 1}, across).y.output;
  const Tensor<T> slices = pool(as_images(x), in_slice(kernel_size), within);
  return reshape(pool(reshape(slices, columns), {kernel_size.depth, 1}, across),
                 {x.shape(0), depth, plane.y.output, plane.x.output, x.shape(4)});
}

}  // namespace detail

/// Cross-correlates volumes with weight [kernel depth, height, width, in, out] and adds an optional bias
/// [out].
template <class T>
Tensor<T> conv3d(const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias = {},
                 const Conv3dOptions& options = {}, const Fusion<T>& fusion = {}) {
  if (detail::is_tracing())
    return detail::traced(
        "conv", {x, weight, bias, options.stride, options.padding, options.dilation, options.groups}, fusion,
        [&] { return conv3d(x, weight, bias, options); });
  using detail::in_slice;
  const char* name = "conv3d";
  const auto& [stride, padding, dilation, groups] = options;
  detail::require_weight_fits(name, x.shape(), weight.shape(), 5, groups, "depth, height, width");
  const detail::ConvAxis z =
      detail::conv_axis(name, x.shape(1), weight.shape(0), {stride.depth, padding.depth, dilation.depth});
  const Shape images{x.shape(0) * z.output, x.shape(2), x.shape(3), z.taps * x.shape(4)};
  const auto geometry =
      detail::image_geometry(name, images, {weight.shape(1), weight.shape(2)}, weight.shape(4),
                             {in_slice(stride), in_slice(padding), in_slice(dilation), groups});
  const Shape shape{x.shape(0), z.output, geometry.y.output, geometry.x.output, geometry.out_channels};
  const Tensor<T> flat_weight =
      reshape(detail::permute_axes(weight, {1, 2, 0, 3, 4}),
              {weight.shape(1), weight.shape(2), geometry.in_channels, weight.shape(4)});
  return detail::convolution(name, geometry, shape,
                             reshape(detail::stacked_slices(x, z, weight.shape(3)), images), flat_weight,
                             bias, fusion, groups);
}

/// The transpose of `conv3d` with these options; shapes are as there.
template <class T>
Tensor<T> conv_transpose3d(const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias = {},
                           const ConvTranspose3dOptions& options = {}) {
  if (detail::is_tracing())
    return detail::traced<T>(
        "conv_transpose",
        {x, weight, bias, options.stride, options.padding, options.dilation, options.output_padding},
        [&] { return conv_transpose3d(x, weight, bias, options); });
  using detail::in_slice;
  const char* name = "conv_transpose3d";
  const auto& [stride, padding, output_padding, dilation] = options;
  detail::require_weight_fits(name, x.shape(), weight.shape(), 5, 1, "depth, height, width");
  const Index taps = weight.shape(0);
  const Index out = weight.shape(4);
  if (bias.defined()) detail::require_same_shape(name, "bias", bias.shape(), "an output row", {out});
  const Conv1dOptions across{stride.depth, padding.depth, dilation.depth};
  const detail::ConvAxis z = detail::conv_axis(
      name, detail::transposed_extent(name, x.shape(), 1, taps, across, output_padding.depth), taps, across);
  const Tensor<T> flat_weight = reshape(detail::permute_axes(weight, {1, 2, 3, 0, 4}),
                                        detail::axes_of(weight.shape(), 1, 4) + Shape{taps * out});
  const Tensor<T> images =
      conv_transpose2d(detail::as_images(x), flat_weight, {},
                       {in_slice(stride), in_slice(padding), in_slice(output_padding), in_slice(dilation)});
  const Shape plane = detail::axes_of(images.shape(), 1, 3);
  const Tensor<T> slices =
      detail::permute_axes(reshape(images, {images.shape(0), plane.size(), taps, out}), {0, 2, 1, 3});
  const Tensor<T> y =
      detail::mix(name, reshape(slices, Shape{x.shape(0), x.shape(1) * taps} + plane + Shape{out}), 1,
                  detail::unfolding(z).transposed());
  return bias.defined() ? y + bias : y;
}

template <class T>
Tensor<T> max_pool3d(const Tensor<T>& x, Sides3d kernel_size, const Pool3dOptions& options = {}) {
  if (detail::is_tracing())
    return detail::traced<T>("max_pool",
                             {x, kernel_size, options.stride.value_or(kernel_size), options.padding},
                             [&] { return max_pool3d(x, kernel_size, options); });
  return detail::pool_volumes("max_pool3d", x, kernel_size, options, max_pool2d<T>);
}

/// Padding counts as zeros.
template <class T>
Tensor<T> avg_pool3d(const Tensor<T>& x, Sides3d kernel_size, const Pool3dOptions& options = {}) {
  if (detail::is_tracing())
    return detail::traced<T>("avg_pool",
                             {x, kernel_size, options.stride.value_or(kernel_size), options.padding},
                             [&] { return avg_pool3d(x, kernel_size, options); });
  return detail::pool_volumes("avg_pool3d", x, kernel_size, options, avg_pool2d<T>);
}

}  // namespace posta

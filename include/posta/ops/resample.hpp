#pragma once

#include <optional>

#include "posta/ops/conv2d.hpp"
#include "posta/ops/indexing.hpp"
#include "posta/ops/mixing.hpp"
#include "posta/ops/reduce.hpp"

// Operations that change the size of images [batch, height, width, channels].
namespace posta {

struct PoolOptions {
  /// By default the kernel's size.
  std::optional<Sides> stride{};
  /// At most half the kernel.
  Sides padding = 0;
};

enum class Interpolation : std::uint8_t { nearest, bilinear, bicubic };

namespace detail {

inline ConvGeometry pool_geometry(const char* operation, const Shape& input, Sides kernel_size,
                                  const PoolOptions& options) {
  require_images(operation, input);
  if (2 * options.padding.height > kernel_size.height || 2 * options.padding.width > kernel_size.width) {
    fail<ShapeError>(operation, ": the padding is more than half the kernel");
  }
  return image_geometry(operation, input, kernel_size, input[3],
                        {.stride = options.stride.value_or(kernel_size), .padding = options.padding});
}

/// Max pooling along one axis, by plain ops. A window that hangs over an edge repeats that edge.
template <class T>
Tensor<T> unfused_max_pool(const Tensor<T>& x, int axis, const ConvAxis& along) {
  const auto windows = Tensor<Index>::empty({along.output, along.taps});
  for (Index i = 0; i < windows.size(); ++i) {
    const Index source = (i / along.taps * along.stride) + (i % along.taps) - along.padding;
    windows.data()[i] = std::clamp<Index>(source, 0, along.input - 1);
  }
  return amax(index_select(x, axis, constant_on(x.device(), windows)), axis + 1);
}

inline Mixing averaging(const ConvAxis& axis) {
  Mixing mixing{.sources = axis.input, .results = axis.output};
  for (Index result = 0; result < axis.output; ++result) {
    const Index first = (result * axis.stride) - axis.padding;
    for (Index source = std::max<Index>(first, 0); source < std::min(first + axis.taps, axis.input);
         ++source) {
      mixing.terms.push_back({result, source, 1 / static_cast<double>(axis.taps)});
    }
  }
  return mixing;
}

inline Mixing interpolating(Index extent, Index scale, Interpolation kind) {
  Mixing mixing{.sources = extent, .results = extent * scale};
  for (Index result = 0; result < mixing.results; ++result) {
    const double centre = ((static_cast<double>(result) + 0.5) / static_cast<double>(scale)) - 0.5;
    for (Index source = (result / scale) - 2; source <= (result / scale) + 2; ++source) {
      const double distance = std::abs(centre - static_cast<double>(source));
      double weight = distance < 0.5 ? 1 : 0;
      if (kind == Interpolation::bilinear) weight = std::max(1 - distance, 0.0);
      if (kind == Interpolation::bicubic) weight = cubic_weight(distance, -0.75);
      if (weight != 0) mixing.terms.push_back({result, std::clamp<Index>(source, 0, extent - 1), weight});
    }
  }
  return mixing;
}

inline void require_scale(const char* operation, Index scale) {
  if (scale < 1 || scale > 1024)
    fail<ShapeError>(operation, ": the scale must be from 1 to 1024, not ", scale);
}

}  // namespace detail

/// The gradient goes to the first of equal maxima.
template <class T>
Tensor<T> max_pool2d(const Tensor<T>& x, Sides kernel_size, const PoolOptions& options = {}) {
  if (detail::is_tracing())
    return detail::traced<T>("max_pool",
                             {x, kernel_size, options.stride.value_or(kernel_size), options.padding},
                             [&] { return max_pool2d(x, kernel_size, options); });
  const auto geometry = detail::pool_geometry("max_pool2d", x.shape(), kernel_size, options);
  if (detail::is_recorded_twice(x))
    return detail::unfused_max_pool(detail::unfused_max_pool(x, 1, geometry.y), 2, geometry.x);
  const auto y = Tensor<T>::empty(detail::output_shape(geometry), x.device());
  detail::launch(x.device(), detail::MaxPool<T>{geometry, x.data(), y.data()});
  return detail::record(
      "max_pool2d", y, {x}, [geometry, input = x.detach(), y](const Tensor<T>& gradient, auto& to) {
        to.refuse_to_record();
        auto of_x = Tensor<T>::empty(input.shape(), input.device());
        detail::launch(y.device(), detail::MaxPoolBackward<T>{geometry, input.data(), y.data(),
                                                              gradient.data(), of_x.data()});
        to.give(0, std::move(of_x));
      });
}

/// Padding counts as zeros.
template <class T>
Tensor<T> avg_pool2d(const Tensor<T>& x, Sides kernel_size, const PoolOptions& options = {}) {
  if (detail::is_tracing())
    return detail::traced<T>("avg_pool",
                             {x, kernel_size, options.stride.value_or(kernel_size), options.padding},
                             [&] { return avg_pool2d(x, kernel_size, options); });
  const auto geometry = detail::pool_geometry("avg_pool2d", x.shape(), kernel_size, options);
  return detail::mix("avg_pool2d", detail::mix("avg_pool2d", x, 1, detail::averaging(geometry.y)), 2,
                     detail::averaging(geometry.x));
}

/// PyTorch's `interpolate` by a whole factor, without `align_corners`. It also takes volumes.
template <class T>
Tensor<T> upsample(const Tensor<T>& x, Index scale, Interpolation kind = Interpolation::nearest) {
  if (detail::is_tracing())
    return detail::traced<T>("upsample", {x, scale, static_cast<int>(kind)},
                             [&] { return upsample(x, scale, kind); });
  if (x.rank() != 5) detail::require_images("upsample", x.shape());
  detail::require_scale("upsample", scale);
  Tensor<T> y = x;
  for (int axis = x.rank() - 2; axis > 0; --axis)
    y = detail::mix("upsample", y, axis, detail::interpolating(x.shape(axis), scale, kind));
  return y;
}

/// Turns each `scale`² consecutive channels into a square of pixels in one channel, as PyTorch does.
template <class T>
Tensor<T> pixel_shuffle(const Tensor<T>& x, Index scale) {
  detail::require_images("pixel_shuffle", x.shape());
  detail::require_scale("pixel_shuffle", scale);
  if (x.shape(3) % (scale * scale) != 0) {
    detail::fail<ShapeError>("pixel_shuffle: the channels of ", x.shape(), " are not a multiple of ",
                             scale * scale);
  }
  const Index channels = x.shape(3) / (scale * scale);
  const auto squares = reshape(x, {x.shape(0) * x.shape(1), x.shape(2), channels, scale, scale});
  return reshape(detail::permute_axes(squares, {0, 3, 1, 4, 2}),
                 {x.shape(0), x.shape(1) * scale, x.shape(2) * scale, channels});
}

}  // namespace posta

#pragma once

#include <bit>
#include <concepts>
#include <cstdint>

#include "posta/cuda/conv_plan.hpp"
#include "posta/cuda/unfold.hpp"

namespace posta::detail::cuda {

/// posta stores a weight with its output channels last, and cuDNN with them first.
template <class T>
void transpose(const T* input, Index rows, Index columns, T* output) {
  run(Copy<T>{input, output, make_layout<2>({columns, rows}, {Strides{1, columns}, Strides{rows, 1}})});
}

inline Index filter_size(const ConvGeometry& geometry) {
  return geometry.y.taps * geometry.x.taps * geometry.in_channels;
}

template <class T>
std::shared_ptr<T> filters_of(const ConvGeometry& geometry, const T* weight) {
  auto filters = scratch<T>(geometry.weight_size());
  transpose(weight, filter_size(geometry), geometry.out_channels, filters.get());
  return filters;
}

/// `result` is the one of the operands that is written, and has `size` elements.
template <class T>
void convolve(ConvDirection direction, const ConvGeometry& geometry, const ConvOperands& operands, T* result,
              Index size) {
  // cuDNN refuses empty tensors.
  if (geometry.input_size() == 0 || geometry.output_size() == 0) return for_each(size, Fill<T>{result, 0});
  // A slice of a tensor may be less aligned than the 16 bytes that the fastest engines need.
  std::uintptr_t addresses = 16;
  for (const void* data : {operands.input, operands.weight, operands.output})
    addresses |= reinterpret_cast<std::uintptr_t>(data);
  constexpr bool single = std::same_as<T, float>;
  const std::int64_t alignment = std::int64_t{1} << std::countr_zero(addresses);
  execute(
      {direction, geometry, single ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE, alignment, single && tf32_allowed},
      operands);
}

template <class T>
void run(const ConvForward<T>& conv) {
  const ConvGeometry& geometry = conv.geometry;
  const auto filters = filters_of(geometry, conv.weight);
  convolve(ConvDirection::forward, geometry, {conv.input, filters.get(), conv.output}, conv.output,
           geometry.output_size());
  finish(conv.epilogue, conv.output, geometry.output_size(), geometry.out_channels);
}

template <class T>
void run(const ConvBackwardInput<T>& conv) {
  const ConvGeometry& geometry = conv.geometry;
  const auto filters = filters_of(geometry, conv.weight);
  convolve(ConvDirection::backward_input, geometry,
           {conv.input_gradient, filters.get(), conv.output_gradient}, conv.input_gradient,
           geometry.input_size());
  finish<T>({.residual = conv.addend}, conv.input_gradient, geometry.input_size(), geometry.in_channels);
}

template <class T>
void run(const ConvBackwardWeight<T>& conv) {
  const ConvGeometry& geometry = conv.geometry;
  run(conv.prologue_pass());
  const bool tf32 = std::same_as<T, float> && tf32_allowed;
  if (!tf32 && is_long_sum_for_small_weight(geometry)) return weight_gradient_by_unfolding(conv);
  const auto of_filters = scratch<T>(geometry.weight_size());
  convolve(ConvDirection::backward_weight, geometry,
           {conv.input, of_filters.get(), conv.prologue_pass().result()}, of_filters.get(),
           geometry.weight_size());
  transpose(of_filters.get(), geometry.out_channels, filter_size(geometry), conv.weight_gradient);
}

}  // namespace posta::detail::cuda

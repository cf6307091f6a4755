#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <tuple>

#include "posta/cuda/conv_plan.hpp"
#include "posta/cuda/tiled_layer.hpp"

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
  if (suits_tiles<T>(geometry)) return forward_in_tiles(conv);
  const auto filters = filters_of(geometry, conv.weight);
  convolve(ConvDirection::forward, geometry, {conv.input, filters.get(), conv.output}, conv.output,
           geometry.output_size());
  finish(conv.epilogue, conv.output, geometry.output_size(), geometry.out_channels);
}

template <class T>
void run(const ConvBackwardInput<T>& conv) {
  const ConvGeometry& geometry = conv.geometry;
  if (suits_tiles<T>(geometry) && !has_stride(geometry)) return backward_in_tiles<T>(nullptr, &conv);
  const auto filters = filters_of(geometry, conv.weight);
  convolve(ConvDirection::backward_input, geometry,
           {conv.input_gradient, filters.get(), conv.output_gradient}, conv.input_gradient,
           geometry.input_size());
  finish<T>({.residual = conv.addend}, conv.input_gradient, geometry.input_size(), geometry.in_channels);
}

/// Without tensor cores, cuDNN's engines that share out this long sum are nondeterministic, and those that
/// remain would give a small weight only a few of the GPU's cores.
template <class T>
void run(const ConvBackwardWeight<T>& conv) {
  const ConvGeometry& geometry = conv.geometry;
  if (suits_tiles<T>(geometry, geometry.weight_size() <= (1 << 18)))
    return backward_in_tiles<T>(&conv, nullptr);
  run(conv.prologue_pass());
  const auto of_filters = scratch<T>(geometry.weight_size());
  convolve(ConvDirection::backward_weight, geometry,
           {conv.input, of_filters.get(), conv.prologue_pass().result()}, of_filters.get(),
           geometry.weight_size());
  transpose(of_filters.get(), geometry.out_channels, filter_size(geometry), conv.weight_gradient);
}

template <class T>
void run(const std::tuple<ConvBackwardWeight<T>, ConvBackwardInput<T>>& passes) {
  const auto& [of_weight, of_input] = passes;
  if (suits_tiles<T>(of_weight.geometry) && !has_stride(of_weight.geometry))
    return backward_in_tiles(&of_weight, &of_input);
  run(of_weight.prologue_pass());
  run(ConvBackwardWeight<T>{of_weight.geometry, of_weight.input, of_input.output_gradient,
                            of_weight.weight_gradient});
  run(of_input);
}

}  // namespace posta::detail::cuda

#pragma once

#include <array>
#include <cstdint>

#include "posta/cuda/descriptor.hpp"
#include "posta/kernels/conv.hpp"

// One pass of a convolution, in the terms of cuDNN's graph API.

namespace posta::detail::cuda {

enum class ConvDirection : std::uint8_t { forward, backward_input, backward_weight };

/// All that a plan depends on.
struct ConvProblem {
  ConvDirection direction;
  ConvGeometry geometry;
  cudnnDataType_t type;
  /// The alignment, in bytes, that all three pointers have.
  std::int64_t alignment;
  bool tf32;

  auto operator<=>(const ConvProblem&) const = default;
};

/// cuDNN's id for each of the three tensors or its gradient.
inline constexpr std::int64_t input_id = 1;
inline constexpr std::int64_t weight_id = 2;
inline constexpr std::int64_t output_id = 3;

/// Channels are stored last, but cuDNN lists them second. A weight counts as an image for each output
/// channel.
inline Descriptor describe_images(const ConvProblem& problem, std::int64_t id, Index count, Index height,
                                  Index width, Index channels) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, {problem.type})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {problem.alignment})
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, {count, channels, height, width})
      .set(CUDNN_ATTR_TENSOR_STRIDES, {height * width * channels, Index{1}, width * channels, channels})
      .finalize();
}

inline Descriptor describe_convolution(const ConvProblem& problem) {
  const ConvAxis& y = problem.geometry.y;
  const ConvAxis& x = problem.geometry.x;
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, {problem.type})
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, {CUDNN_CROSS_CORRELATION})
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {Index{2}})
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {y.stride, x.stride})
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {y.dilation, x.dilation})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {y.padding, x.padding})
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {y.padding, x.padding})
      .finalize();
}

struct OperationNames {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t convolution, input, weight, output, alpha, beta;
};

inline constexpr std::array operation_names{
    OperationNames{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    OperationNames{
        CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    OperationNames{
        CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA}};

inline Descriptor describe_graph(const ConvProblem& problem) {
  const auto& [batch, in, out, y, x] = problem.geometry;
  const OperationNames& names = operation_names.at(static_cast<std::size_t>(problem.direction));
  Descriptor operation(names.operation);
  operation.set(names.convolution, describe_convolution(problem))
      .set(names.input, describe_images(problem, input_id, batch, y.input, x.input, in))
      .set(names.weight, describe_images(problem, weight_id, out, y.taps, x.taps, in))
      .set(names.output, describe_images(problem, output_id, batch, y.output, x.output, out));
  if (problem.type == CUDNN_DATA_DOUBLE) {
    operation.set(names.alpha, {1.0}).set(names.beta, {0.0});
  } else {
    operation.set(names.alpha, {1.0F}).set(names.beta, {0.0F});
  }
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation.finalize())
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, {dnn()})
      .finalize();
}

}  // namespace posta::detail::cuda

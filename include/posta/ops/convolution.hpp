#pragma once

#include "posta/kernels/depthwise.hpp"
#include "posta/ops/fusion.hpp"
#include "posta/ops/indexing.hpp"
#include "posta/ops/shape.hpp"

// What convolutions of series, images and volumes come down to.
namespace posta::detail {

template <class T>
struct ConvKernels {
  ConvGeometry geometry;

  ConvForward<T> forward(const T* x, const T* weight, T* output, const Epilogue<T>& epilogue) const {
    return {geometry, x, weight, output, epilogue};
  }

  ConvBackwardInput<T> backward_input(const T* weight, const T* gradient, const T* addend,
                                      T* of_input) const {
    return {geometry, gradient, weight, of_input, addend};
  }

  ConvBackwardWeight<T> backward_weight(const T* x, const ProloguePass<T>& pass, T* of_weight) const {
    return {geometry, x, pass.gradient, of_weight, pass.prologue};
  }
};

/// A form for `contract`.
struct DepthwiseProduct {
  ConvGeometry geometry;
  std::array<Shape, 3> shapes;

  template <class T>
  Tensor<T> operator()(std::size_t open, Triple<T> operands) const {
    const auto& [batch, in_channels, channels, y, x] = geometry;
    std::array room = shapes;
    room[weight_operand] = Shape{batch * y.output} + shapes[weight_operand];
    const Tensor<T> result = operands[open] = empty_operand(room, open, operands);
    const Depthwise<T> places{geometry, operands[0].data(), operands[1].data(), operands[2].data()};
    const auto run = [&]<class Task>(Index lines, const Task& task) {
      launch(result.device(), ForEachVector<T, Task>{geometry.batch * lines, places.channels(),
                                                     geometry.x.output * geometry.x.taps, task});
    };
    if (open == input_operand) run(y.input, DepthwiseBackwardInput<T>{places});
    if (open == weight_operand) run(y.output, DepthwiseBackwardWeight<T>{places});
    if (open == output_operand) run(y.output, DepthwiseForward<T>{places});
    return sum_to(result, shapes[open]);
  }
};

/// Each input channel makes one or more of the output's.
template <class T>
Tensor<T> depthwise_convolution(const char* operation, const ConvGeometry& geometry, const Shape& shape,
                                Tensor<T> x, const Tensor<T>& weight) {
  if (const Index copies = geometry.out_channels / x.shape(-1); copies > 1) {
    const auto sources = Tensor<Index>::empty({geometry.out_channels});
    for (Index i = 0; i < sources.size(); ++i) sources.data()[i] = i / copies;
    x = index_select(x, -1, constant_on(x.device(), sources));
  }
  return contract(operation, DepthwiseProduct{geometry, {x.shape(), weight.shape(), shape}}, output_operand,
                  Triple<T>{{x, weight, {}}});
}

/// A weight in which each `merged` groups have become one, with zeros between them.
template <class T>
Tensor<T> block_diagonal(const Tensor<T>& weight, Index groups, Index merged) {
  const Index in = weight.shape(-2);
  const Index out = weight.shape(-1);
  const auto mask = Tensor<T>::zeros({merged, 1, out});
  for (Index channel = 0; channel < out; ++channel) mask(channel / (out / groups) % merged, 0, channel) = 1;
  return reshape(reshape(weight, {-1, 1, in, out}) * constant_on(weight.device(), mask),
                 with_extent(weight.shape(), -2, merged * in));
}

/// The geometry's `in_channels` are one group's.
template <class T>
Tensor<T> convolution(const char* operation, ConvGeometry geometry, const Shape& shape, const Tensor<T>& x,
                      const Tensor<T>& weight, const Tensor<T>& bias, const Fusion<T>& fusion, Index groups) {
  if (groups == 1) return fused_product(operation, ConvKernels<T>{geometry}, shape, x, weight, bias, fusion);
  common_device(operation, x, weight, bias);
  if (bias.defined()) require_same_shape(operation, "bias", bias.shape(), "an output row", {shape[-1]});
  if (geometry.in_channels == 1) {
    const Tensor<T> y = depthwise_convolution(operation, geometry, shape, x, weight);
    return finish(operation, bias.defined() ? y + bias : y, fusion);
  }
  // Narrow groups would leave most of each vector idle, so zeros cost nothing until it is full.
  Index merged = 1;
  while (merged < groups && (merged * geometry.in_channels < 16 || groups % merged != 0)) ++merged;
  const Tensor<T> blocks = merged > 1 ? block_diagonal(weight, groups, merged) : weight;
  const Index in = geometry.in_channels *= merged;
  const Index out = geometry.out_channels /= groups / merged;
  Scratch<Tensor<T>> parts(groups / merged);
  for (Index i = 0; i < std::ssize(parts); ++i) {
    const auto own = [&](const Tensor<T>& all, Index width) {
      return all.defined() ? slice(all, -1, i * width, (i + 1) * width) : all;
    };
    parts[i] = fused_product<T>(operation, ConvKernels<T>{geometry}, with_extent(shape, -1, out), own(x, in),
                                own(blocks, out), own(bias, out), {.activation = fusion.activation});
  }
  return finish<T>(operation, concatenated<T>(parts, -1), {.residual = fusion.residual});
}

inline Index channels_in_group(const char* operation, Index in, Index out, Index groups) {
  if (groups < 1 || in % groups != 0 || out % groups != 0)
    fail<ShapeError>(operation, ": ", in, " and ", out, " channels do not both divide into ", groups,
                     " groups");
  return in / groups;
}

/// `layout` names the axes between the batch and the channels.
inline void require_weight_fits(const char* operation, const Shape& input, const Shape& weight, int rank,
                                Index groups, const char* layout) {
  if (input.rank() == rank && weight.rank() == rank &&
      channels_in_group(operation, input[-1], weight[-1], groups) == weight[-2])
    return;
  fail<ShapeError>(operation, ": input ", input, " does not fit weight ", weight, "; they must be [batch, ",
                   layout, ", in] and [the kernel's ", layout,
                   groups == 1 ? ", in, out]" : ", in / groups, out]");
}

}  // namespace posta::detail

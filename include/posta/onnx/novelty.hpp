#pragma once

#include "posta/onnx/functions.hpp"
#include "posta/uncertainty/novelty.hpp"

// uncertainty/novelty.hpp, as a graph.
namespace posta::detail::onnx {

/// A `Reach`, whose doubles broadcast with the prediction.
struct Reaches {
  Value distance;
  Value excess;
  Value overshoot;
};

class Separations {
 public:
  /// `outputs` is the prediction's shape for features of shape `inputs`.
  Separations(const Novelty& novelty, const Shape& inputs, const Shape& outputs)
      : novelty_(novelty), summary_(novelty.summary), inputs_(inputs), outputs_(outputs) {}

  Reaches reaches(const Value& features, const Value& mean) const {
    const Value near = clamp(features, -1e12, 1e12);
    const Value distance =
        cast(summary_.features == Features::patches
                 ? of_pixels(near, mean)
                 : for_each_row(to_nearest(node("MatMul", {near, like(near, summary_.projection)}))),
             Type::float64);
    const Value beyond = max(distance - novelty_.onset, 0);
    const Value zero = distance.beside(std::array{0.0});
    if (!summary_.box.defined()) return {square(beyond) / (beyond + 0.1), zero, zero};

    const auto row = [&](const Tensor<float>& rows, double which) {
      return pick(like(near, rows), 0, which);
    };
    const Value excess = max(max(row(summary_.box, 0) - near, near - row(summary_.box, 1)), 0);
    const auto length = [&](double which) {
      return for_each_row(sqrt(sum(square(cast(excess * row(summary_.weights, which), Type::float64)), {1})));
    };
    return {square(beyond) / (beyond + 0.1), length(0), length(1)};
  }

 private:
  static Value like(const Value& x, const Tensor<float>& values, const std::optional<Shape>& shape = {}) {
    return x.beside(values.to<double>().values(), shape.value_or(values.shape()));
  }

  Value for_each_row(const Value& values) const {
    Wholes shape(outputs_.rank(), 1);
    shape[0] = -1;
    return reshape(values, shape);
  }

  /// From points [..., axes] to distances [...]. A product finds the centre, but would round the distance.
  Value to_nearest(const Value& points) const {
    const Value centres = like(points, summary_.centres);
    const Value remoteness = sum(square(centres), {0}) - node("MatMul", {points, 2 * centres});
    const Value nearest = node("ArgMin", {remoteness}, {{"axis", -1}, {"keepdims", 0}}, Type::int64);
    return sqrt(sum(square(points - gather(permute(centres, {1, 0}), nearest)), {-1}));
  }

  /// For each side of the inputs: `reach` along those of a plane, and `otherwise` along the rest.
  Wholes in_plane(Index reach, Index otherwise) const {
    Wholes sides(inputs_.rank() - 2, otherwise);
    std::fill(sides.end() - std::min<Index>(std::ssize(sides), 2), sides.end(), reach);
    return sides;
  }

  /// To project each patch is to convolve.
  Value projected_patches(const Value& features) const {
    const int rank = inputs_.rank();
    Shape weight;
    for (const Index side : in_plane(3, 1)) weight.push_back(side);
    Wholes order{rank - 1, rank - 2};
    for (Index axis = 0; axis < rank - 2; ++axis) order.push_back(axis);
    Wholes padding = in_plane(1, 0);
    padding.insert(padding.begin(), {0, 0});
    const Value weights =
        like(features, summary_.projection, weight + Shape{inputs_[-1], summary_.projection.shape(1)});
    return with_channels_second(features, rank, [&](const Value& x) {
      return node("Conv", {node("Pad", {x, x.wholes(at_both_ends(padding))}, {{"mode", "edge"}}),
                           permute(weights, order)});
    });
  }

  Value of_pixels(const Value& features, const Value& mean) const {
    const int rank = inputs_.rank();
    const Value logarithms = log(to_nearest(projected_patches(features)) + DataSummary::least_distance);
    if (outputs_.rank() != rank || !Planes(inputs_).lie_under(Planes(outputs_))) {
      Wholes sides(rank - 2);
      std::iota(sides.begin(), sides.end(), 1);
      return for_each_row(exp(reduce("ReduceMean", logarithms, sides)));
    }
    const Value smooth = node("AveragePool", {with_axes(logarithms, {1})},
                              {{"kernel_shape", in_plane((2 * window_reach) + 1, 1)},
                               {"pads", at_both_ends(in_plane(window_reach, 0))}});
    Value distances = exp(pick(smooth, 1, 0));
    for (int axis = 1; axis < rank - 1; ++axis) {
      if (const Index scale = outputs_[axis] / inputs_[axis]; scale > 1)
        distances = gather(distances, iota(extent_of(mean, axis)) / static_cast<double>(scale), axis);
    }
    return with_axes(distances, {-1});
  }

  const Novelty& novelty_;
  const DataSummary& summary_;
  Shape inputs_;
  Shape outputs_;
};

}  // namespace posta::detail::onnx

#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "posta/tensor/compute.hpp"
#include "posta/tensor/ranks.hpp"
#include "posta/uncertainty/prediction.hpp"

// Cutting predictions up, and putting them together.
namespace posta::detail {

/// Each has the mean's shape, or one more axis.
inline constexpr std::array prediction_parts{
    &Prediction::mean,      &Prediction::sigma,   &Prediction::epistemic_sigma,
    &Prediction::quantiles, &Prediction::novelty, &Prediction::parameters};

/// `function(part)` in place of each tensor that the prediction has. It must keep the outputs in their order.
template <class Function>
Prediction map_parts(const Prediction& prediction, const Function& function) {
  Prediction result{.error_shapes = prediction.error_shapes};
  for (const auto part : prediction_parts) {
    if ((prediction.*part).defined()) result.*part = function(part);
  }
  return result;
}

/// What a part has for each element: [], or such as [199].
inline Shape element_shape(const Prediction& prediction, Tensor<double> Prediction::* part) {
  return axes_of((prediction.*part).shape(), prediction.mean.rank());
}

/// Of a prediction [rows, channels], those from `first` on, as [rows, shape...].
inline Prediction channels_from(const Prediction& prediction, Index first, const Shape& shape) {
  const Index end = first + shape.size();
  Prediction some = map_parts(prediction, [&](auto part) {
    return view(read_part(prediction.*part, 1, first, end),
                Shape{prediction.mean.shape(0)} + shape + element_shape(prediction, part));
  });
  const auto& shapes = prediction.error_shapes;
  if (!shapes.empty()) some.error_shapes.assign(shapes.begin() + first, shapes.begin() + end);
  return some;
}

/// Each rank must bring a prediction of the same model, whose shapes it keeps.
inline Prediction broadcast_from(Ranks& ranks, int root, Prediction prediction) {
  for (const auto part : prediction_parts) prediction.*part = broadcast_from(ranks, root, prediction.*part);
  return prediction;
}

/// The predictions' rows, one after another.
inline Prediction joined(const std::vector<Prediction>& predictions) {
  Index rows = 0;
  for (const Prediction& one : predictions) rows += one.mean.shape(0);
  Prediction all = map_parts(predictions.at(0), [&](auto part) {
    auto values = Tensor<double>::empty(with_extent((predictions.front().*part).shape(), 0, rows));
    double* next = values.data();
    for (const Prediction& one : predictions)
      next = std::copy_n((one.*part).data(), (one.*part).size(), next);
    return values;
  });
  const auto is_alike = [&](const Prediction& one) {
    return one.error_shapes == all.error_shapes && one.mean.size() % std::ssize(all.error_shapes) == 0;
  };
  if (all.error_shapes.empty() || std::ranges::all_of(predictions, is_alike)) return all;
  all.error_shapes.clear();
  for (const Prediction& one : predictions) {
    for (Index i = 0; i < one.mean.size(); ++i)
      all.error_shapes.push_back(one.error_shapes[i % one.error_shapes.size()]);
  }
  return all;
}

/// [elements], counted through the whole prediction.
inline Prediction elements_of(const Prediction& prediction, std::span<const Index> elements) {
  Prediction some = map_parts(prediction, [&](auto part) {
    const Shape each = element_shape(prediction, part);
    auto values = Tensor<double>::empty(Shape{std::ssize(elements)} + each);
    for (double* next = values.data(); const Index element : elements)
      next = std::copy_n((prediction.*part).data() + (element * each.size()), each.size(), next);
    return values;
  });
  const auto& shapes = prediction.error_shapes;
  if (shapes.size() < 2) return some;
  some.error_shapes.clear();
  for (const Index element : elements) some.error_shapes.push_back(shapes[element % shapes.size()]);
  return some;
}

}  // namespace posta::detail

#pragma once

#include <concepts>
#include <initializer_list>
#include <optional>
#include <vector>

#include "posta/ops/arithmetic.hpp"
#include "posta/ops/shape.hpp"

namespace posta {
namespace detail {
struct Reduction;
}  // namespace detail

/// The axes that a reduction folds: one, a list, or by default all.
class Axes {
 public:
  Axes() = default;
  Axes(int axis) : Axes({axis}) {}
  Axes(std::initializer_list<int> axes) : listed_(axes) {}
  Axes(std::vector<int> axes) : listed_(std::in_place, axes.begin(), axes.end()) {}

  /// Refuses calls like `amax(x, 0.5)` and `var(x, false)`, whose second argument is not meant as an axis.
  Axes(std::floating_point auto) = delete;
  Axes(std::same_as<bool> auto) = delete;

 private:
  friend struct detail::Reduction;

  std::optional<detail::Scratch<int>> listed_;
};

namespace detail {

struct Reduction {
  /// The input's shape with 1 for each folded axis.
  Shape kept;
  Shape result;
  /// The elements folded into each of the result's.
  Index count = 1;

  Reduction(const char* operation, const Shape& shape, const Axes& axes, bool keepdim) : kept(shape) {
    const auto& listed = axes.listed_;
    std::array<bool, Shape::max_rank> folded{};
    folded.fill(!listed);
    for (const int axis : listed.value_or(Scratch<int>())) {
      if (std::exchange(folded[shape.resolve(axis, operation)], true)) {
        fail<ShapeError>(operation, ": axis ", axis, " is listed twice");
      }
    }
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (folded[axis]) count *= std::exchange(kept[axis], 1);
      if (keepdim || !folded[axis]) result.push_back(kept[axis]);
    }
  }
};

/// `amax` on behalf of `operation`. `sought` is what an empty axis is said to lack.
template <class T>
Tensor<T> largest_along(const char* operation, const char* sought, const Tensor<T>& x, const Axes& axes,
                        bool keepdim) {
  const Reduction reduction(operation, x.shape(), axes, keepdim);
  if (reduction.count == 0) fail<ShapeError>(operation, ": an empty axis of ", x.shape(), " has no ", sought);
  const auto largest = reduce_to<math::Maximum>(x, reduction.kept);
  auto rule = [operation, values = x.detach(), largest](const Tensor<T>& gradient, auto& to) {
    const auto winners = map(operation, math::Equal{}, values, largest);
    to.give(0, winners * (reshape(gradient, largest.shape()) / sum_to(winners, largest.shape())));
  };
  return record(operation, view(largest, reduction.result), {x}, std::move(rule));
}

template <class T>
Tensor<T> softmax_of_rows(const Tensor<T>& x) {
  if (is_tracing()) return traced<T>("softmax", {x}, [&] { return softmax_of_rows(x); });
  const Index rows = row_count(x.shape());
  const Tensor<T> y = empty_like(x);
  launch(x.device(), Softmax<T>{x.data(), y.data(), rows, x.shape(-1)});
  return record("softmax", y, {x}, [y, rows](const Tensor<T>& gradient, auto& to) {
    if (to.records()) {
      const Tensor<T> weighted = gradient * to.output(y);
      return to.give(0, weighted - (to.output(y) * summed_to(weighted, with_extent(y.shape(), -1, 1))));
    }
    Tensor<T> of_x = reuse_or_allocate(gradient);
    launch(y.device(), SoftmaxBackward<T>{y.data(), gradient.data(), of_x.data(), rows, y.shape(-1)});
    to.give(0, std::move(of_x));
  });
}

}  // namespace detail

template <class T>
Tensor<T> sum(const Tensor<T>& x, const Axes& axes = {}, bool keepdim = false) {
  const detail::Reduction reduction("sum", x.shape(), axes, keepdim);
  const auto total = detail::view(detail::sum_to(x, reduction.kept), reduction.result);
  return detail::record("sum", total, {x},
                        [kept = reduction.kept, shape = x.shape()](const Tensor<T>& gradient, auto& to) {
                          to.give(0, detail::expanded_to(reshape(gradient, kept), shape));
                        });
}

template <class T>
Tensor<T> mean(const Tensor<T>& x, const Axes& axes = {}, bool keepdim = false) {
  const detail::Reduction reduction("mean", x.shape(), axes, keepdim);
  return sum(x, axes, keepdim) / static_cast<double>(reduction.count);
}

/// Equal maxima share the gradient.
template <class T>
Tensor<T> amax(const Tensor<T>& x, const Axes& axes = {}, bool keepdim = false) {
  return detail::largest_along("amax", "maximum", x, axes, keepdim);
}

template <class T>
Tensor<T> amin(const Tensor<T>& x, const Axes& axes = {}, bool keepdim = false) {
  return -detail::largest_along("amin", "minimum", -x, axes, keepdim);
}

template <class T>
Tensor<T> softmax(const Tensor<T>& x, int axis) {
  if (x.shape().resolve(axis, "softmax") == x.rank() - 1 && x.size() > 0) return detail::softmax_of_rows(x);
  const Tensor<T> weights = exp(x - detail::largest_along("softmax", "maximum", x.detach(), axis, true));
  return weights / sum(weights, axis, true);
}

/// The sum of squared deviations over their count less `correction`: unbiased by default, as in PyTorch.
template <class T>
Tensor<T> var(const Tensor<T>& x, const Axes& axes = {}, bool keepdim = false, Index correction = 1) {
  const Index freedom =
      std::max<Index>(detail::Reduction("var", x.shape(), axes, keepdim).count - correction, 0);
  return sum(square(x - mean(x, axes, true)), axes, keepdim) / static_cast<double>(freedom);
}

}  // namespace posta

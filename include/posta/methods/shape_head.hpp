#pragma once

#include "posta/methods/network_learner.hpp"
#include "posta/uncertainty/quantiles.hpp"

// The quantile methods' networks take a level or a threshold beside their input. So that any network will do,
// it gives a location and a scale, and a small head takes the extra input and gives the shape.
namespace posta::detail {

/// A logistic distribution's quantiles are about this multiple of a Gaussian's.
inline constexpr double logistic_over_normal = 1.7;

inline void require_single_target(const char* name, const NetworkSpec& spec) {
  if (spec.target_shape != Shape{1})
    fail(name, ": this method predicts one number a sample, and a target here has shape ", spec.target_shape);
}

/// What the head knows of each row.
template <class T>
struct Placement {
  /// [rows, 1] each.
  Tensor<T> location;
  Tensor<T> scale;
  /// Those two, and for a table the row itself.
  Tensor<T> features;

  Placement(const Gaussian<T>& output, const Tensor<T>& inputs) : location(output.mean), scale(output.sigma) {
    require_same_shape("the network's output", "mean", location.shape(), "a column", {inputs.shape(0), 1});
    Scratch<Tensor<T>> parts{location, log(scale)};
    if (inputs.rank() == 2) parts.push_back(moved(inputs, location.device()));
    features = concatenated<T>(parts, 1);
  }

  static Index feature_count(const NetworkSpec& spec) {
    return 2 + (spec.input_shape.rank() == 1 ? spec.input_shape[0] : 0);
  }
};

/// A function of one number for each row, which starts near the identity.
template <class T>
class ShapeHead : public Module<T> {
 public:
  ShapeHead(Index features, Random random)
      : of_row_(this->add_module("of_row", Linear<T>(features, width, random))),
        of_point_(this->add_module("of_point", Linear<T>(1, width, random))),
        hidden_(this->add_module("hidden", Linear<T>(width, width, random))),
        last_(this->add_module("last", Linear<T>(width, 1, random))) {}

  /// From points [rows or 1, count] to [rows, count]. If `frozen`, its own weights get no gradient.
  Tensor<T> operator()(const Tensor<T>& features, const Tensor<T>& points, bool frozen = false) const {
    const auto apply = [frozen](const Linear<T>& layer, const Tensor<T>& x,
                                Activation activation = Activation::none) {
      return linear(x, frozen ? layer.weight().detach() : layer.weight(),
                    frozen ? layer.bias().detach() : layer.bias(), {.activation = activation});
    };
    const Index rows = features.shape(0);
    const Tensor<T> joint = apply(of_row_, reshape(features, {rows, 1, features.shape(1)})) +
                            apply(of_point_, reshape(points, points.shape() + Shape{1}));
    // Its effect is bounded, so that the tails keep their slope.
    return points +
           reshape(apply(last_, apply(hidden_, tanh(joint), Activation::tanh)), {rows, points.shape(1)});
  }

 private:
  static constexpr Index width = 32;

  const Linear<T>& of_row_;
  const Linear<T>& of_point_;
  const Linear<T>& hidden_;
  const Linear<T>& last_;
};

/// From quantiles [rows, 199]. Those leave out the tails, so sigma is relative to a Gaussian's own quantiles.
template <class T>
Estimate<T> estimate_from(const Tensor<T>& quantiles) {
  double of_normal = 0;
  for (const double z : normal_quantiles()) of_normal += z * z;
  const Tensor<T> centre = mean(quantiles, 1, true);
  const Tensor<T> variance = sum(square(quantiles - centre), 1, true) / of_normal;
  Estimate<T> estimate(centre, sqrt(variance + (sigma_floor * sigma_floor)));
  estimate.quantiles = reshape(quantiles, {quantiles.shape(0), 1, quantile_count});
  return estimate;
}

}  // namespace posta::detail

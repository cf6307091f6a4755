#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <utility>

#include "posta/core/function_ref.hpp"
#include "posta/uncertainty/error_shape.hpp"
#include "posta/uncertainty/points.hpp"

namespace posta {
namespace detail {

/// Each element's `Placing`, along one more axis.
using Placings = Tensor<double>;
/// The elements take them in turn.
using SharedShapes = Scratch<std::shared_ptr<const ErrorShape>>;

}  // namespace detail

struct Interval {
  Tensor<double> lower;
  Tensor<double> upper;
};

/// A distribution for each element of the targets, in the data's units. A model's has the shape of its
/// held-out errors; one made of a mean and a sigma is a Gaussian. It unpacks as `auto [mean, sigma]`.
struct Prediction {
  Tensor<double> mean{};
  Tensor<double> sigma{};
  /// The part of sigma that more data would remove: its growth away from the training data, and the
  /// disagreement of a method's members or samples.
  Tensor<double> epistemic_sigma{};
  /// From quantile methods: [..., 199], at the levels 0.005, 0.01, ... 0.995.
  Tensor<double> quantiles{};
  /// From 0 to 1: the share of held-out rows that were nearer to the training data.
  Tensor<double> novelty{};
  /// Internal, as their types are.
  detail::Placings parameters{};
  detail::SharedShapes error_shapes{};

  /// The rest of sigma: the two add in squares.
  Tensor<double> aleatoric_sigma() const {
    Tensor<double> rest = sigma.clone();
    if (!epistemic_sigma.defined()) return rest;
    detail::require_same_shape("aleatoric_sigma", "sigma", sigma.shape(), "epistemic_sigma",
                               epistemic_sigma.shape());
    for (Index i = 0; i < rest.size(); ++i)
      rest.data()[i] =
          std::sqrt(std::max(std::pow(rest.data()[i], 2) - std::pow(epistemic_sigma.data()[i], 2), 0.0));
    return rest;
  }

  /// The central interval that holds a target with probability `level`.
  Interval interval(double level = 0.95) const;
  /// The value at or below which a target lies with probability `level`.
  Tensor<double> quantile(double level) const;
  /// That a target is greater than the threshold: one for all elements, or one for each.
  Tensor<double> probability_above(double threshold) const;
  Tensor<double> probability_above(const Values& thresholds) const;
  /// One draw for each element, independent of the others.
  Tensor<double> sample(Random& random) const;

  template <std::size_t Part>
  Tensor<double> get() const {
    return Part == 0 ? mean : sigma;
  }
};

namespace detail {

inline void require_level(const char* operation, double level) {
  if (level > 0 && level < 1) return;
  fail(operation, ": the level must lie between 0 and 1, as 0.95 does, not ", level);
}

/// Reads each element's distribution from a prediction, which must outlive it.
class Marginals {
 public:
  Marginals(const char* operation, const Prediction& prediction)
      : operation_(operation), prediction_(prediction) {
    const Shape& shape = prediction.mean.shape();
    require_same_shape(operation, "mean", shape, "sigma", prediction.sigma.shape());
    if (prediction.quantiles.defined())
      require_same_shape(operation, "quantiles", prediction.quantiles.shape(), "199 for each mean",
                         shape + Shape{quantile_count});
    // A user who puts other means and sigmas in a model's prediction gets Gaussians.
    if (prediction.error_shapes.empty() || !prediction.parameters.defined()) return;
    const Shape& kept = prediction.parameters.shape();
    if (row_count(kept) == shape.size()) parameter_count_ = kept[-1];
  }

  bool are_gaussian() const { return parameter_count_ == 0 && !prediction_.quantiles.defined(); }

  bool have_bounds() const { return parameter_count_ >= Placing::count; }

  Placing placing(Index element) const {
    if (parameter_count_ == 0) return {};
    return Placing::read(prediction_.parameters.data() + (element * parameter_count_), parameter_count_);
  }

  const ErrorShape& shape(Index element) const {
    const auto& shapes = prediction_.error_shapes;
    return parameter_count_ == 0 ? gaussian_shape() : *shapes[element % shapes.size()];
  }

  Marginal operator[](Index element) const {
    const double mean = prediction_.mean.data()[element];
    const double sigma = prediction_.sigma.data()[element];
    const Marginal marginal = parameter_count_ == 0 ? Marginal{gaussian_shape().curve(mean, sigma)}
                                                    : placing(element).marginal(shape(element), mean, sigma);
    if (!prediction_.quantiles.defined()) return marginal;
    // With tails of slope sigma, a Gaussian's quantiles give back that Gaussian.
    const auto values = prediction_.quantiles.values().subspan(element * quantile_count, quantile_count);
    return {{normal_quantiles(), values, sigma, sigma}, marginal.lower, marginal.upper};
  }

  /// `function(marginal, element)` for each element.
  Tensor<double> map(FunctionRef<double(const Marginal&, Index)> function) const {
    auto values = Tensor<double>::empty(prediction_.mean.shape());
    for (Index i = 0; i < values.size(); ++i) values.data()[i] = function((*this)[i], i);
    return values;
  }

  /// Calls `use(marginal, element, target)` for each element that the mask keeps, having checked them all.
  void for_each_target(const Values& target, const Values& mask,
                       FunctionRef<void(const Marginal&, Index, double)> use) const {
    require_usable_points(operation_, prediction_.mean, prediction_.sigma, target, mask);
    const MaskReader kept(operation_, mask.tensor(), prediction_.mean.shape());
    const Index size = prediction_.mean.size();
    for (Index i = 0; i < size && prediction_.quantiles.defined(); ++i) {
      const double* first = prediction_.quantiles.data() + (i * quantile_count);
      const double* end = first + quantile_count;
      if (kept.keeps(i) && !(std::isfinite(std::accumulate(first, end, 0.0)) && std::is_sorted(first, end)))
        fail<DataError>(operation_, ": the quantiles of element ", i, " are not finite and in order");
    }
    for (Index i = 0; i < size; ++i) {
      if (kept.keeps(i)) use((*this)[i], i, target.tensor().data()[i]);
    }
  }

 private:
  const char* operation_;
  const Prediction& prediction_;
  Index parameter_count_ = 0;
};

/// Each element's quantile at the level where a standard normal's is a score. The elements take the scores
/// in turn, so there may be one for all, for each output or for each element.
inline Tensor<double> values_at(const Prediction& prediction, std::span<const double> scores,
                                double sign = 1) {
  return Marginals("interval", prediction).map([&](const Marginal& marginal, Index element) {
    return marginal.at(sign * scores[element % scores.size()]);
  });
}

inline Interval interval_within(const Prediction& prediction, std::span<const double> scores) {
  return {values_at(prediction, scores, -1), values_at(prediction, scores)};
}

}  // namespace detail

inline Interval Prediction::interval(double level) const {
  detail::require_level("interval", level);
  return detail::interval_within(*this, std::array{detail::central_half_width(level)});
}

inline Tensor<double> Prediction::quantile(double level) const {
  detail::require_level("quantile", level);
  return detail::values_at(*this, std::array{detail::normal_quantile(level)});
}

inline Tensor<double> Prediction::probability_above(double threshold) const {
  return probability_above(Tensor<double>::full(mean.shape(), threshold));
}

inline Tensor<double> Prediction::probability_above(const Values& thresholds) const {
  const char* name = "probability_above";
  detail::require_same_shape(name, "mean", mean.shape(), "thresholds", thresholds.tensor().shape());
  return detail::Marginals(name, *this).map([&](const detail::Marginal& marginal, Index element) {
    const double threshold = thresholds.tensor().data()[element];
    if (std::isnan(threshold))
      detail::fail<DataError>(name, ": the threshold of element ", element, " is NaN");
    return marginal.probability_above(threshold);
  });
}

inline Tensor<double> Prediction::sample(Random& random) const {
  return detail::Marginals("sample", *this).map([&](const detail::Marginal& marginal, Index /*element*/) {
    return marginal.at(random.normal());
  });
}

}  // namespace posta

template <>
struct std::tuple_size<posta::Prediction> : std::integral_constant<std::size_t, 2> {};

template <std::size_t Part>
struct std::tuple_element<Part, posta::Prediction> {
  using type = posta::Tensor<double>;
};

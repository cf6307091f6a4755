#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "posta/tensor/ranks.hpp"
#include "posta/uncertainty/quantiles.hpp"

namespace posta {
namespace detail {

inline void require_level(const char* operation, double level) {
  if (level > 0 && level < 1) return;
  fail(operation, ": the level must lie between 0 and 1, as 0.95 does, not ", level);
}

inline void require_quantile_shape(const char* operation, const Tensor<double>& quantiles,
                                   const Shape& mean) {
  if (quantiles.defined())
    require_same_shape(operation, "quantiles", quantiles.shape(), "199 for each mean",
                       mean + Shape{quantile_count});
}

inline QuantileCurve curve_of(const Tensor<double>& quantiles, Index element, double sigma) {
  return {quantiles.values().subspan(element * quantile_count, quantile_count), sigma};
}

}  // namespace detail

struct Interval {
  Tensor<double> lower;
  Tensor<double> upper;
};

/// A distribution for each element of the targets, in the data's units: a Gaussian, unless it has quantiles.
/// A prediction unpacks as `auto [mean, sigma]`.
struct Prediction {
  Tensor<double> mean{};
  Tensor<double> sigma{};
  /// From methods that have members or draw samples: the part of sigma that is their disagreement.
  Tensor<double> epistemic_sigma{};
  /// From quantile methods: [..., 199], at the levels 0.005, 0.01, ... 0.995.
  Tensor<double> quantiles{};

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

  template <std::size_t Part>
  Tensor<double> get() const {
    return Part == 0 ? mean : sigma;
  }
};

namespace detail {

inline constexpr std::array prediction_parts{&Prediction::mean, &Prediction::sigma,
                                             &Prediction::epistemic_sigma, &Prediction::quantiles};

/// `function(part)` in place of each tensor that the prediction has.
template <class Function>
Prediction map_parts(const Prediction& prediction, const Function& function) {
  Prediction result;
  for (const auto part : prediction_parts) {
    if ((prediction.*part).defined()) result.*part = function(part);
  }
  return result;
}

inline Prediction broadcast_from(Ranks& ranks, int root, Prediction prediction) {
  for (const auto part : prediction_parts) prediction.*part = broadcast_from(ranks, root, prediction.*part);
  return prediction;
}

/// The predictions' rows, one after another.
inline Prediction joined(const std::vector<Prediction>& predictions) {
  Index rows = 0;
  for (const Prediction& one : predictions) rows += one.mean.shape(0);
  return map_parts(predictions.at(0), [&](auto part) {
    auto all = Tensor<double>::empty(with_extent((predictions.front().*part).shape(), 0, rows));
    double* next = all.data();
    for (const Prediction& one : predictions)
      next = std::copy_n((one.*part).data(), (one.*part).size(), next);
    return all;
  });
}

/// Each element's quantile at the level where a standard normal's is `score`.
inline Tensor<double> values_at(const Prediction& prediction, double score) {
  const Shape& shape = prediction.mean.shape();
  require_same_shape("interval", "mean", shape, "sigma", prediction.sigma.shape());
  require_quantile_shape("interval", prediction.quantiles, shape);
  auto values = Tensor<double>::empty(shape);
  for (Index i = 0; i < values.size(); ++i) {
    const double sigma = prediction.sigma.data()[i];
    values.data()[i] = prediction.quantiles.defined() ? curve_of(prediction.quantiles, i, sigma).at(score)
                                                      : prediction.mean.data()[i] + (score * sigma);
  }
  return values;
}

}  // namespace detail

inline Interval Prediction::interval(double level) const {
  detail::require_level("interval", level);
  const double score = detail::central_half_width(level);
  return {detail::values_at(*this, -score), detail::values_at(*this, score)};
}

}  // namespace posta

template <>
struct std::tuple_size<posta::Prediction> : std::integral_constant<std::size_t, 2> {};

template <std::size_t Part>
struct std::tuple_element<Part, posta::Prediction> {
  using type = posta::Tensor<double>;
};

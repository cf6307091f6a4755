#pragma once

#include <array>

#include "posta/core/shape.hpp"
#include "posta/kernels/unary.hpp"

// The elementwise parts of a normalisation.

namespace posta::detail::math {

struct SquaredDeviation {
  template <class V>
  POSTA_HOST_DEVICE V operator()(V x, V mean) const {
    return (x - mean) * (x - mean);
  }
};

struct Standardize {
  template <class V>
  POSTA_HOST_DEVICE V operator()(V x, V mean, V inverse_sigma) const {
    return (x - mean) * inverse_sigma;
  }
};

/// The gradient less its parts along the two directions that standardising removes.
struct StandardizeGradient {
  template <class V>
  POSTA_HOST_DEVICE V operator()(V gradient, V z, V mean_gradient, V mean_product, V inverse_sigma) const {
    return (gradient - mean_gradient - (z * mean_product)) * inverse_sigma;
  }
};

/// Batch norm's last step. A `floor` of 0 makes it a ReLU too.
struct Rescale {
  double floor;

  template <class V>
  POSTA_HOST_DEVICE V operator()(V x, V mean, V scale, V bias) const {
    const V y = ((x - mean) * scale) + bias;
    return select(y < V(floor), V(floor), y);
  }
};

/// A value's deviation, and its square, from the mean of a sample whose `sum` is given.
struct DeviationAndSquare {
  static constexpr int terms = 2;
  double inverse_sample_count;

  template <class V>
  POSTA_HOST_DEVICE std::array<V, terms> operator()(V x, V sum) const {
    const V deviation = x - (V(inverse_sample_count) * sum);
    return {deviation, deviation * deviation};
  }
};

struct RescaleSlopeInBiasAndScale {
  static constexpr int terms = 2;
  Rescale rescale;

  template <class V>
  POSTA_HOST_DEVICE std::array<V, terms> operator()(V gradient, V x, V mean, V scale, V bias) const {
    const V passed = select(((x - mean) * scale) + bias <= V(rescale.floor), V(0), gradient);
    return {passed, passed * (x - mean)};
  }
};

/// `mean_term` and `variance_term` are what reaches the input through the batch's mean and variance.
struct RescaleSlopeInInput {
  Rescale rescale;

  template <class V>
  POSTA_HOST_DEVICE V operator()(V gradient, V x, V mean, V scale, V bias, V mean_term,
                                 V variance_term) const {
    return scale * (RescaleSlopeInBiasAndScale{rescale}(gradient, x, mean, scale, bias)[0] - mean_term -
                    (variance_term * (x - mean)));
  }
};

}  // namespace posta::detail::math

// What batch norm does once for each channel, between its passes over the input.
namespace posta::detail {

/// Finds a channel's mean and scale. With `deviations` they are the batch's, and the running statistics are
/// updated; without, they come from the running statistics.
template <class T>
struct FindChannelStatistics {
  const T* weight;
  T* running_mean;
  T* running_variance;
  T* mean;
  T* inverse_sigma;
  T* scale;
  double eps;
  double momentum;
  double count;
  /// The arguments and the sums of `DeviationAndSquare`.
  double inverse_sample_count = 0;
  const T* sum = nullptr;
  const T* deviations = nullptr;
  const T* squares = nullptr;

  POSTA_HOST_DEVICE void operator()(Index c) const {
    double variance = running_variance[c];
    mean[c] = running_mean[c];
    if (deviations != nullptr) {
      const double offset = deviations[c] / count;
      const double measured = math::Relu{}((squares[c] / count) - (offset * offset));
      mean[c] = static_cast<T>((static_cast<T>(inverse_sample_count) * sum[c]) + offset);
      running_mean[c] = static_cast<T>(((1 - momentum) * running_mean[c]) + (momentum * mean[c]));
      running_variance[c] =
          static_cast<T>(((1 - momentum) * variance) + (momentum * measured * count / (count - 1)));
      variance = measured;
    }
    inverse_sigma[c] = static_cast<T>(1 / std::sqrt(variance + eps));
    scale[c] = inverse_sigma[c] * weight[c];
  }
};

/// From the sums of `RescaleSlopeInBiasAndScale` to the parameters' gradients, and the vectors of
/// `RescaleSlopeInInput`. `inverse_count` is 1 over the count of a channel's values, or 0 for running
/// statistics.
template <class T>
struct FindChannelGradients {
  const T* in_bias;
  const T* in_scale;
  const T* inverse_sigma;
  T inverse_count;
  T* of_weight;
  T* of_bias;
  T* mean_term;
  T* variance_term;

  POSTA_HOST_DEVICE void operator()(Index c) const {
    of_weight[c] = in_scale[c] * inverse_sigma[c];
    of_bias[c] = in_bias[c];
    mean_term[c] = in_bias[c] * inverse_count;
    variance_term[c] = of_weight[c] * inverse_sigma[c] * inverse_count;
  }
};

}  // namespace posta::detail

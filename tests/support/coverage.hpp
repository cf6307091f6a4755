#pragma once

#include <posta/posta.hpp>

#include "support/checks.hpp"

namespace test {

/// The share of elements for which `holds(element)`.
double share_of(posta::Index count, const auto& holds) {
  double held = 0;
  for (posta::Index i = 0; i < count; ++i) held += holds(i) ? 1 : 0;
  return held / static_cast<double>(count);
}

/// Of all the targets, or of those in one `channel` of the last axis.
inline double share_within(const posta::Interval& interval, const posta::Tensor<double>& truth,
                           posta::Index channel = -1) {
  const posta::Index stride = channel < 0 ? 1 : truth.shape(-1);
  return share_of(truth.size() / stride, [&](posta::Index k) {
    const posta::Index i = (k * stride) + std::max<posta::Index>(channel, 0);
    return interval.lower.data()[i] <= truth.data()[i] && truth.data()[i] <= interval.upper.data()[i];
  });
}

inline double share_flagged(const posta::Prediction& prediction) {
  return share_of(prediction.novelty.size(),
                  [&](posta::Index i) { return prediction.novelty.data()[i] > 0.99; });
}

/// A Gaussian of mean 0 and sigma 1 for each element.
inline posta::Prediction standard(const posta::Shape& shape) {
  return {posta::Tensor<double>::zeros(shape), posta::Tensor<double>::ones(shape)};
}

}  // namespace test

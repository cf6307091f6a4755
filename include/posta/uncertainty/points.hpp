#pragma once

#include <cmath>

#include "posta/tensor/eigen.hpp"

namespace posta::detail {

/// The last axis of a batch. With one axis, each row is a single number.
inline Index channels_of(const Shape& batch) { return batch.rank() < 2 ? 1 : batch[-1]; }

/// Tells whether a mask, of the target's shape or with one channel for all, keeps each element.
class MaskReader {
 public:
  MaskReader(const char* operation, const Tensor<double>& mask, const Shape& target)
      : values_(data_or_null(mask)) {
    if (!mask.defined()) return;
    require_mask_shape(operation, mask.shape(), target);
    if (mask.shape() != target) repeats_ = target[-1];
  }

  bool keeps(Index element) const { return values_ == nullptr || values_[element / repeats_] != 0; }

 private:
  const double* values_;
  Index repeats_ = 1;
};

/// A mask: 1 where a target is there, and 0 where it is NaN.
inline Tensor<double> presence_of(const Tensor<double>& targets) {
  auto mask = Tensor<double>::empty(targets.shape());
  for (Index i = 0; i < mask.size(); ++i) mask.data()[i] = std::isnan(targets.data()[i]) ? 0 : 1;
  return mask;
}

/// Calls `use(mean - target, sigma)` for each element that the mask keeps, having checked it.
template <class Use>
void for_each_point(const char* operation, const Values& mean, const Values& sigma, const Values& target,
                    const Values& mask, const Use& use) {
  const Shape& shape = target.tensor().shape();
  require_same_shape(operation, "mean", mean.tensor().shape(), "target", shape);
  require_same_shape(operation, "sigma", sigma.tensor().shape(), "target", shape);
  const MaskReader kept(operation, mask.tensor(), shape);
  const double* means = mean.tensor().data();
  const double* sigmas = sigma.tensor().data();
  const double* targets = target.tensor().data();
  for (Index i = 0, size = shape.size(); i < size; ++i) {
    if (!kept.keeps(i)) continue;
    if (!std::isfinite(means[i] - targets[i]) || !std::isfinite(sigmas[i]) || sigmas[i] <= 0) {
      fail<DataError>(operation, ": element ", i, " has mean ", means[i], ", sigma ", sigmas[i],
                      " and target ", targets[i], "; all must be finite, and sigma positive");
    }
    use(means[i] - targets[i], sigmas[i]);
  }
}

inline void require_usable_points(const char* operation, const Values& mean, const Values& sigma,
                                  const Values& target, const Values& mask = {}) {
  for_each_point(operation, mean, sigma, target, mask, [](double /*residual*/, double /*sigma*/) {});
}

}  // namespace posta::detail

#pragma once

#include <cstdint>

#include "posta/kernels/loss.hpp"
#include "posta/ops/arithmetic.hpp"
#include "posta/tensor/eigen.hpp"
#include "posta/uncertainty/temperature.hpp"

namespace posta {

template <class T>
struct LossOptions {
  /// Elements where the mask is 0 are left out, even if their targets are NaN. The mask has the target's
  /// shape, or one channel that stands for all.
  Tensor<T> mask{};
  /// Keeps the T3 term from moving the mean.
  bool detach_residual = false;
};

namespace detail {

/// Each element's share of a mean: equal among those that the mask keeps, and 0 if it keeps none.
template <class T>
Tensor<T> mean_weights(const Tensor<T>& target, const Tensor<T>& mask) {
  if (!mask.defined())
    return constant_like(target, 1 / static_cast<double>(std::max<Index>(target.size(), 1)));
  require_mask_shape("annealed_loss", mask.shape(), target.shape());
  common_device("annealed_loss", target, mask);
  const Tensor<T> one = constant_like(target, 1);
  const Tensor<T> kept = expand_to(where(mask, one, 0), target.shape());
  return kept / map("annealed_loss", math::Maximum{}, sum_to(kept, {}), one);
}

/// The temperatures are tensors, so that they can change between replays of a step.
template <class T>
Tensor<T> annealed_loss(const Tensor<T>& mean, const Tensor<T>& sigma, const Tensor<T>& target,
                        const Tensor<T>& t2, const Tensor<T>& t3, const LossOptions<T>& options) {
  const char* name = "annealed_loss";
  require_same_shape(name, "mean", mean.shape(), "target", target.shape());
  require_same_shape(name, "sigma", sigma.shape(), "target", target.shape());
  const Tensor<T> weights = mean_weights(target, options.mask);
  const Tensor<T> loss = sum_of_map(name, math::AnnealedLoss{}, mean, sigma, target, t2, t3, weights);

  enum : std::uint8_t { mean_input, sigma_input, target_input };
  auto rule = [name, m = mean.detach(), s = sigma.detach(), y = target.detach(), t2, t3, weights,
               detach_residual = options.detach_residual](const Tensor<T>& gradient, auto& to) {
    const math::AnnealedLossSlopeInMean in_mean{detach_residual};
    const math::AnnealedLossSlopeInSigma in_sigma;
    Tensor<T> of_mean;
    Tensor<T> of_sigma;
    if (to.records()) {
      const auto chained = [&](const auto& slope) {
        return recorded_map(name, slope, to.input(mean_input, m), to.input(sigma_input, s),
                            to.input(target_input, y), t2, t3, weights, gradient);
      };
      of_mean = chained(in_mean);
      of_sigma = chained(in_sigma);
    } else {
      of_mean = empty_like(m);
      of_sigma = empty_like(m);
      launch(m.device(), map_kernel(of_mean, in_mean, m, s, y, t2, t3, weights, gradient),
             map_kernel(of_sigma, in_sigma, m, s, y, t2, t3, weights, gradient));
    }
    if (to.wants(target_input)) to.give(target_input, -of_mean);
    to.give(mean_input, std::move(of_mean));
    to.give(sigma_input, std::move(of_sigma));
  };
  return record(name, loss, {mean, sigma, target}, std::move(rule));
}

}  // namespace detail

/// The paper's Equation 4, averaged over elements. With r = mean - target, each contributes
///     log(sigma) + r² / (2 sigma²) + t2 r² + t3 (sigma - |r|)²
template <class T>
Tensor<T> annealed_loss(const Tensor<T>& mean, const Tensor<T>& sigma, const Tensor<T>& target,
                        const Temperatures& temperatures, const LossOptions<T>& options = {}) {
  detail::require_within("annealed_loss", "t2", temperatures.t2, 0);
  detail::require_within("annealed_loss", "t3", temperatures.t3, 0);
  return detail::annealed_loss(mean, sigma, target, detail::constant_like(target, temperatures.t2),
                               detail::constant_like(target, temperatures.t3), options);
}

/// The loss as a number, for Eigen arrays, spans and the like. A template only so that it is not compiled
/// unless it is used.
template <class T = double>
T annealed_loss(const Values& mean, const Values& sigma, const Values& target,
                const Temperatures& temperatures, const Values& mask = {}) {
  const auto as_tensor = [](const Values& values) {
    return values.tensor().defined() ? values.tensor().to<T>() : Tensor<T>();
  };
  return annealed_loss(as_tensor(mean), as_tensor(sigma), as_tensor(target), temperatures,
                       {.mask = as_tensor(mask)})
      .item();
}

}  // namespace posta

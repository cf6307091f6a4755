#pragma once

#include <cmath>
#include <numbers>

#include "posta/core/function_ref.hpp"
#include "posta/metrics/calibration.hpp"
#include "posta/train/fitted.hpp"
#include "posta/uncertainty/calibration.hpp"

namespace posta::detail {

using ResidualUse = FunctionRef<void(double residual, double sigma)>;

/// Calls `use(residual, sigma)` for each target in this rank's turns, with sigma unscaled. False if a
/// prediction is not finite on any rank.
template <class T>
bool for_each_residual(const Fitted<T>& model, const Dataset& data, const FitOptions& options, Ranks& ranks,
                       Effort effort, ResidualUse use) {
  bool finite = true;
  for_each_batch(
      data, options.batch_size, options.seed, {ranks.rank(), ranks.size()},
      [&](const Batch& batch, std::span<const Index> /*rows*/) {
        const auto [mean, sigma] = model.predict(batch.inputs, 1, effort);
        const auto aligned = [](const Tensor<double>& values) { return Side::with_channels(values); };
        try {
          for_each_point("validation", aligned(mean), aligned(sigma), aligned(batch.targets),
                         aligned(batch.mask), use);
        } catch (const DataError&) {
          finite = false;  // The targets were checked before training, so the fault is the prediction's.
        }
      });
  return sum_over(ranks, finite ? 0 : 1) == 0;
}

/// Fills in the epoch's validation figures, in constant memory. False if a prediction is not finite.
template <class T>
bool validate(const Fitted<T>& model, const Dataset& data, const FitOptions& options, Ranks& ranks,
              Effort effort, Epoch& epoch) {
  SigmaScaling scaling;
  IntervalCounts intervals;
  double count = 0;
  double absolute_error = 0;
  double log_sigma = 0;
  const bool finite =
      for_each_residual(model, data, options, ranks, effort, [&](double residual, double sigma) {
        scaling.add(residual, sigma);
        intervals.add(residual / sigma);
        count += 1;
        absolute_error += std::abs(residual);
        log_sigma += std::log(sigma);
      });
  if (!finite) return false;
  scaling.pool(ranks);
  intervals.pool(ranks);
  for (double* total : {&count, &absolute_error, &log_sigma}) *total = sum_over(ranks, *total);

  const double factor = scaling.factor();
  epoch.sigma_scale = factor;
  epoch.validation_mae = absolute_error / count;
  epoch.validation_ece = intervals.mean_absolute_error();
  epoch.validation_nll =
      (log_sigma / count) + std::log(factor) +
      ((std::log(2 * std::numbers::pi) + (scaling.mean_squared_z() / (factor * factor))) / 2);
  return std::isfinite(epoch.validation_nll);
}

}  // namespace posta::detail

#pragma once

#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "posta/train/validation.hpp"

// Some methods leave a level of noise open, for the validation data to choose when training ends.
namespace posta::detail {

/// The level with the lowest NLL, to within 3%, by a golden-section search over its logarithm.
inline double likeliest_level(FunctionRef<double(double level)> nll_of, double highest) {
  constexpr double share = 2 - std::numbers::phi;
  // The best point stays between two ends, which may be in either order.
  double near = std::log(1e-4);
  double far = std::log(highest);
  double best = std::lerp(near, far, share);
  double least = nll_of(std::exp(best));
  while (std::abs(far - near) > 0.08) {
    const double tried = std::lerp(best, far, share);
    if (const double nll = nll_of(std::exp(tried)); nll < least) {
      near = std::exchange(best, tried);
      least = nll;
    } else {
      far = std::exchange(near, tried);
    }
  }
  return std::exp(best);
}

/// Noise in the targets adds its square to each variance, so predictions at two levels give those at all.
/// Of more than a million targets on a rank, a random million are kept.
inline double likeliest_target_noise(FunctionRef<void(double level, ResidualUse)> predict, double highest,
                                     Ranks& ranks) {
  std::vector<double> squared_errors;
  const auto variances_at = [&](double level) {
    constexpr Index most = 1'000'000;
    // The same draws at each level pick the same targets.
    Random random;
    Index seen = 0;
    std::vector<double> variances;
    predict(level, [&](double residual, double sigma) {
      const Index place = ++seen <= most ? seen - 1 : random.index(seen);
      if (place >= most) return;
      for (auto* kept : {&variances, &squared_errors}) kept->resize(std::min(seen, most));
      variances[place] = sigma * sigma;
      squared_errors[place] = residual * residual;
    });
    return variances;
  };
  const std::vector<double> at_0 = variances_at(0);
  const std::vector<double> at_1 = variances_at(1);
  const auto twice_nll = [&](double level) {
    double sum = 0;
    for (std::size_t i = 0; i < std::min(at_0.size(), at_1.size()); ++i) {
      const double variance = std::lerp(at_0[i], at_1[i], level * level);
      sum += std::log(variance) + (squared_errors[i] / variance);
    }
    return sum_over(ranks, sum);
  };
  return likeliest_level(twice_nll, highest);
}

template <class T>
void choose_noise_level(const Fitted<T>& model, const Dataset& data, const FitOptions& options,
                        Ranks& ranks) {
  const std::vector<Tensor<T>> levels = model.learner->open_noise_levels();
  if (levels.empty()) return;
  const auto set = [&](double level) {
    for (const Tensor<T>& own : levels) own.fill(static_cast<T>(level));
  };
  const auto nll_of = [&](double level) {
    set(level);
    Epoch epoch;
    return validate(model, data, options, ranks, Effort::full, epoch)
               ? epoch.unscaled_validation_nll()
               : std::numeric_limits<double>::infinity();
  };
  const auto predict = [&](double level, ResidualUse use) {
    set(level);
    for_each_residual(model, data, options, ranks, Effort::full, use);
  };
  const double highest = options.standardize_inputs && options.standardize_targets ? 3 : 1e6;
  set(model.learner->noise_is_in_inputs() ? likeliest_level(nll_of, highest)
                                          : likeliest_target_noise(predict, highest, ranks));
}

}  // namespace posta::detail

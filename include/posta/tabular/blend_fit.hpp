#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

#include "posta/uncertainty/calibration_fit.hpp"

// Blending a few predictors by their errors on the same held-out rows.
namespace posta::detail {

/// Enough to compare predictors by.
inline VarianceFit rough_variance(const std::vector<HeldOutError>& errors) {
  return fit_variance(errors, 12);
}

/// The NLL once the variance is fitted, plus the NLL under a constant variance, as a mean over the targets.
/// The first term alone would forgive large errors that come with a large sigma.
inline double held_out_loss(const HeldOutPoints& points) {
  double total = 0;
  for (const auto& of_target : points) {
    if (of_target.empty()) continue;
    const std::vector<HeldOutError> errors = errors_of(of_target);
    double squares = std::numeric_limits<double>::min();
    for (const HeldOutError& error : errors) squares += error.squared_error;
    total += rough_variance(errors).mean_nll(errors) + (std::log(squares) / 2);
  }
  return total / static_cast<double>(points.size());
}

/// Ensemble selection (Caruana et al., 2004): adds the option that most lowers `loss` of the average, again
/// and again. So few picks cannot fit noise closely, and leave useless options out.
inline std::vector<double> greedy_shares(const std::vector<std::vector<double>>& options,
                                         FunctionRef<double(const std::vector<double>&)> loss) {
  constexpr int picks = 10;
  std::vector<int> counts(options.size());
  std::vector<double> average(options.front().size());
  for (int pick = 1; pick <= picks; ++pick) {
    const auto with = [&](const std::vector<double>& option) {
      std::vector<double> values = average;
      for (std::size_t i = 0; i < values.size(); ++i) values[i] += (option[i] - values[i]) / pick;
      return values;
    };
    std::vector<double> losses(options.size());
    std::ranges::transform(options, losses.begin(), [&](const auto& option) { return loss(with(option)); });
    const auto best = std::ranges::min_element(losses) - losses.begin();
    ++counts[best];
    average = with(options[best]);
  }
  std::vector<double> shares(counts.size());
  std::ranges::transform(counts, shares.begin(), [](double count) { return count / picks; });
  return shares;
}

/// Finds a `BlendPart`'s shares and weights for one target.
class BlendFit {
 public:
  BlendFit(const std::vector<HeldOutPoints>& parts, std::size_t target)
      : mean_shares(parts.size(), 1 / static_cast<double>(parts.size())), variance_weights(mean_shares) {
    for (const HeldOutPoints& part : parts) parts_.push_back(&part[target]);
    if (parts_.front()->empty()) return;
    fit_means();
    fit_variances();
  }

  std::vector<HeldOutPoint> points() const {
    std::vector<HeldOutPoint> all;
    all.reserve(parts_.front()->size());
    for (std::size_t i = 0; i < parts_.front()->size(); ++i) {
      double mean = 0;
      for (std::size_t part = 0; part < parts_.size(); ++part)
        mean += mean_shares[part] * (*parts_[part])[i].mean;
      double aleatoric = 0;
      double epistemic = 0;
      for (std::size_t part = 0; part < parts_.size(); ++part) {
        const HeldOutPoint& own = (*parts_[part])[i];
        aleatoric +=
            variance_weights[part] * std::max((own.sigma * own.sigma) - (own.epistemic * own.epistemic), 0.0);
        aleatoric += mean_shares[part] * (own.mean - mean) * (own.mean - mean);
        epistemic += mean_shares[part] * own.epistemic * own.epistemic;
      }
      all.push_back(
          {mean, std::sqrt(aleatoric + epistemic), std::sqrt(epistemic), (*parts_.front())[i].target});
    }
    return all;
  }

  std::vector<double> mean_shares;
  std::vector<double> variance_weights;

 private:
  /// Squared errors are divided by sigma, which lies between what the RMSE and the NLL would ask for.
  void fit_means() {
    const std::vector<HeldOutError> equal = errors_of(points());
    const VarianceFit variance = rough_variance(equal);
    std::vector<std::vector<double>> residuals(parts_.size());
    for (std::size_t i = 0; i < equal.size(); ++i) {
      const double unit = std::pow(variance(equal[i].aleatoric) + equal[i].epistemic, 0.25);
      for (std::size_t part = 0; part < parts_.size(); ++part)
        residuals[part].push_back(((*parts_[part])[i].target - (*parts_[part])[i].mean) / unit);
    }
    mean_shares = greedy_shares(residuals, [](const std::vector<double>& blended) {
      return std::inner_product(blended.begin(), blended.end(), blended.begin(), 0.0);
    });
  }

  /// A network that has the best mean may have learnt its rows too well to know its errors.
  void fit_variances() {
    const std::vector<HeldOutPoint> blended = points();
    std::vector<std::vector<double>> variances(parts_.size());
    std::vector<double> factors;
    factors.reserve(parts_.size());
    for (std::size_t part = 0; part < parts_.size(); ++part) {
      std::vector<HeldOutError> errors = errors_of(*parts_[part]);
      for (std::size_t i = 0; i < errors.size(); ++i) errors[i].squared_error = blended[i].squared_error();
      const VarianceFit fit = rough_variance(errors);
      factors.push_back(std::clamp(fit.factor, 1e-3, 1e6));
      for (const HeldOutError& error : errors)
        variances[part].push_back(fit(error.aleatoric) + error.epistemic);
    }
    variance_weights = greedy_shares(variances, [&](const std::vector<double>& tried) {
      GaussianFit fit;
      for (std::size_t i = 0; i < tried.size(); ++i) fit.add(blended[i].squared_error(), tried[i]);
      return fit.twice_nll();
    });
    std::ranges::transform(variance_weights, factors, variance_weights.begin(), std::multiplies());
  }

  std::vector<const std::vector<HeldOutPoint>*> parts_;
};

}  // namespace posta::detail

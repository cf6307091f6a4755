#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "posta/uncertainty/model_calibration.hpp"
#include "posta/uncertainty/shape_fit.hpp"

// Learns a `Calibration` from a method's predictions of held-out targets.
namespace posta::detail {

/// One output at one held-out row or pixel.
struct HeldOutPoint {
  double mean;
  double sigma;
  double epistemic;
  double target;
  Separation separation{};
  /// A quantile method's.
  std::vector<double> quantiles{};

  double squared_error() const { return (target - mean) * (target - mean); }
};

/// For each output, its points. Those that depend on each other come in a row.
using HeldOutPoints = std::vector<std::vector<HeldOutPoint>>;

inline HeldOutPoint point_at(const Prediction& raw, Index element, double target,
                             const Separation& separation = {}) {
  HeldOutPoint point{raw.mean.data()[element], raw.sigma.data()[element],
                     raw.epistemic_sigma.defined() ? raw.epistemic_sigma.data()[element] : 0, target,
                     separation};
  if (raw.quantiles.defined()) {
    const double* first = raw.quantiles.data() + (element * quantile_count);
    point.quantiles.assign(first, first + quantile_count);
  }
  return point;
}

inline std::vector<HeldOutError> errors_of(const std::vector<HeldOutPoint>& points) {
  std::vector<HeldOutError> errors;
  errors.reserve(points.size());
  for (const HeldOutPoint& point : points) {
    const double epistemic = point.epistemic * point.epistemic;
    errors.push_back(
        {point.squared_error(), std::max((point.sigma * point.sigma) - epistemic, 0.0), epistemic});
  }
  return errors;
}

inline std::vector<double> sorted_by_point(const HeldOutPoints& points,
                                           FunctionRef<double(const Separation&)> measure) {
  std::vector<double> values;
  for (const auto& of_output : points) {
    for (const HeldOutPoint& point : of_output) values.push_back(measure(point.separation));
  }
  std::sort(values.begin(), values.end());
  return values;
}

/// The mean of the squared errors over their variances, and of the logarithms of those.
struct GaussianFit {
  double count = 0;
  double squares = 0;
  double log_variances = 0;

  void add(double squared_error, double variance) {
    count += 1;
    squares += squared_error / variance;
    log_variances += std::log(variance);
  }
  double mean_square() const { return std::max(squares / std::max(count, 1.0), 1e-12); }
  /// Twice the sum of the NLL once sigma is scaled, without its constant.
  double twice_nll() const { return count > 0 ? log_variances + (count * std::log(mean_square())) : 0; }
};

class CalibrationFitter {
 public:
  /// `start` has each output's variance and growth, and the summary if novelty is on.
  CalibrationFitter(Calibration start, const HeldOutPoints& points)
      : result_(std::move(start)), points_(points) {}

  /// Sigma starts to grow as early as does not make the held-out targets less likely. If there are `noisy`
  /// points, they teach how fast it grows. `usual` are training rows' distances, in order, or empty.
  void fit_onset(const std::vector<HeldOutPoints>& noisy = {}, const std::vector<double>& usual = {}) {
    const std::vector<double> remoteness =
        sorted_by_point(points_, [](const Separation& one) { return one.remoteness(); });
    if (remoteness.empty()) return;
    const std::size_t kept = std::min<std::size_t>(remoteness.size(), 500);
    for (std::size_t k = 1; k <= kept; ++k)
      result_.novelty.held_out.push_back(remoteness[(k * remoteness.size() / kept) - 1]);

    const std::vector<double> distances =
        sorted_by_point(points_, [](const Separation& one) { return one.distance; });
    const auto quantile = [](const std::vector<double>& sorted, double level) {
      return sorted.empty()
                 ? 0
                 : sorted[static_cast<std::size_t>(level * static_cast<double>(sorted.size() - 1))];
    };
    for (std::size_t output = 0; output < points_.size(); ++output)
      prepare_growth(result_.outputs[output], points_[output], quantile(distances, 0.8));
    const double without_growth = mean_nll(false);
    for (const double level : {0.8, 0.9, 0.95, 0.99, 1.0}) {
      result_.novelty.onset = std::max(quantile(distances, level), quantile(usual, level));
      for (std::size_t output = 0; output < points_.size(); ++output) fit_growth(output, noisy);
      if (mean_nll(true) <= without_growth + 1e-3) break;
    }
  }

  /// Each output's own factor on sigma. With few points it stays near the one that all share.
  void fit_scales() {
    constexpr double weight_of_all = 5;
    GaussianFit as_given;
    GaussianFit all;
    for (std::size_t output = 0; output < points_.size(); ++output) {
      add_points(as_given, output, false);
      add_points(all, output, true);
    }
    std::vector<double> scales;
    for (std::size_t output = 0; output < points_.size(); ++output) {
      GaussianFit own{weight_of_all, weight_of_all * all.mean_square()};
      add_points(own, output, true);
      scales.push_back(std::sqrt(own.mean_square() / as_given.mean_square()));
    }
    for (std::size_t output = 0; output < scales.size(); ++output)
      result_.outputs[output].scale = scales[output];
  }

  /// With a range for each output.
  void fit_shapes(const std::vector<Range>& ranges) {
    for (std::size_t i = 0; i < points_.size(); ++i) {
      OutputCalibration& output = result_.outputs[i];
      if (points_[i].empty()) continue;
      const bool has_quantiles = !points_[i].front().quantiles.empty();
      const Range& range = ranges[i];
      output.shape = {.lower = range.lower, .upper = range.upper};
      output.lower_pile.exists = range.has_lower_pile;
      output.upper_pile.exists = range.has_upper_pile;
      if (!has_quantiles) fit_masses(output, points_[i]);

      const std::vector<double> errors = errors_in_sigmas(output, points_[i]);
      ErrorShape shape = fit_shape(errors, independent_share(errors) * static_cast<double>(errors.size()));
      // A quantile method's shape maps its own normal scores, and so keeps its spread.
      if (!has_quantiles) output.scale *= normalise(shape);
      shape.lower = range.lower;
      shape.upper = range.upper;
      output.shape = std::move(shape);
    }
  }

  const Calibration& result() const { return result_; }

 private:
  double added_at(const OutputCalibration& output, const HeldOutPoint& point) const {
    return output.added_sigma(sigma_at(output, point), point.separation.reach(result_.novelty.onset));
  }

  static double sigma_at(const OutputCalibration& output, const HeldOutPoint& point) {
    return output.corrected_sigma(point.sigma, point.epistemic);
  }

  void add_points(GaussianFit& fit, std::size_t i, bool grows) const {
    const OutputCalibration& output = result_.outputs[i];
    for (const HeldOutPoint& point : points_[i])
      fit.add(point.squared_error(),
              std::pow(sigma_at(output, point), 2) + (grows ? std::pow(added_at(output, point), 2) : 0));
  }

  double mean_nll(bool grows) const {
    double twice = 0;
    double count = 0;
    for (std::size_t output = 0; output < points_.size(); ++output) {
      GaussianFit fit;
      add_points(fit, output, grows);
      twice += fit.twice_nll();
      count += fit.count;
    }
    return twice / (2 * count);
  }

  /// Sets the usual sigma. Where nothing shows how errors grow, they are taken to grow by their own size with
  /// each usual distance.
  void prepare_growth(OutputCalibration& output, const std::vector<HeldOutPoint>& points,
                      double usual_distance) const {
    if (points.empty()) return;
    const auto count = static_cast<double>(points.size());
    double squares = 0;
    double logarithms = 0;
    for (const HeldOutPoint& point : points) {
      squares += point.squared_error() / count;
      logarithms += std::log(sigma_at(output, point)) / count;
    }
    // Noise in an image does as much harm where sigma is small.
    if (result_.novelty.summary.features != Features::patches) output.usual_sigma = std::exp(logarithms);
    // A network that is nearly exact has learnt how its function bends, and so bridges a small gap well.
    if (output.growth > 0) output.growth_within = std::min(60 * std::sqrt(squares) / output.growth, 1.0);
    if (output.growth == 0) output.growth = std::sqrt(squares) / std::max(usual_distance, 0.05);
  }

  /// The least growth that accounts for the errors at each level of noise that is mostly noticed.
  void fit_growth(std::size_t output, const std::vector<HeldOutPoints>& noisy) {
    double growth = 0;
    for (const HeldOutPoints& at_level : noisy) {
      double unexplained = 0;
      double squared_reach = 0;
      std::size_t noticed = 0;
      for (const HeldOutPoint& point : at_level[output]) {
        const double reach = point.separation.reach(result_.novelty.onset).length();
        if (point.separation.distance < 1.25 * result_.novelty.onset) continue;
        unexplained += point.squared_error() - std::pow(sigma_at(result_.outputs[output], point), 2);
        squared_reach += reach * reach;
        ++noticed;
      }
      if (unexplained > 0 && 2 * noticed > at_level[output].size())
        growth = std::max(growth, std::sqrt(unexplained / squared_reach));
    }
    if (growth > 0) result_.outputs[output].growth = growth;
  }

  static bool is_in_mass(const OutputCalibration& output, double target) {
    return (target == output.shape.lower && !output.lower_pile.log_odds.empty()) ||
           (target == output.shape.upper && !output.upper_pile.log_odds.empty());
  }

  static void fit_masses(OutputCalibration& output, const std::vector<HeldOutPoint>& points) {
    for (const double side : {-1, 1}) {
      Pile& pile = side < 0 ? output.lower_pile : output.upper_pile;
      const double bound = side < 0 ? output.shape.lower : output.shape.upper;
      if (!pile.exists) continue;
      std::vector<Pile::Terms> terms;
      std::vector<double> in_pile;
      for (const HeldOutPoint& point : points) {
        const double sigma = sigma_at(output, point);
        terms.push_back(Pile::terms(side * (bound - output.clear_of_bounds(point.mean, sigma)), sigma));
        in_pile.push_back(point.target == bound ? 1 : 0);
      }
      if (std::count(in_pile.begin(), in_pile.end(), 1) >= 10) pile.log_odds = fit_log_odds(terms, in_pile);
    }
    if (output.has_masses()) fit_rest(output, points);
  }

  /// The narrowing and the scale under which the targets outside the piles are likeliest.
  static void fit_rest(OutputCalibration& output, const std::vector<HeldOutPoint>& points) {
    OutputCalibration tried = output;
    tried.scale = 1;
    double least = infinity;
    for (const double narrowing : {-0.9, -0.5, 0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 256.0}) {
      tried.narrowing = narrowing;
      GaussianFit fit;
      for (const HeldOutPoint& point : points) {
        if (is_in_mass(tried, point.target)) continue;
        const Placing rest = tried.apart_from_piles(point.mean, sigma_at(tried, point)).placing;
        fit.add(std::pow(point.target - rest.location, 2), rest.scale * rest.scale);
      }
      if (fit.count < 10 || fit.twice_nll() >= least) continue;
      least = fit.twice_nll();
      output.narrowing = narrowing;
      output.scale = std::sqrt(fit.mean_square());
    }
  }

  std::vector<double> errors_in_sigmas(const OutputCalibration& output,
                                       const std::vector<HeldOutPoint>& points) const {
    std::vector<double> errors;
    for (const HeldOutPoint& point : points) {
      if (is_in_mass(output, point.target)) continue;
      const Placing rest = output.apart_from_piles(point.mean, sigma_at(output, point)).placing;
      const double sigma = std::hypot(rest.scale, added_at(output, point));
      if (point.quantiles.empty()) {
        errors.push_back((point.target - rest.location) / sigma);
      } else {
        const QuantileCurve curve{normal_quantiles(), point.quantiles, point.sigma, point.sigma};
        errors.push_back(curve.find(std::lerp(point.mean, point.target, point.sigma / sigma)).z);
      }
    }
    return errors;
  }

  Calibration result_;
  const HeldOutPoints& points_;
};

}  // namespace posta::detail

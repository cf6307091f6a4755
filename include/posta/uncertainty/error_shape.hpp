#pragma once

#include <cmath>
#include <vector>

#include "posta/core/settings.hpp"
#include "posta/uncertainty/marginal.hpp"

namespace posta::detail {

/// What the distributions of one output have in common: the shape of its errors, with mean 0 and variance 1,
/// and its bounds. By default, an unbounded Gaussian.
struct ErrorShape {
  /// A `QuantileCurve`'s knots. The first piece and the last go on for ever.
  std::vector<double> scores{-1, 1};
  std::vector<double> values{-1, 1};
  /// Of the value with its normal score.
  double correlation = 1;
  double lower = -infinity;
  double upper = infinity;

  bool is_bounded() const { return lower > -infinity || upper < infinity; }
  bool is_gaussian() const { return scores.size() == 2; }

  double slope_after(std::size_t k) const {
    return (values[k + 1] - values[k]) / (scores[k + 1] - scores[k]);
  }

  /// With that mean and sigma. Errors away from the data need not have the shape of those near it, so the
  /// share `growth` of sigma is a Gaussian's.
  QuantileCurve curve(double mean = 0, double sigma = 1, double growth = 0) const {
    const double own = std::sqrt(1 - (growth * growth));
    const double unit = sigma / std::sqrt(1 + (2 * own * growth * correlation));
    return {scores, values, slope_after(0), slope_after(scores.size() - 2), mean, unit * own, unit * growth};
  }
};

template <>
struct Fields<ErrorShape> {
  static void each(auto& self, const auto& visit) {
    visit("scores", self.scores);
    visit("values", self.values);
    visit("correlation", self.correlation);
    visit("lower", self.lower, IfAbsent{-infinity});
    visit("upper", self.upper, IfAbsent{infinity});
  }
};

inline const ErrorShape& gaussian_shape() {
  static const ErrorShape shape;
  return shape;
}

/// What turns an `ErrorShape` into one element's `Marginal`. Lengths are in sigmas from the element's mean,
/// so a prediction stays right if a user changes its units.
struct Placing {
  /// Where there are no bounds, this alone is kept.
  double growth = 0;
  double location = 0;
  double scale = 1;
  double lower = -infinity;
  double upper = infinity;
  double lower_mass = 0;
  double upper_mass = 0;
  /// Unless `stretch` is 0, these are a `QuantileCurve`'s, and `location` and `scale` are in its u.
  double shift = 0;
  double stretch = 0;

  static constexpr Index count = 7;
  static constexpr Index count_with_warp = 9;

  static Placing read(const double* kept, Index size) {
    if (size < count) return {kept[0]};
    Placing placing{kept[0], kept[1], kept[2], kept[3], kept[4], kept[5], kept[6]};
    if (size == count) return placing;
    placing.shift = kept[7];
    placing.stretch = kept[8];
    return placing;
  }

  /// A bound that is missing is kept as one very far away, so that all the numbers are finite.
  void write(double* kept, Index size = count) const {
    const std::array all{
        growth,     location, scale,  std::max(lower, -absent), std::min(upper, absent), lower_mass,
        upper_mass, shift,    stretch};
    std::copy_n(all.begin(), size, kept);
  }

  Marginal marginal(const ErrorShape& shape, double mean, double sigma) const {
    const auto bound = [&](double sigmas, double exact) {
      if (std::abs(sigmas) >= absent) return std::copysign(infinity, sigmas);
      // Rounding must not move a bound of 0.
      const double value = mean + (sigma * sigmas);
      return std::abs(value - exact) <= 1e-12 * (std::abs(mean) + std::abs(value)) ? exact : value;
    };
    QuantileCurve curve = stretch == 0 ? shape.curve(mean + (sigma * location), sigma * scale, growth)
                                       : shape.curve(location, scale, growth);
    if (stretch != 0) {
      curve.shift = bound(shift, 0);
      curve.stretch = sigma * stretch;
    }
    return {curve, bound(lower, shape.lower), bound(upper, shape.upper), lower_mass, upper_mass};
  }

 private:
  static constexpr double absent = 1e30;
};

}  // namespace posta::detail

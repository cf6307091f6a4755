#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "posta/core/shape.hpp"
#include "posta/kernels/scalar_math.hpp"

namespace posta::detail {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// A rough value from Abramowitz and Stegun's 26.2.23, and two steps of Halley's method. Levels of 0 and 1
/// give about ±37.
inline double normal_quantile(double level) {
  if (level == 0.5) return 0;
  const double tail = std::max(std::min(level, 1 - level), 1e-300);
  const double t = std::sqrt(-2 * std::log(tail));
  double z = ((2.515517 + (t * (0.802853 + (t * 0.010328)))) /
              (1 + (t * (1.432788 + (t * (0.189269 + (t * 0.001308))))))) -
             t;
  for (int step = 0; step < 2; ++step) {
    const double miss = (math::normal_cdf(z) - tail) / math::normal_density(z);
    z -= miss / (1 + (z * miss / 2));
  }
  return level < 0.5 ? z : -z;
}

/// The z within which a standard normal lies with probability `level`.
inline double central_half_width(double level) {
  return level >= 1 ? infinity : -normal_quantile((1 - level) / 2);
}

/// Quantiles are given at 0.005, 0.01, ... 0.995.
inline constexpr Index quantile_count = 199;

constexpr double quantile_level(Index k) { return static_cast<double>(k + 1) / (quantile_count + 1); }

/// A standard normal's quantiles at those levels.
inline const std::array<double, quantile_count>& normal_quantiles() {
  static const auto all = [] {
    std::array<double, quantile_count> z{};
    for (Index k = 0; k < quantile_count; ++k) z[k] = normal_quantile(quantile_level(k));
    return z;
  }();
  return all;
}

/// The integrals of 1, x and x² over part of a distribution.
struct Moments {
  double probability = 0;
  double sum = 0;
  double squares = 0;

  void add(const Moments& other, double weight = 1) {
    probability += weight * other.probability;
    sum += weight * other.sum;
    squares += weight * other.squares;
  }
  void add_point(double value, double weight) { add({1, value, value * value}, weight); }
  double deviation() const { return std::sqrt(std::max(squares - (sum * sum), 0.0)); }
};

/// A distribution, as its value against the normal score z of the level: straight from knot to knot, and
/// beyond them. A Gaussian is one straight line.
struct QuantileCurve {
  /// The knots, both in order.
  std::span<const double> scores;
  std::span<const double> values;
  double low_slope = 1;
  double high_slope = 1;
  /// The distribution is `location + scale * (the line through the knots) + gaussian * z`.
  double location = 0;
  double scale = 1;
  double gaussian = 0;
  /// Unless `stretch` is 0, that is u, and the value is `shift + stretch * sinh(u)`. `moments` are of u.
  double shift = 0;
  double stretch = 0;

  struct Place {
    double z;
    /// The value's derivative in z. The density there is the normal density of z over this.
    double slope;
  };

  double at(double z) const {
    return value_of(on_piece(std::ranges::upper_bound(scores, z) - scores.begin(), z));
  }

  /// At `normal_quantiles()`.
  std::array<double, quantile_count> at_each_level() const {
    std::array<double, quantile_count> all = normal_quantiles();
    Index piece = 0;
    double slope = slope_of(0);
    for (double& z : all) {
      while (piece < std::ssize(scores) && scores[piece] <= z) slope = slope_of(++piece);
      z = value_of(knot(start_of(piece)) + (slope * (z - scores[start_of(piece)])));
    }
    return all;
  }

  /// Where the curve is flat, the highest z, or with `lowest` the lowest.
  Place find(double value, bool lowest = false) const {
    double steepness = 1;
    if (stretch != 0) {
      steepness = std::hypot(stretch, value - shift);
      value = std::asinh((value - shift) / stretch);
    }
    Index piece = 0;
    for (Index end = std::ssize(scores); piece < end;) {
      const Index middle = (piece + end) / 2;
      if (lowest ? knot(middle) < value : knot(middle) <= value) {
        piece = middle + 1;
      } else {
        end = middle;
      }
    }
    const double slope = slope_of(piece);
    return {scores[start_of(piece)] + ((value - knot(start_of(piece))) / slope), slope * steepness};
  }

  /// Of the value less `centre`, where z is between `from` and `to`.
  Moments moments(double from, double to, double centre) const {
    Moments total;
    // No double can tell that anything lies further out.
    double low = std::max(from, -37.0);
    to = std::min(to, 37.0);
    for (Index piece = std::ranges::upper_bound(scores, low) - scores.begin(); low < to; ++piece) {
      const double high = piece < std::ssize(scores) ? std::min(scores[piece], to) : to;
      const double offset = on_piece(piece, 0) - centre;
      const double slope = slope_of(piece);
      const double at_low = math::normal_density(low);
      const double at_high = math::normal_density(high);
      const double share = math::normal_cdf(high) - math::normal_cdf(low);
      const double mean_z = at_low - at_high;
      const double mean_squared_z = share + (low * at_low) - (high * at_high);
      total.add(
          {share, (offset * share) + (slope * mean_z),
           (offset * offset * share) + (2 * offset * slope * mean_z) + (slope * slope * mean_squared_z)});
      low = high;
    }
    return total;
  }

 private:
  // Piece k ends at knot k, so the first and the last are the tails.
  static Index start_of(Index piece) { return std::max<Index>(piece - 1, 0); }

  double value_of(double u) const {
    return stretch == 0 ? u : std::clamp(shift + (stretch * std::sinh(u)), -1e300, 1e300);
  }

  double knot(Index k) const { return location + (scale * values[k]) + (gaussian * scores[k]); }

  double on_piece(Index piece, double z) const {
    return knot(start_of(piece)) + (slope_of(piece) * (z - scores[start_of(piece)]));
  }

  double slope_of(Index piece) const {
    if (piece == 0 || piece == std::ssize(scores))
      return (scale * (piece == 0 ? low_slope : high_slope)) + gaussian;
    return (scale * (values[piece] - values[piece - 1]) / (scores[piece] - scores[piece - 1])) + gaussian;
  }
};

}  // namespace posta::detail

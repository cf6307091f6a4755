#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace posta::detail {

/// Places one axis's values between 0 and 1.
class Scale {
 public:
  explicit Scale(bool logarithmic) : logarithmic_(logarithmic) {}

  bool can_show(double value) const { return std::abs(value) < 1e300 && (!logarithmic_ || value > 0); }

  void include(double value) {
    if (!can_show(value)) return;
    least_ = std::min(least_, stretched(value));
    most_ = std::max(most_, stretched(value));
  }

  double place(double value) const { return (stretched(value) - low()) / (high() - low()); }
  bool spans(double value) const { return place(value) >= 0 && place(value) <= 1; }
  double value_at(double share) const { return unstretched(std::lerp(low(), high(), share)); }

  /// Round values, about five.
  std::vector<double> ticks() const {
    if (!logarithmic_ || high() - low() < 1) return even_ticks(value_at(0), value_at(1));
    std::vector<double> found;
    const int step = static_cast<int>(std::ceil((high() - low()) / 7));
    const bool powers_only = high() - low() >= 2.5;
    for (int power = static_cast<int>(std::floor(low())); power <= high(); power += step) {
      for (const double multiple : {1, 2, 5}) {
        const double value = multiple * std::pow(10, power);
        if ((multiple == 1 || !powers_only) && spans(value)) found.push_back(value);
      }
    }
    return found;
  }

 private:
  static std::vector<double> even_ticks(double from, double to) {
    double step = std::pow(10, std::floor(std::log10((to - from) / 7)));
    // From a power of ten to 2, 5 and 10 times it, until at most seven steps fit.
    for (const double factor : {2.0, 2.5, 2.0}) {
      if ((to - from) / step > 7) step *= factor;
    }
    std::vector<double> found;
    for (int k = 0; (std::ceil(from / step) + k) * step <= to; ++k)
      found.push_back((std::ceil(from / step) + k) * step);
    return found;
  }

  double stretched(double value) const { return logarithmic_ ? std::log10(value) : value; }
  double unstretched(double value) const { return logarithmic_ ? std::pow(10, value) : value; }

  double margin() const {
    const double size = std::max({std::abs(least_), std::abs(most_), 1e-200});
    if (most_ - least_ > 1e-9 * size) return (most_ - least_) / 25;
    // The values are all alike, and the axis still needs a length.
    return std::max(size / 10, logarithmic_ || size < 1e-100 ? 0.5 : 0);
  }
  bool is_empty() const { return least_ > most_; }
  double low() const { return is_empty() ? 0 : least_ - margin(); }
  double high() const { return is_empty() ? 1 : most_ + margin(); }

  bool logarithmic_;
  double least_ = std::numeric_limits<double>::infinity();
  double most_ = -std::numeric_limits<double>::infinity();
};

}  // namespace posta::detail

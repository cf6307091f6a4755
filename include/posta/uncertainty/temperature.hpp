#pragma once

#include <algorithm>
#include <cmath>

#include "posta/core/settings.hpp"

namespace posta {

/// The weights of the paper's two extra terms. With both 0 the loss is the Gaussian NLL.
struct Temperatures {
  double t2 = 0;
  double t3 = 0;
};

/// One temperature over a run: it moves geometrically from `start` at the first step to `end` at the last.
struct TemperatureSchedule {
  double start = 100;
  double end = 1e-3;
  /// Above 0, `fit` holds the temperature to at most this over the square of each batch's MSE.
  double cap = 0;

  static TemperatureSchedule constant(double value) { return {.start = value, .end = value}; }
  static TemperatureSchedule off() { return constant(0); }

  /// Steps count from 0.
  double operator()(Index step, Index steps) const {
    detail::require_within("temperature", "start", start, 0);
    if (start == 0 || start == end) return start;
    if (end <= 0 || !std::isfinite(end)) {
      detail::fail("temperature: exponential annealing cannot reach ", end,
                   "; end at a small positive value");
    }
    const double progress = static_cast<double>(step) / static_cast<double>(std::max<Index>(steps - 1, 1));
    return start * std::pow(end / start, std::clamp(progress, 0.0, 1.0));
  }
};

template <>
struct detail::Fields<TemperatureSchedule> {
  static void each(auto& self, const auto& visit) {
    visit("start", self.start);
    visit("end", self.end);
    visit("cap", self.cap, IfAbsent{0.0});
  }
};

}  // namespace posta

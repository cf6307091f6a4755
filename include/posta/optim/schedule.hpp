#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "posta/core/shape.hpp"

namespace posta {

/// A learning rate that rises linearly to `lr` over the first `warmup_steps`, then falls along half a cosine
/// to reach `final_lr` at step `steps`.
struct CosineSchedule {
  double lr = 1e-3;
  Index steps = 1;
  Index warmup_steps = 0;
  double final_lr = 0;

  /// Steps count from 0.
  double operator()(Index step) const {
    if (step < warmup_steps) return lr * static_cast<double>(step + 1) / static_cast<double>(warmup_steps);
    if (step >= steps) return final_lr;
    const double progress =
        static_cast<double>(step - warmup_steps) / static_cast<double>(steps - warmup_steps);
    return final_lr + ((lr - final_lr) * (1 + std::cos(std::numbers::pi * progress)) / 2);
  }
};

}  // namespace posta

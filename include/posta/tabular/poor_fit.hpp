#pragma once

#include <algorithm>
#include <cmath>
#include <string>

#include "posta/core/warn.hpp"
#include "posta/tabular/table_model.hpp"

namespace posta::detail {

/// Says where the out-of-fold rows show that a model is of no use, or its intervals too narrow.
[[gnu::cold]] inline void warn_of_poor_fit(const OutOfFold& out_of_fold, const TableParts& parts) {
  const auto& [prediction, truth] = out_of_fold;
  const auto [lower, upper] = prediction.interval(parts.level);
  ScalerFitter moments;
  moments.add(truth, presence_of(truth));
  const Tensor<double> constant = parts.past_constant.mean.defined()
                                      ? parts.past_constant.mean
                                      : moments.scaler().restore_means(Tensor<double>::zeros(truth.shape()));
  for (Index target = 0; const std::string& name : parts.schema.targets) {
    double rows = 0;
    double held = 0;
    double gain = 0;
    for (Index i = target++; i < truth.size(); i += truth.shape(1)) {
      const double value = truth.data()[i];
      if (std::isnan(value)) continue;
      rows += 1;
      held += lower.data()[i] <= value && value <= upper.data()[i] ? 1 : 0;
      gain += std::pow(constant.data()[i] - value, 2) - std::pow(prediction.mean.data()[i] - value, 2);
    }
    if (rows > 0 && gain <= 0) warn("the model predicts '", name, "' no better than a constant");
    const double by_chance = 3 * std::sqrt(parts.level * (1 - parts.level) / rows);
    if (held / rows < parts.level - std::max(by_chance, 0.1)) {
      warn("the ", 100 * parts.level, "% intervals of '", name, "' held only ", std::round(100 * held / rows),
           "% of the held-out rows, and may do no better on new ones");
    }
  }
}

}  // namespace posta::detail

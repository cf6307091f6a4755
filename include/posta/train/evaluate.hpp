#pragma once

#include "posta/metrics/metrics.hpp"
#include "posta/train/model.hpp"

namespace posta {

/// Scores a model on any data set, batch by batch, passing over what its mask hides.
template <class T>
Metrics evaluate(const Model<T>& model, const Dataset& data, const MetricOptions& options = {}) {
  MetricAccumulator metrics(options);
  detail::for_each_batch(data, 32, 0, {}, [&](const Batch& batch, std::span<const Index> /*rows*/) {
    metrics.add(model.predict(batch.inputs), batch.targets, batch.mask);
  });
  return metrics.result();
}

}  // namespace posta

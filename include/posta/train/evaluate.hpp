#pragma once

#include "posta/metrics/metrics.hpp"
#include "posta/train/model.hpp"

namespace posta {

/// Scores a model on any data set, batch by batch, passing over what its mask hides.
template <class T>
Metrics evaluate(const Model<T>& model, const Dataset& data, const MetricOptions& options = {}) {
  MetricAccumulator metrics(options);
  detail::for_each_batch(data, 32, 0, {}, [&](const Batch& batch, std::span<const Index> /*rows*/) {
    const Prediction prediction = model.predict(batch.inputs);
    // As in `fit`, one number a row may come with an axis or without.
    const auto aligned = [&](const Tensor<double>& given) {
      const Index rows = prediction.mean.shape(0);
      return prediction.mean.size() == rows && given.defined() && given.size() == rows
                 ? reshape(given, prediction.mean.shape())
                 : given;
    };
    metrics.add(prediction, aligned(batch.targets), aligned(batch.mask));
  });
  return metrics.result();
}

}  // namespace posta

#pragma once

#include <algorithm>

#include "posta/train/fitted.hpp"

namespace posta::detail {

/// Calls `use(begin, end)` for runs of the inputs' rows, which keeps the network's activations small however
/// many rows there are. Where it may, each thread takes its own runs through the whole network.
template <class T>
void for_row_chunks(const Fitted<T>& model, const Shape& inputs, FunctionRef<void(Index, Index)> use) {
  const Index rows = inputs[0];
  if (rows <= 1) return use(0, rows);
  // A GPU is waited for once a chunk.
  const Index most_rows = model.device == Device::cpu ? 1024 : 16384;
  const Index row_size = std::max<Index>(inputs.size() / rows, 1);
  Index chunk = std::clamp<Index>(32 * most_rows / row_size, 1, most_rows);
  const Index row_pixels = ceil_div(row_size, std::max<Index>(channels_of(inputs), 1));
  // The kernels share out a large image well, and one for each thread would multiply the memory.
  if (model.device != Device::cpu || !model.learner->predicts_rows_apart() || row_pixels > 32'768) {
    for (Index begin = 0; begin < rows; begin += chunk) use(begin, std::min(begin + chunk, rows));
    return;
  }
  // A thousand pixels' activations stay in the core's own cache from layer to layer. But each chunk reads
  // all the weights.
  const Index pixels = std::max<Index>(1024, model.weight_count / 48);
  chunk = std::clamp<Index>(pixels / row_pixels, 1, std::max(chunk, Index{2}));
  Index count = ceil_div(rows, chunk);
  if (count == 1) return use(0, rows);
  // With fewer chunks than threads, the kernels share out each.
  const Index threads = count < num_threads() ? 1 : num_threads();
  count = std::min(ceil_div(count, threads) * threads, rows);
  parallel_for(count, count / threads, [&](Index first, Index last) {
    for (Index i = first; i < last; ++i) use(rows * i / count, rows * (i + 1) / count);
  });
}

/// Calls `use(begin, end, prediction)` for runs of rows, perhaps from several threads.
template <class T>
void predict_in_parts(const Fitted<T>& model, const Tensor<double>& inputs,
                      FunctionRef<void(Index, Index, Prediction&)> use) {
  const auto finish = [&](Index begin, const Tensor<double>& rows, const Estimate<T>& estimate) {
    Prediction part = model.predict_calibrated(rows, estimate);
    // Finite inputs far outside the training data can still overflow the network.
    require_finite_from("predict: the predicted means", part.mean, begin);
    require_finite_from("predict: the predicted sigmas", part.sigma, begin);
    use(begin, begin + rows.shape(0), part);
  };
  for_row_chunks(model, inputs.shape(), [&](Index begin, Index end) {
    const Tensor<double> rows = view_rows(inputs, begin, end);
    require_finite_from("predict: the inputs", rows, begin);
    const Estimate<T> all = model.estimate_for(rows);
    // A prediction is several tensors of doubles, and so outgrows the cache sooner than the network does.
    const Index parts = std::min(all.mean.size() / 16'384, end - begin);
    if (parts < 2 || all.quantiles.defined() || model.device != Device::cpu) return finish(begin, rows, all);
    for (Index part = 0; part < parts; ++part) {
      const Index first = (end - begin) * part / parts;
      const auto some = [&, last = (end - begin) * (part + 1) / parts](const auto& x) {
        return x.defined() ? view_rows(x, first, last) : x;
      };
      finish(begin + first, some(rows), {some(all.mean), some(all.sigma), some(all.epistemic_sigma)});
    }
  });
}

}  // namespace posta::detail

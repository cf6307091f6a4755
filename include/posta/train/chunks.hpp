#pragma once

#include <algorithm>

#include "posta/train/fitted.hpp"

namespace posta::detail {

/// Few enough rows to keep the network's activations small. A method that samples draws for each chunk, so
/// another number would change its predictions.
inline Index most_rows_in_chunk(const Shape& inputs, Device device) {
  // A GPU is waited for once a chunk.
  const Index most = device == Device::cpu ? 1024 : 16384;
  return std::clamp<Index>(32 * most / std::max<Index>(axes_of(inputs, 1).size(), 1), 1, most);
}

/// Into how many equal chunks threads divide the rows; 0 if they should not.
inline Index shared_chunk_count(const Shape& inputs, Index weights) {
  // So many pixels' activations stay in the core's own cache from layer to layer.
  constexpr Index cached_pixels = 1024;
  // But each chunk reads all the weights, which is worth it only for enough pixels.
  constexpr Index weights_a_pixel = 48;
  // The kernels share out a larger image well, and one for each thread would multiply the memory.
  constexpr Index most_pixels = 32'768;
  const Index pixels = std::max<Index>(axes_of(inputs, 1, inputs.rank() - 1).size(), 1);
  if (pixels > most_pixels) return 0;
  const Index rows = std::clamp<Index>(std::max(cached_pixels, weights / weights_a_pixel) / pixels, 1,
                                       most_rows_in_chunk(inputs, Device::cpu));
  const Index count = ceil_div(inputs[0], rows);
  if (count == 1 || count < num_threads()) return count;
  return std::min(ceil_div(count, num_threads()) * num_threads(), inputs[0]);
}

/// Calls `use(begin, end)` for runs of the inputs' rows. Where it may, each thread takes its own runs through
/// the whole network.
template <class T>
void for_row_chunks(const Fitted<T>& model, const Shape& inputs, FunctionRef<void(Index, Index)> use) {
  const Index rows = inputs[0];
  if (rows <= 1) return use(0, rows);
  const bool apart = model.device == Device::cpu && model.learner->predicts_rows_apart();
  if (const Index count = apart ? shared_chunk_count(inputs, model.weight_count) : 0; count > 0) {
    // With fewer chunks than threads, the kernels share out each.
    return parallel_for(count, count > 1 && count >= num_threads() ? 1 : count, [&](Index first, Index last) {
      for (Index i = first; i < last; ++i) use(rows * i / count, rows * (i + 1) / count);
    });
  }
  const Index chunk = most_rows_in_chunk(inputs, model.device);
  for (Index begin = 0; begin < rows; begin += chunk) use(begin, std::min(begin + chunk, rows));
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

#pragma once

#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "posta/uncertainty/points.hpp"

namespace posta::detail {

/// The last axis of a batch. With one axis, each row is a single number.
inline Index channels_of(const Shape& batch) { return batch.rank() < 2 ? 1 : batch[-1]; }

/// Calls `use(element, channel)` for each element of a batch that the mask keeps.
template <class Use>
void for_each_kept(const Shape& batch, const Tensor<double>& mask, const Use& use) {
  const MaskReader kept("data set", mask, batch);
  const Index channels = channels_of(batch);
  for (Index element = 0, size = batch.size(); element < size;) {
    for (Index channel = 0; channel < channels; ++channel, ++element) {
      if (kept.keeps(element)) use(element, channel);
    }
  }
}

/// Names the first value that is not finite. `rows` numbers the batch's rows, if they are not 0, 1, 2...
inline void require_finite(const std::string& what, const Tensor<double>& values,
                           const Tensor<double>& mask = {}, std::span<const Index> rows = {}) {
  const double* data = values.data();
  for_each_kept(values.shape(), mask, [&](Index element, Index channel) {
    if (std::isfinite(data[element])) return;
    const Index row = element / (values.size() / values.shape(0));
    fail<DataError>(what, " hold ", std::isnan(data[element]) ? "NaN" : "an infinity", " in row ",
                    rows.empty() ? row : rows[row], ", channel ", channel, " (counting from 0)");
  });
}

/// Maps each channel to (value - offset) / scale. It computes in double, so that a large offset costs a
/// float network no precision.
struct Scaler {
  std::vector<double> offset;
  std::vector<double> scale;

  static Scaler identity(Index channels) { return {std::vector(channels, 0.0), std::vector(channels, 1.0)}; }

  Index channels() const { return std::ssize(offset); }

  void append(const Scaler& more) {
    offset.insert(offset.end(), more.offset.begin(), more.offset.end());
    scale.insert(scale.end(), more.scale.begin(), more.scale.end());
  }

  /// Elements that the mask drops become 0.
  template <class T>
  Tensor<T> standardize(const Tensor<double>& batch, const Tensor<double>& mask = {}) const {
    auto result = mask.defined() ? Tensor<T>::zeros(batch.shape()) : Tensor<T>::empty(batch.shape());
    for_each_kept(batch.shape(), mask, [&, from = batch.data(), to = result.data()](Index i, Index channel) {
      to[i] = static_cast<T>((from[i] - offset[channel]) / scale[channel]);
    });
    return result;
  }

  void restore_means(const Tensor<double>& batch) const {
    for_each_kept(batch.shape(), {}, [&, values = batch.data()](Index i, Index channel) {
      values[i] = (values[i] * scale[channel]) + offset[channel];
    });
  }

  /// A spread has no offset.
  void restore_sigmas(const Tensor<double>& batch, double factor) const {
    for_each_kept(batch.shape(), {}, [&, values = batch.data()](Index i, Index channel) {
      values[i] *= scale[channel] * factor;
    });
  }
};

/// Each channel's mean and deviation over any number of batches, by Welford's method.
class ScalerFitter {
 public:
  void add(const Tensor<double>& batch, const Tensor<double>& mask = {}) {
    channels_.resize(channels_of(batch.shape()));
    for_each_kept(batch.shape(), mask, [&, values = batch.data()](Index i, Index channel) {
      auto& [count, mean, squares] = channels_[channel];
      const double step = values[i] - mean;
      count += 1;
      mean += step / count;
      squares += step * (values[i] - mean);
    });
  }

  /// How many values it has seen.
  double count() const {
    double total = 0;
    for (const Moments& channel : channels_) total += channel.count;
    return total;
  }

  /// A channel that is constant, but for rounding, gets scale 1.
  Scaler scaler() const {
    Scaler fitted;
    for (const auto& [count, mean, squares] : channels_) {
      const double deviation = std::sqrt(squares / std::max(count, 1.0));
      if (!std::isfinite(deviation))
        fail<DataError>("channel ", fitted.channels(), " is too large to standardise");
      const bool varies = deviation > 4 * std::numeric_limits<double>::epsilon() * std::abs(mean);
      fitted.offset.push_back(mean);
      fitted.scale.push_back(varies ? deviation : 1);
    }
    return fitted;
  }

 private:
  struct Moments {
    double count = 0;
    double mean = 0;
    double squares = 0;
  };

  std::vector<Moments> channels_;
};

}  // namespace posta::detail

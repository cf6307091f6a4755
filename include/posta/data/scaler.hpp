#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <string_view>
#include <vector>

#include "posta/tensor/ranks.hpp"
#include "posta/uncertainty/points.hpp"

namespace posta::detail {

/// Calls `use(element, channel)` for each element of a batch that the mask keeps.
template <class Use>
void for_each_kept(const Shape& batch, const Tensor<double>& mask, const Use& use) {
  const MaskReader kept("data set", mask, batch);
  const Index channels = channels_of(batch);
  const auto visit = [&, size = batch.size()](const auto& keeps) {
    for (Index element = 0; element < size;) {
      for (Index channel = 0; channel < channels; ++channel, ++element) {
        if (keeps(element)) use(element, channel);
      }
    }
  };
  if (!mask.defined()) return visit([](Index /*element*/) { return true; });
  visit([&](Index element) { return kept.keeps(element); });
}

/// If so, every value is finite; and this is the quicker to find.
inline bool has_finite_sum(const Tensor<double>& values) {
  return std::isfinite(cpu::fold_contiguous<math::Add>(values.data(), values.size(), std::identity()));
}

/// Names the first value that is not finite. `rows` numbers the batch's rows, if they are not 0, 1, 2...
inline void require_finite(std::string_view what, const Tensor<double>& values,
                           const Tensor<double>& mask = {}, std::span<const Index> rows = {}) {
  if (has_finite_sum(values)) return;
  const double* data = values.data();
  for_each_kept(values.shape(), mask, [&](Index element, Index channel) {
    if (std::isfinite(data[element])) return;
    const Index row = element / (values.size() / values.shape(0));
    fail<DataError>(what, " hold ", std::isnan(data[element]) ? "NaN" : "an infinity", " in row ",
                    rows.empty() ? row : rows[row], ", channel ", channel, " (counting from 0)");
  });
}

/// For rows that are numbered from `first`.
inline void require_finite_from(std::string_view what, const Tensor<double>& values, Index first) {
  if (has_finite_sum(values)) return;
  std::vector<Index> rows(values.shape(0));
  std::iota(rows.begin(), rows.end(), first);
  require_finite(what, values, {}, rows);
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
    Tensor<T> all = convert<T>(batch, [&](Index c) { return Line{offset[c], 1 / scale[c], 0}; });
    if (!mask.defined()) return all;
    auto kept = Tensor<T>::zeros(batch.shape());
    for_each_kept(batch.shape(), mask,
                  [from = all.data(), to = kept.data()](Index i, Index /*channel*/) { to[i] = from[i]; });
    return kept;
  }

  template <class T>
  Tensor<double> restore_means(const Tensor<T>& batch) const {
    return convert<double>(batch, [&](Index c) { return Line{0, scale[c], offset[c]}; });
  }

  /// A spread has no offset.
  template <class T>
  Tensor<double> restore_sigmas(const Tensor<T>& batch, double factor) const {
    return convert<double>(batch, [&](Index c) { return Line{0, scale[c] * factor, 0}; });
  }

 private:
  /// (x - origin) * slope + height.
  struct Line {
    double origin;
    double slope;
    double height;
  };

  template <class To, class From>
  static Tensor<To> convert(const Tensor<From>& batch, const auto& line_of) {
    auto result = Tensor<To>::empty(batch.shape());
    const Index channels = channels_of(batch.shape());
    const From* from = batch.data();
    To* to = result.data();
    const Index size = batch.size();
    const auto along = [](double x, double origin, double slope, double height) {
      return static_cast<To>(((x - origin) * slope) + height);
    };
    constexpr Index run = 8;
    const Index whole = size < 8 * run ? 0 : size - (size % run);
    if (whole > 0) {
      // The lines repeat past the last channel, so that a run may start at any and still be one vector.
      const Index count = channels + run;
      const auto table = allocate<double>(3 * count);
      double* origins = table.get();
      double* slopes = origins + count;
      double* heights = slopes + count;
      for (Index i = 0, c = 0; i < count; ++i, c = c + 1 == channels ? 0 : c + 1) {
        const Line line = line_of(c);
        origins[i] = line.origin;
        slopes[i] = line.slope;
        heights[i] = line.height;
      }
      const Index step = run % channels;
      for (Index i = 0, c = 0; i < whole; i += run, c += c + step < channels ? step : step - channels) {
        std::array<To, run> values;
#pragma GCC unroll 8
        for (Index k = 0; k < run; ++k)
          values[k] = along(from[i + k], origins[c + k], slopes[c + k], heights[c + k]);
#pragma GCC unroll 8
        for (Index k = 0; k < run; ++k) to[i + k] = values[k];
      }
    }
    for (Index i = whole, c = i == 0 ? 0 : i % channels; i < size; ++i, c = c + 1 == channels ? 0 : c + 1) {
      const Line line = line_of(c);
      to[i] = along(from[i], line.origin, line.slope, line.height);
    }
    return result;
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

  /// Adds what the other ranks have seen.
  void pool(Ranks& ranks, Index channels) {
    if (ranks.size() == 1) return;
    channels_.resize(channels);
    // The second pass, about the first one's means, cancels their rounding.
    std::vector<Moments> pooled(channels);
    for (int pass = 0; pass < 2; ++pass) {
      std::vector<double> sums;
      for (Index c = 0; c < channels; ++c) {
        const auto& [count, mean, squares] = channels_[c];
        const double gap = count == 0 ? 0 : mean - pooled[c].mean;
        sums.insert(sums.end(), {count, count * gap, squares + (count * gap * gap)});
      }
      ranks.sum(sums);
      for (const double* sum = sums.data(); auto& [count, mean, squares] : pooled) {
        count = sum[0];
        const double gap = sum[1] / std::max(count, 1.0);
        mean += gap;
        squares = std::max(sum[2] - (count * gap * gap), 0.0);
        sum += 3;
      }
    }
    channels_ = pooled;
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

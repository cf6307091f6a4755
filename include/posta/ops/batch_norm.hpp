#pragma once

#include <array>
#include <limits>

#include "posta/kernels/columns.hpp"
#include "posta/ops/norm.hpp"

// Batch normalisation, which reads its input three times forward and saves nothing else of that size.
namespace posta::detail {

template <class T, class Function, std::size_t N, std::size_t P>
ColumnExpression<T, Function, N, P> by_columns(Function function, const std::array<Tensor<T>, N>& matrices,
                                               const std::array<Tensor<T>, P>& vectors) {
  const Index columns = vectors[0].size();
  ColumnExpression<T, Function, N, P> expression{function, {}, {}, matrices[0].size() / columns, columns};
  for (std::size_t i = 0; i < N; ++i) expression.matrices[i] = matrices[i].data();
  for (std::size_t i = 0; i < P; ++i) expression.vectors[i] = vectors[i].data();
  return expression;
}

template <class T, class Function, std::size_t N, std::size_t P>
Tensor<T> map_columns(Function function, const std::array<Tensor<T>, N>& matrices,
                      const std::array<Tensor<T>, P>& vectors) {
  auto output = Tensor<T>::empty(matrices[0].shape(), matrices[0].device());
  launch(output.device(),
         MapColumns<T, Function, N, P>{by_columns(function, matrices, vectors), output.data()});
  return output;
}

template <class T, class Function, std::size_t N, std::size_t P>
Tensor<T> sum_columns(Function function, const std::array<Tensor<T>, N>& matrices,
                      const std::array<Tensor<T>, P>& vectors) {
  auto output = Tensor<T>::empty(vectors[0].shape(), vectors[0].device());
  launch(output.device(),
         SumColumns<T, Function, N, P>{by_columns(function, matrices, vectors), output.data()});
  return output;
}

/// Of each channel, without history.
template <class T>
struct ChannelStatistics {
  Tensor<T> mean;
  Tensor<T> variance;
  /// Whether they are the input's own, so that its gradient passes through them.
  bool of_batch;
};

template <class T>
ChannelStatistics<T> batch_statistics(const Tensor<T>& x) {
  const Tensor<T> mean = mean_to(x, {x.shape(-1)});
  const Tensor<T> squares = sum_columns(math::SquaredDeviation{}, std::array{x}, std::array{mean});
  return {mean, squares * (static_cast<double>(mean.size()) / static_cast<double>(x.size())), true};
}

template <class T>
Tensor<T> batch_norm(const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias,
                     const ChannelStatistics<T>& statistics, double eps, bool relu) {
  common_device("BatchNorm", x, weight);
  const math::Rescale rescale{relu ? 0 : -std::numeric_limits<double>::infinity()};
  const Tensor<T> inverse_sigma = 1 / sqrt(statistics.variance + eps);
  // The running mean is copied, since a later training pass writes to it.
  const std::array map{statistics.mean.clone(), inverse_sigma * weight.detach(), bias.detach()};
  const double share =
      statistics.of_batch ? static_cast<double>(weight.size()) / static_cast<double>(x.size()) : 0;

  auto rule = [input = x.detach(), rescale, map, inverse_sigma, share](const Tensor<T>& gradient, auto& to) {
    const std::array operands{gradient, input};
    const Tensor<T> of_bias = sum_columns(math::RescaleSlopeInBias{rescale}, operands, map);
    const Tensor<T> of_weight =
        sum_columns(math::RescaleSlopeInScale{rescale}, operands, map) * inverse_sigma;
    if (to.wants(0)) {
      const std::array vectors{map[0], map[1], map[2], of_bias * share, of_weight * inverse_sigma * share};
      to.give(0, map_columns(math::RescaleSlopeInInput{rescale}, operands, vectors));
    }
    to.give(1, of_weight);
    to.give(2, of_bias);
  };
  return record("BatchNorm", map_columns(rescale, std::array{x}, map), {x, weight, bias}, std::move(rule));
}

}  // namespace posta::detail

#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include "posta/kernels/columns.hpp"
#include "posta/ops/norm.hpp"
#include "posta/tensor/ranks.hpp"

// Batch normalisation, which reads its input twice forward and twice backward, and saves no other tensor of
// that size.
namespace posta::detail {

template <class T, class Function, std::size_t N, std::size_t P>
ColumnExpression<T, Function, N, P> column_expression(Function function,
                                                      const std::array<Tensor<T>, N>& matrices,
                                                      const std::array<Tensor<T>, P>& vectors) {
  const Shape& shape = matrices[0].shape();
  ColumnExpression<T, Function, N, P> expression{function, {}, {}, row_count(shape), shape[-1]};
  std::ranges::transform(matrices, expression.matrices.begin(), &Tensor<T>::data);
  std::ranges::transform(vectors, expression.vectors.begin(), &Tensor<T>::data);
  return expression;
}

/// Fills and returns `output`, which may be one of the matrices.
template <class T, class Function, std::size_t N, std::size_t P>
Tensor<T> map_columns(Function function, const std::array<Tensor<T>, N>& matrices,
                      const std::array<Tensor<T>, P>& vectors, Tensor<T> output) {
  launch(output.device(),
         MapColumns<T, Function, N, P>{column_expression(function, matrices, vectors), output.data()});
  return output;
}

/// Writes the sums [terms, channels] of each of the function's terms.
template <class T, class Function, std::size_t N, std::size_t P>
SumColumns<T, Function, N, P> column_sums(Function function, const std::array<Tensor<T>, N>& matrices,
                                          const std::array<Tensor<T>, P>& vectors, const Tensor<T>& sums) {
  return {column_expression(function, matrices, vectors), sums.data()};
}

/// A batch norm layer's state, and the settings of one pass.
template <class T>
struct RunningStatistics {
  Tensor<T> mean;
  Tensor<T> variance;
  double eps;
  double momentum;
  /// Whether to normalise by the batch's statistics, and add them to these.
  bool training;
  /// In training, how many values a channel has on all ranks.
  double rows;
  Share share;
};

template <class T>
struct ChannelStatistics {
  Tensor<T> mean;
  Tensor<T> inverse_sigma;
  /// `inverse_sigma` times the weight.
  Tensor<T> scale;
};

template <class T>
ChannelStatistics<T> channel_statistics(const Tensor<T>& x, const Tensor<T>& weight,
                                        const RunningStatistics<T>& running) {
  const Index channels = weight.size();
  const Index rows = x.size() / channels;
  ChannelStatistics<T> found{empty_like(weight), empty_like(weight), empty_like(weight)};
  FindChannelStatistics<T> task{weight.data(),     running.mean.data(),        running.variance.data(),
                                found.mean.data(), found.inverse_sigma.data(), found.scale.data(),
                                running.eps,       running.momentum,           running.rows};
  const Device device = x.device();
  if (!running.training) {
    launch_each(device, channels, task);
    return found;
  }
  // Squares about any centre give the variance, but lose precision with its distance from the mean. The
  // mean of a sixteenth of the values is within four sigmas of the whole mean.
  const Index sampled = ceil_div(rows, 16);
  const Tensor<T> sum = empty_like(weight);
  const auto sums = Tensor<T>::empty({2, channels}, device);
  task.inverse_sample_count = 1 / running.share.total(sampled);
  task.sum = sum.data();
  task.deviations = sums.data();
  task.squares = sums.data() + channels;
  const Reduce<T, math::Add> sample{x.data(), sum.data(), 1, sampled, channels};
  const auto deviations =
      column_sums(math::DeviationAndSquare{task.inverse_sample_count}, std::array{x}, std::array{sum}, sums);
  if (running.share.ranks == nullptr) {
    launch(device, sample, deviations, ForEach<FindChannelStatistics<T>>{channels, task});
    return found;
  }
  launch(device, sample);
  running.share.add_others(sum);
  launch(device, deviations);
  running.share.add_others(sums);
  launch_each(device, channels, task);
  return found;
}

template <class T>
Tensor<T> unfused_batch_norm(const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias,
                             const RunningStatistics<T>& running, const ChannelStatistics<T>& found) {
  if (running.training && running.share.ranks != nullptr)
    fail("BatchNorm: it has no second derivative while ranks share its batch");
  const Tensor<T> z = running.training ? standardize("BatchNorm", x, weight.shape(), running.eps)
                                       : (x - found.mean) * found.inverse_sigma;
  return (z * weight) + bias;
}

template <class T>
Tensor<T> batch_norm(const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias,
                     const RunningStatistics<T>& running, bool relu) {
  common_device("BatchNorm", x, weight);
  const math::Rescale rescale{relu ? 0 : -std::numeric_limits<double>::infinity()};
  const auto statistics = channel_statistics(x, weight, running);
  if (runs_unfused(x, weight, bias))
    return activate(unfused_batch_norm(x, weight, bias, running, statistics),
                    relu ? Activation::relu : Activation::none);
  const std::array coefficients{statistics.mean, statistics.scale, bias.detach()};
  const T per_row = running.training ? 1 / static_cast<T>(running.rows) : 0;

  enum : std::uint8_t { x_input, weight_input, bias_input };
  auto rule = [input = x.detach(), rescale, coefficients, inverse_sigma = statistics.inverse_sigma, per_row,
               share = running.share](const Tensor<T>& gradient, auto& to) {
    to.refuse_to_record();
    // Before `operands`, whose copy of the gradient would make it count as shared.
    Tensor<T> of_input = to.wants(x_input) ? reuse_or_allocate(gradient) : Tensor<T>();
    const std::array operands{gradient, input};
    const Index channels = inverse_sigma.size();
    const auto sums = Tensor<T>::empty({2, channels}, gradient.device());
    Tensor<T> of_weight = empty_like(inverse_sigma);
    Tensor<T> of_bias = empty_like(inverse_sigma);
    const Tensor<T> terms = empty_like(sums);
    const Tensor<T> mean_term = view(terms, {channels});
    const Tensor<T> variance_term = view(terms, {channels}, channels);
    const FindChannelGradients<T> task{sums.data(),      sums.data() + channels, inverse_sigma.data(),
                                       per_row,          of_weight.data(),       of_bias.data(),
                                       mean_term.data(), variance_term.data()};
    launch(gradient.device(),
           column_sums(math::RescaleSlopeInBiasAndScale{rescale}, operands, coefficients, sums),
           ForEach<FindChannelGradients<T>>{channels, task});
    // Another rank may want the input's gradient even if this one does not.
    if (per_row > 0) share.add_others(terms);
    if (to.wants(x_input)) {
      // A borrowed row had no part in the statistics.
      if (share.is_borrowed) terms.fill(0);
      const std::array vectors{coefficients[0], coefficients[1], coefficients[2], mean_term, variance_term};
      to.give(x_input,
              map_columns(math::RescaleSlopeInInput{rescale}, operands, vectors, std::move(of_input)));
    }
    to.give(weight_input, std::move(of_weight));
    to.give(bias_input, std::move(of_bias));
  };
  return record("BatchNorm", map_columns(rescale, std::array{x}, coefficients, empty_like(x)),
                {x, weight, bias}, std::move(rule));
}

}  // namespace posta::detail

#pragma once

#include <tuple>

#include "posta/cuda/reduce.hpp"
#include "posta/kernels/norm.hpp"

// Batch norm's sums. The thread that finishes a channel's sums also does what follows from them.

namespace posta::detail::cuda {

struct Nothing {
  __device__ void operator()(Index /*column*/) const {}
};

template <class T, class Function, std::size_t N, std::size_t P, class Then>
struct FoldExpression : FoldJob<T, math::Add, Function::terms> {
  using Total = std::array<Pack<T>, Function::terms>;

  SumColumns<T, Function, N, P> sum;
  Runs columns;
  Then then;

  __device__ Total at(Index unit, Index row) const {
    Total terms{};
    evaluate(sum.expression, (row * columns.size) + columns[unit].first, columns[unit],
             [&](int lane, const std::array<T, Function::terms>& values) {
               for (int term = 0; term < Function::terms; ++term) terms[term][lane] = values[term];
             });
    return terms;
  }

  __device__ void finish(Index unit, const Total& total) const {
    const Run run = columns[unit];
    for (int term = 0; term < Function::terms; ++term)
      run.store(sum.output + (term * columns.size) + run.first, total[term]);
    for (int lane = 0; lane < run.count; ++lane) then(run.first + lane);
  }
};

template <class T, class Function, std::size_t N, std::size_t P, class Then = Nothing>
void run(const SumColumns<T, Function, N, P>& sum, const Then& then = {}) {
  const Runs columns = runs_of(sum.expression.columns);
  fold({columns.count(), sum.expression.rows, columns.count()},
       FoldExpression<T, Function, N, P, Then>{{}, sum, columns, then});
}

template <class T, class Function, std::size_t N, std::size_t P, class Task>
void run(const std::tuple<SumColumns<T, Function, N, P>, ForEach<Task>>& passes) {
  run(std::get<0>(passes), std::get<1>(passes).task);
}

/// Sums about the first row, in double, need no pass to find a centre. They are then moved to one near the
/// mean.
template <class T>
struct FoldMoments : FoldJob<double, math::Add, 2> {
  const T* x;
  Runs columns;
  T* sample_sum;
  T* moments;
  FindChannelStatistics<T> then;

  __device__ Total at(Index unit, Index row) const {
    const Run run = columns[unit];
    const Pack<T> origin = run.load(x + run.first);
    const Pack<T> values = run.load(x + (row * columns.size) + run.first);
    Total terms{};
    run.each([&](int lane) {
      terms[0][lane] = static_cast<double>(values[lane]) - origin[lane];
      terms[1][lane] = terms[0][lane] * terms[0][lane];
    });
    return terms;
  }

  __device__ void finish(Index unit, const Total& total) const {
    const Run run = columns[unit];
    run.each([&](int lane) {
      const Index column = run.first + lane;
      const double origin = x[column];
      const double sum = total[0][lane];
      sample_sum[column] = static_cast<T>((origin + (sum / then.count)) / then.inverse_sample_count);
      const double shift = (static_cast<T>(then.inverse_sample_count) * sample_sum[column]) - origin;
      moments[column] = static_cast<T>(sum - (then.count * shift));
      moments[columns.size + column] =
          static_cast<T>(total[1][lane] - (shift * ((2 * sum) - (then.count * shift))));
      then(column);
    });
  }
};

template <class T>
using BatchStatistics = std::tuple<Reduce<T, math::Add>, SumColumns<T, math::DeviationAndSquare, 1, 1>,
                                   ForEach<FindChannelStatistics<T>>>;

template <class T>
void run(const BatchStatistics<T>& passes) {
  const auto& [sample, sums, each] = passes;
  const Runs columns = runs_of(each.size);
  fold({columns.count(), sums.expression.rows, columns.count()},
       FoldMoments<T>{{}, sample.input, columns, sample.output, sums.output, each.task});
}

}  // namespace posta::detail::cuda

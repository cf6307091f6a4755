#pragma once

#include <cmath>

#include "posta/cuda/elementwise.hpp"
#include "posta/kernels/binary.hpp"

// Reductions, in passes whose order of addition depends on the shape alone.

namespace posta::detail::cuda {

/// The extent of an axis after the next pass. The plan takes the fewest passes in which no thread folds more
/// than 64 values, and spreads the work evenly among them.
inline Index parts_after_pass(Index extent) {
  int passes = 1;
  for (Index reach = 64; reach < extent; reach *= 64) ++passes;
  if (passes == 1) return 1;
  Index share = 2;
  while (std::pow(share, passes) < static_cast<double>(extent)) ++share;
  return ceil_div(extent, share);
}

/// From [outer, extent, inner] to [outer, parts, inner]. Parts interleave, so neighbours read neighbours.
template <class T, class Function>
struct FoldPart {
  Reduce<T, Function> reduce;
  Index parts;

  __device__ void operator()(Index i) const {
    const Index line = i / reduce.inner;
    const T* input = reduce.input + (line / parts * reduce.extent * reduce.inner) + (i % reduce.inner);
    auto total = static_cast<T>(Function::identity);
    POSTA_UNROLL_LOADS
    for (Index row = line % parts; row < reduce.extent; row += parts)
      total = Function{}(total, input[row * reduce.inner]);
    reduce.output[i] = total;
  }
};

template <class T, class Function>
void run(const Reduce<T, Function>& reduce) {
  const Index parts = parts_after_pass(reduce.extent);
  const Index size = reduce.outer * parts * reduce.inner;
  if (parts == 1) return for_each(size, FoldPart<T, Function>{reduce, 1});
  const auto partial = scratch<T>(size);
  for_each(size, FoldPart<T, Function>{
                     {reduce.input, partial.get(), reduce.outer, reduce.extent, reduce.inner}, parts});
  run(Reduce<T, Function>{partial.get(), reduce.output, reduce.outer, parts, reduce.inner});
}

/// Writes [parts, terms, columns].
template <class T, class Function, std::size_t N, std::size_t P>
struct SumPartOfColumn {
  SumColumns<T, Function, N, P> sum;
  Index parts;

  __device__ void operator()(Index i) const {
    const Index columns = sum.expression.columns;
    const Index part = i / columns;
    const Index column = i % columns;
    std::array<T, Function::terms> totals{};
    POSTA_UNROLL_LOADS
    for (Index row = part; row < sum.expression.rows; row += parts) {
      const auto values = evaluate(sum.expression, (row * columns) + column, column,
                                   std::make_index_sequence<N>(), std::make_index_sequence<P>());
      for (int term = 0; term < Function::terms; ++term) totals[term] += values[term];
    }
    for (int term = 0; term < Function::terms; ++term)
      sum.output[(((part * Function::terms) + term) * columns) + column] = totals[term];
  }
};

template <class T, class Function, std::size_t N, std::size_t P>
void run(const SumColumns<T, Function, N, P>& sum) {
  const Index columns = sum.expression.columns;
  const Index parts = parts_after_pass(sum.expression.rows);
  const auto partial = scratch<T>(parts * Function::terms * columns);
  for_each(parts * columns, SumPartOfColumn<T, Function, N, P>{{sum.expression, partial.get()}, parts});
  run(Reduce<T, math::Add>{partial.get(), sum.output, 1, parts, Function::terms * columns});
}

}  // namespace posta::detail::cuda

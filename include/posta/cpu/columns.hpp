#pragma once

#include <algorithm>
#include <utility>

#include "posta/cpu/lookahead.hpp"
#include "posta/cpu/reduce.hpp"
#include "posta/kernels/binary.hpp"
#include "posta/kernels/columns.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// Rows that stay in the first cache while their columns are visited one vector at a time.
inline Index rows_in_chunk(Index columns) {
  return std::clamp<Index>(1024 / std::max<Index>(columns, 1), 8, 128);
}

/// Calls `use(chunk, rows, column, value, count...)` for each vector of columns in each chunk of rows.
/// `value(row)` is the expression there, and `count` is given for a last, partial vector. `output` is null,
/// or a matrix that `use` writes.
template <class T, class Function, std::size_t N, std::size_t P, class Use>
void for_column_strips(const ColumnExpression<T, Function, N, P>& whole, const T* output, const Use& use) {
  using V = Simd<T>;
  const Index chunk_rows = rows_in_chunk(whole.columns);
  const auto visit_chunk = [&]<std::size_t... I, std::size_t... J>(Index chunk, std::index_sequence<I...>,
                                                                   std::index_sequence<J...>) {
    const auto local = whole;  // A copy, which writes cannot alias.
    const Index first = chunk * chunk_rows;
    for_vectors<T>(local.columns, [&](Index column, auto... count) {
      const auto load = [&](const T* row) { return V::load(row + column, count...); };
      const std::array<V, P> vectors{load(local.vectors[J])...};
      const auto value = [&](Index row) {
        return local.function(load(local.matrices[I] + ((first + row) * local.columns))..., vectors[J]...);
      };
      // The processor's own prefetching does not follow columns.
      const Index ahead = ((first + (2 * chunk_rows)) * local.columns) + (column * chunk_rows);
      for (const T* matrix : {local.matrices[I]..., output}) {
        if (matrix != nullptr)
          prefetch(matrix + ahead, std::min(chunk_rows * V::lanes, (local.rows * local.columns) - ahead));
      }
      use(chunk, std::min(chunk_rows, local.rows - first), column, value, count...);
    });
  };
  for_ranges(ceil_div(whole.rows, chunk_rows), grain_for(element_grain, chunk_rows * whole.columns),
             [&](Index begin, Index end) POSTA_FLATTEN {
               for (Index chunk = begin; chunk < end; ++chunk)
                 visit_chunk(chunk, std::make_index_sequence<N>(), std::make_index_sequence<P>());
             });
}

template <class T, class Function, std::size_t N, std::size_t P>
void run(const MapColumns<T, Function, N, P>& map) {
  for_column_strips(map.expression, map.output,
                    [&](Index chunk, Index rows, Index column, const auto& value, auto... count) {
                      const Index columns = map.expression.columns;
                      T* output = map.output + (chunk * rows_in_chunk(columns) * columns) + column;
                      for (Index row = 0; row < rows; ++row)
                        value(row).store(output + (row * columns), count...);
                    });
}

template <class T, class Function, std::size_t N, std::size_t P>
void run(const SumColumns<T, Function, N, P>& sum) {
  using V = Simd<T>;
  constexpr int terms = Function::terms;
  const Index columns = sum.expression.columns;
  const Index chunks = ceil_div(sum.expression.rows, rows_in_chunk(columns));
  const auto partial = allocate<T>(chunks * terms * columns);
  for_column_strips<T>(sum.expression, nullptr,
                       [&, columns](Index chunk, Index rows, Index column, const auto& value, auto... count) {
                         std::array<V, terms> totals;
                         totals.fill(V(0));
                         for (Index row = 0; row < rows; ++row) {
                           const std::array<V, terms> values = value(row);
                           unrolled<terms>([&](int i) { totals[i] = totals[i] + values[i]; });
                         }
                         unrolled<terms>([&](int i) {
                           totals[i].store(partial.get() + (((chunk * terms) + i) * columns) + column,
                                           count...);
                         });
                       });
  run(Reduce<T, math::Add>{partial.get(), sum.output, 1, chunks, terms * columns});
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

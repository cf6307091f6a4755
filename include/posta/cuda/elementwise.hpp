#pragma once

#include <utility>

#include "posta/cuda/launch.hpp"
#include "posta/kernels/columns.hpp"
#include "posta/kernels/movement.hpp"

namespace posta::detail::cuda {

template <class T, class Function, std::size_t N>
struct MapElement {
  Map<T, Function, N> map;

  template <std::size_t... I>
  __device__ T apply(const std::array<Index, N>& offsets, std::index_sequence<I...> /*inputs*/) const {
    return map.function(map.inputs[I][offsets[I]]...);
  }

  __device__ void operator()(Index i) const {
    map.output[i] = apply(map.layout.offsets(i), std::make_index_sequence<N>());
  }
};

template <class T, class Function, std::size_t N>
void run(const Map<T, Function, N>& map) {
  for_each(map.layout.size, MapElement<T, Function, N>{map});
}

template <class T, class Function, std::size_t N, std::size_t P, std::size_t... I, std::size_t... J>
__device__ auto evaluate(const ColumnExpression<T, Function, N, P>& expression, Index element, Index column,
                         std::index_sequence<I...> /*matrices*/, std::index_sequence<J...> /*vectors*/) {
  return expression.function(expression.matrices[I][element]..., expression.vectors[J][column]...);
}

template <class T, class Function, std::size_t N, std::size_t P>
struct MapInColumn {
  MapColumns<T, Function, N, P> map;

  __device__ void operator()(Index i) const {
    map.output[i] = evaluate(map.expression, i, i % map.expression.columns, std::make_index_sequence<N>(),
                             std::make_index_sequence<P>());
  }
};

template <class T, class Function, std::size_t N, std::size_t P>
void run(const MapColumns<T, Function, N, P>& map) {
  for_each(map.expression.rows * map.expression.columns, MapInColumn<T, Function, N, P>{map});
}

template <class T>
struct Lane {
  using Value = T;

  Index column;

  __device__ T load(const T* row) const { return row[column]; }
  __device__ void store(T* row, T value) const { row[column] = value; }
};

template <class T, class Task>
struct TaskInColumn {
  ForEachVector<T, Task> each;

  __device__ void operator()(Index i) const { each.task(i / each.columns, Lane<T>{i % each.columns}); }
};

template <class T, class Task>
void run(const ForEachVector<T, Task>& each) {
  for_each(each.rows * each.columns, TaskInColumn<T, Task>{each});
}

template <class T>
struct CopyElement {
  Copy<T> copy;

  __device__ void operator()(Index i) const {
    const std::array<Index, 2> offsets = copy.layout.offsets(i);
    copy.output[offsets[1]] = copy.input[offsets[0]];
  }
};

template <class T>
void run(const Copy<T>& copy) {
  for_each(copy.layout.size, CopyElement<T>{copy});
}

}  // namespace posta::detail::cuda

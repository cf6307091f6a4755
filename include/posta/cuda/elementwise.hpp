#pragma once

#include <tuple>
#include <utility>

#include "posta/cuda/movement.hpp"
#include "posta/kernels/columns.hpp"

namespace posta::detail::cuda {

template <class T, class Function, std::size_t N, std::size_t... I>
__device__ Pack<T> evaluate(const Map<T, Function, N>& map, Run run, std::index_sequence<I...> /*inputs*/) {
  const std::array<Index, N> offsets = map.layout.offsets(run.first);
  return run.map(map.function, run.load(map.inputs[I] + offsets[I], map.layout.strides[0][I])...);
}

template <class T, class Function, std::size_t N>
struct MapRun {
  Map<T, Function, N> map;

  __device__ Pack<T> values(Run run) const { return evaluate(map, run, std::make_index_sequence<N>()); }
  __device__ void operator()(Run run) const { run.store(map.output + run.first, values(run)); }
};

template <class T, class Function, std::size_t N>
MapRun<T, Function, N> task_of(const Map<T, Function, N>& map) {
  return {map};
}

template <class T>
CopyRun<T> task_of(const Copy<T>& copy) {
  return {copy};
}

template <class T, class Function, std::size_t N>
void run(const Map<T, Function, N>& map) {
  for_each(runs_of(map.layout.size, {map.layout.extents[0]}), task_of(map));
}

template <class First, class Second>
struct InTurn {
  First first;
  Second second;

  __device__ void operator()(Run run) const {
    first(run);
    second(run);
  }
};

template <class First, class... Others>
auto in_turn(const First& first, const Others&... others) {
  if constexpr (sizeof...(Others) == 0) {
    return first;
  } else {
    return InTurn<First, decltype(in_turn(others...))>{first, in_turn(others...)};
  }
}

/// Maps and copies of one size, in which an element needs only the same element of those before.
template <class First, class... Others>
void run(const std::tuple<First, Others...>& passes) {
  std::apply(
      [](const First& first, const Others&... others) {
        for_each(runs_of(first.layout.size, {first.layout.extents[0], others.layout.extents[0]...}),
                 in_turn(task_of(first), task_of(others)...));
      },
      passes);
}

template <class T, class Function, std::size_t N, std::size_t P, class Use, std::size_t... I,
          std::size_t... J>
__device__ void evaluate(const ColumnExpression<T, Function, N, P>& expression, Index element, Run columns,
                         const Use& use, std::index_sequence<I...> /*matrices*/,
                         std::index_sequence<J...> /*vectors*/) {
  const std::array<Pack<T>, N> matrices{columns.load(expression.matrices[I] + element)...};
  const std::array<Pack<T>, P> vectors{columns.load(expression.vectors[J] + columns.first)...};
  columns.each([&](int lane) { use(lane, expression.function(matrices[I][lane]..., vectors[J][lane]...)); });
}

/// Calls `use(lane, value)` for a run of columns, which starts at `element` of the matrices.
template <class T, class Function, std::size_t N, std::size_t P, class Use>
__device__ void evaluate(const ColumnExpression<T, Function, N, P>& expression, Index element, Run columns,
                         const Use& use) {
  evaluate(expression, element, columns, use, std::make_index_sequence<N>(), std::make_index_sequence<P>());
}

template <class T, class Function, std::size_t N, std::size_t P>
struct MapInColumns {
  MapColumns<T, Function, N, P> map;

  __device__ void operator()(Run run) const {
    Pack<T> values{};
    evaluate(map.expression, run.first, {run.first % map.expression.columns, run.count},
             [&](int lane, T value) { values[lane] = value; });
    run.store(map.output + run.first, values);
  }
};

template <class T, class Function, std::size_t N, std::size_t P>
void run(const MapColumns<T, Function, N, P>& map) {
  const Index columns = map.expression.columns;
  for_each(runs_of(map.expression.rows * columns, {columns}), MapInColumns<T, Function, N, P>{map});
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

}  // namespace posta::detail::cuda

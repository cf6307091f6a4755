#pragma once

#include <array>
#include <tuple>
#include <utility>

#include "posta/cpu/schedule.hpp"
#include "posta/cpu/simd.hpp"
#include "posta/kernels/elementwise.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// `function` over `length` elements. Each input's step is 1, or 0 to repeat its first element.
template <class T, class Function, std::size_t N>
[[gnu::flatten, gnu::noinline]] void map_stretch(Function function, std::array<const T*, N> inputs,
                                                 std::array<Index, N> steps, T* output, Index length) {
  using V = Simd<T>;
  // A repeated input is read from a vector's worth of copies, so that one loop serves every case.
  std::array<std::array<T, V::lanes>, N> repeated;
  for (std::size_t i = 0; i < N; ++i) {
    if (steps[i] != 0) continue;
    V::broadcast(inputs[i]).store(repeated[i].data());
    inputs[i] = repeated[i].data();
  }
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    Index done = 0;
    for (; done + V::lanes <= length; done += V::lanes) {
      function(V::load(inputs[I] + (done * steps[I]))...).store(output + done);
    }
    if (const Index rest = length - done; rest > 0) {
      function(V::load(inputs[I] + (done * steps[I]), rest)...).store(output + done, rest);
    }
  }(std::make_index_sequence<N>());
}

/// `function` over contiguous inputs.
template <class T, class Function, class... Inputs>
void transform(Function function, T* output, Index length, const Inputs*... inputs) {
  std::array<Index, sizeof...(Inputs)> steps{};
  steps.fill(1);
  map_stretch<T>(function, std::array{inputs...}, steps, output, length);
}

/// The part of a map that all functions share, and so is compiled once.
template <class T, std::size_t N>
[[gnu::noinline]] void walk_map(const Layout<N>& layout, const std::array<const T*, N>& starts,
                                FunctionRef<void(const std::array<const T*, N>&, Index, Index)> stretch) {
  for_stretches(layout, [&](Index position, const std::array<Index, N>& offsets, Index length) {
    std::array<const T*, N> inputs = starts;
    for (std::size_t i = 0; i < N; ++i) inputs[i] += offsets[i];
    stretch(inputs, position, length);
  });
}

template <class T, class Function, std::size_t N>
void run(const Map<T, Function, N>& map) {
  walk_map<T, N>(map.layout, map.inputs,
                 [&](const std::array<const T*, N>& inputs, Index position, Index length) {
                   map_stretch(map.function, inputs, map.layout.strides[0], map.output + position, length);
                 });
}

/// `Count` is empty for a whole vector.
template <class T, class... Count>
struct Lanes {
  using Value = Simd<T>;

  Index first;
  std::tuple<Count...> count;

  Value load(const T* row) const { return Value::load(row + first, std::get<Count>(count)...); }
  void store(T* row, Value value) const { value.store(row + first, std::get<Count>(count)...); }
};

/// The task is a copy, which its own writes cannot alias.
template <class T, class Task>
[[gnu::flatten, gnu::noinline]] void run_on_rows(const Task task, Index begin, Index end, Index columns) {
  constexpr Index lanes = Simd<T>::lanes;
  for (Index row = begin; row < end; ++row) {
    Index at = 0;
    for (; at + lanes <= columns; at += lanes) task(row, Lanes<T>{at, {}});
    if (at < columns) task(row, Lanes<T, Index>{at, {columns - at}});
  }
}

template <class T, class Task>
void run(const ForEachVector<T, Task>& each) {
  for_ranges(each.rows, grain_for(element_grain, each.columns * each.cost),
             [&](Index begin, Index end) { run_on_rows<T>(each.task, begin, end, each.columns); });
}

template <class Task>
void run(const ForEach<Task>& each) {
  parallel_for(each.size, element_grain, [&](Index begin, Index end) {
    const Task task = each.task;  // A local copy, which the task's own writes cannot alias.
    for (Index i = begin; i < end; ++i) task(i);
  });
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

#pragma once

#include <algorithm>
#include <span>

#include "posta/cpu/elementwise.hpp"
#include "posta/cpu/lookahead.hpp"
#include "posta/kernels/binary.hpp"
#include "posta/kernels/movement.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// Up to this many values are copied faster without memcpy.
inline constexpr Index short_run = 256;

template <class T>
[[gnu::always_inline]] inline void copy_run(const T* input, Index length, T* output) {
  if constexpr (std::floating_point<T>) {
    if (length <= short_run) return copy_values(input, length, output);
  }
  std::copy_n(input, length, output);
}

/// The layout of the first element of each stretch of the innermost axis.
inline Layout<2> without_innermost(Layout<2> layout) {
  layout.size = layout.size == 0 ? 0 : layout.size / layout.extents[0];
  std::shift_left(layout.extents.begin(), layout.extents.end(), 1);
  std::shift_left(layout.strides.begin(), layout.strides.end(), 1);
  --layout.rank;
  return layout;
}

/// For short contiguous runs, such as a pixel's channels when tensors are joined or split along them.
template <class T>
void copy_short_runs(const Copy<T>& copy) {
  constexpr Index lead = 24;
  const Layout<2> outer = without_innermost(copy.layout);
  for_stretches(
      outer,
      [&, count = copy.layout.extents[0]](Index /*position*/, const std::array<Index, 2>& offsets,
                                          Index length) {
        const auto [input_step, output_step] = outer.strides[0];
        const T* input = copy.input + offsets[0];
        T* output = copy.output + offsets[1];
        for (Index i = 0; i < length; ++i) {
          if (i + lead < length) {
            prefetch(input + ((i + lead) * input_step), count);
            prefetch(output + ((i + lead) * output_step), count);
          }
          copy_run(input + (i * input_step), count, output + (i * output_step));
        }
      },
      grain_for(element_grain, copy.layout.extents[0]));
}

/// Where the innermost axes are as short as a pixel's colours, the loops go round the next one instead.
template <class T>
void copy_short_stretches(const Copy<T>& copy) {
  constexpr Index most = 64;
  std::array<std::array<Index, 2>, most> within;
  within[0] = {};
  Index count = 1;
  Layout<2> outer = copy.layout;
  for (; outer.rank > 1 && outer.extents[0] <= 8 && count * outer.extents[0] <= most;
       outer = without_innermost(outer)) {
    for (Index i = count; i < count * outer.extents[0]; ++i)
      within[i] = {within[i - count][0] + outer.strides[0][0], within[i - count][1] + outer.strides[0][1]};
    count *= outer.extents[0];
  }
  for_stretches(
      outer,
      [&](Index /*position*/, const std::array<Index, 2>& offsets, Index length) {
        const auto [input_step, output_step] = outer.strides[0];
        // A few at a time, so that all of a cache line is used before it is evicted.
        for (Index first = 0; first < length; first += 64) {
          const Index rest = std::min<Index>(length - first, 64);
          for (Index inner = 0; inner < count; ++inner) {
            const T* input = copy.input + offsets[0] + within[inner][0] + (first * input_step);
            T* output = copy.output + offsets[1] + within[inner][1] + (first * output_step);
#pragma GCC unroll 4
            for (Index i = 0; i < rest; ++i) output[i * output_step] = input[i * input_step];
          }
        }
      },
      grain_for(element_grain, count));
}

template <class T>
void run(const Copy<T>& copy) {
  const Index input_step = copy.layout.strides[0][0];
  const Index output_step = copy.layout.strides[0][1];
  const bool contiguous = input_step == 1 && output_step == 1;
  if (copy.layout.rank > 1 && copy.layout.extents[0] <= (contiguous ? 4 : 8))
    return copy_short_stretches(copy);
  if (copy.layout.rank > 1 && contiguous && copy.layout.extents[0] <= short_run) return copy_short_runs(copy);
  for_stretches(copy.layout, [&](Index /*position*/, const std::array<Index, 2>& offsets, Index length) {
    const T* input = copy.input + offsets[0];
    T* output = copy.output + offsets[1];
    if (contiguous) {
      std::copy_n(input, length, output);
    } else {
      for (Index i = 0; i < length; ++i) output[i * output_step] = input[i * input_step];
    }
  });
}

template <class T>
void run(const Pad<T>& pad) {
  const Index size = pad.rows * pad.width;
  run(ForEach<Fill<T>>{size, {pad.output, pad.value}});
  run(Copy<T>{pad.part, pad.output + pad.before,
              make_layout<2>({pad.rows, pad.length}, {Strides{pad.length, 1}, Strides{pad.width, 1}})});
  if constexpr (std::floating_point<T>) {
    if (pad.addend != nullptr)
      run(Map<T, math::Add, 2>{{}, {pad.addend, pad.output}, pad.output, flat_layout<2>(size, {size, size})});
  }
}

inline void check_indices(const char* operation, const Selection& selection) {
  for (const Index index : std::span(selection.indices, selection.count)) {
    if (index < 0 || index >= selection.extent) {
      fail<ShapeError>(operation, ": index ", index, " is outside an axis of extent ", selection.extent);
    }
  }
}

template <class T>
void run(const Gather<T>& gather) {
  const Selection& at = gather.selection;
  check_indices("index_select", at);
  parallel_for(at.outer * at.count, grain_for(element_grain, at.inner), [&](Index begin, Index end) {
    for (Index item = begin; item < end; ++item) {
      const Index row = (item / at.count * at.extent) + at.indices[item % at.count];
      copy_run(gather.table + (row * at.inner), at.inner, gather.picked + (item * at.inner));
    }
  });
}

/// Each thread owns a range of the table's rows, so sums keep their order and need no atomics.
template <class T>
void run(const ScatterAdd<T>& scatter) {
  const Selection& at = scatter.selection;
  check_indices("index_sum", at);
  const Index cost = at.outer * at.count * at.inner / std::max<Index>(at.extent, 1);
  for_ranges(at.extent, grain_for(element_grain, cost), [&](Index begin, Index end) {
    for (Index outer = 0; outer < at.outer; ++outer) {
      for (Index i = 0; i < at.count; ++i) {
        if (at.indices[i] < begin || at.indices[i] >= end) continue;
        T* row = scatter.table + (((outer * at.extent) + at.indices[i]) * at.inner);
        transform(math::Add{}, row, at.inner, row, scatter.picked + (((outer * at.count) + i) * at.inner));
      }
    }
  });
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

#pragma once

#include "posta/cuda/groupings.hpp"
#include "posta/cuda/pack.hpp"
#include "posta/kernels/binary.hpp"
#include "posta/kernels/movement.hpp"

// The kernels that may write indices, and so must say where.

namespace posta::detail::cuda {

template <class T>
void note_write(const T* output, Index size) {
  if constexpr (std::same_as<T, Index>) groupings().note_write(output, size * sizeof(Index));
}

template <class T>
struct FillRun {
  Fill<T> fill;

  __device__ void operator()(Run run) const { run.store(fill.output + run.first, run.load(&fill.value, 0)); }
};

template <class T>
void run(const ForEach<Fill<T>>& each) {
  note_write(each.task.output, each.size);
  for_each(runs_of(each.size), FillRun<T>{each.task});
}

template <class From, class To>
struct ConvertRun {
  Convert<From, To> convert;

  __device__ void operator()(Run run) const {
    const Pack<From> given = run.load(convert.input + run.first);
    Pack<To> converted{};
    run.each([&](int lane) { converted[lane] = static_cast<To>(given[lane]); });
    run.store(convert.output + run.first, converted);
  }
};

template <class From, class To>
void run(const ForEach<Convert<From, To>>& each) {
  note_write(each.task.output, each.size);
  for_each(runs_of(each.size), ConvertRun<From, To>{each.task});
}

template <class T>
struct CopyRun {
  Copy<T> copy;

  __device__ void operator()(Run run) const {
    const std::array<Index, 2> offsets = copy.layout.offsets(run.first);
    const std::array<Index, 2>& strides = copy.layout.strides[0];
    run.store(copy.output + offsets[1], run.load(copy.input + offsets[0], strides[0]), strides[1]);
  }
};

template <class T>
void run(const Copy<T>& copy) {
  const Layout<2>& layout = copy.layout;
  if (layout.size == 0) return;
  note_write(copy.output, layout.offsets(layout.size - 1)[1] + 1);
  for_each(runs_of(layout.size, {layout.extents[0]}), CopyRun<T>{copy});
}

template <class T>
struct PadRun {
  Pad<T> pad;

  __device__ void operator()(Run run) const {
    const Index within = (run.first % pad.width) - pad.before;
    Pack<T> values = within >= 0 && within < pad.length
                         ? run.load(pad.part + (run.first / pad.width * pad.length) + within)
                         : run.load(&pad.value, 0);
    if (pad.addend != nullptr) values = run.map(math::Add{}, values, run.load(pad.addend + run.first));
    run.store(pad.output + run.first, values);
  }
};

template <class T>
void run(const Pad<T>& pad) {
  note_write(pad.output, pad.rows * pad.width);
  for_each(runs_of(pad.rows * pad.width, {pad.width, pad.before, pad.length}), PadRun<T>{pad});
}

template <class T>
struct GatherRun {
  Gather<T> gather;
  Bounds bounds;

  __device__ void operator()(Run run) const {
    const Selection& at = gather.selection;
    const Index item = run.first / at.inner;
    const Index index = at.indices[item % at.count];
    const Index row = (item / at.count * at.extent) + index;
    run.store(
        gather.picked + run.first,
        bounds.admit(index) ? run.load(gather.table + (row * at.inner) + (run.first % at.inner)) : Pack<T>{});
  }
};

template <class T>
void run(const Gather<T>& gather) {
  const Selection& at = gather.selection;
  const Index size = at.outer * at.count * at.inner;
  note_write(gather.picked, size);
  for_each(runs_of(size, {at.inner}), GatherRun<T>{gather, {at.extent}});
}

}  // namespace posta::detail::cuda

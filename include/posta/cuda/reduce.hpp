#pragma once

#include <tuple>

#include "posta/cuda/elementwise.hpp"
#include "posta/cuda/fold.hpp"

namespace posta::detail::cuda {

/// A unit is a run of the innermost axis.
template <class T, class Function>
struct FoldColumns : FoldJob<T, Function> {
  Reduce<T, Function> reduce;
  Runs units;

  __device__ std::array<Pack<T>, 1> at(Index unit, Index row) const {
    const Run run = units[unit];
    const Index line = (run.first / reduce.inner * reduce.extent) + row;
    return {run.load(reduce.input + (line * reduce.inner) + (run.first % reduce.inner))};
  }

  __device__ void finish(Index unit, const std::array<Pack<T>, 1>& total) const {
    units[unit].store(reduce.output + units[unit].first, total[0]);
  }
};

/// A unit is a line, and its rows are the runs that `source` gives the values of.
template <class T, class Function, class Source>
struct FoldLines : FoldJob<T, Function> {
  Source source;
  Runs line;
  T* output;

  __device__ std::array<Pack<T>, 1> at(Index unit, Index row) const {
    const Run run{(unit * line.size) + line[row].first, line[row].count};
    const Pack<T> values = source.values(run);
    auto total = this->identity();
    run.each([&](int lane) { total[0][lane] = values[lane]; });
    return total;
  }

  __device__ void finish(Index unit, const std::array<Pack<T>, 1>& total) const {
    output[unit] = this->across_lanes(total[0]);
  }
};

template <class T>
struct Stored {
  const T* input;

  __device__ Pack<T> values(Run run) const { return run.load(input + run.first); }
};

template <class T, class Function>
void run(const Reduce<T, Function>& reduce) {
  if (reduce.inner == 1) {
    const Runs line = runs_of(reduce.extent);
    return fold({reduce.outer, line.count()},
                FoldLines<T, Function, Stored<T>>{{}, {reduce.input}, line, reduce.output});
  }
  const Runs units = runs_of(reduce.outer * reduce.inner, {reduce.inner});
  fold({units.count(), reduce.extent, ceil_div(reduce.inner, units.length)},
       FoldColumns<T, Function>{{}, reduce, units});
}

/// The sum of a whole map, whose values then need no memory.
template <class T, class Function, std::size_t N>
void run(const std::tuple<Map<T, Function, N>, Reduce<T, math::Add>>& passes) {
  const auto& [map, sum] = passes;
  const Runs line = runs_of(map.layout.size, {map.layout.extents[0]});
  fold({1, line.count()}, FoldLines<T, math::Add, MapRun<T, Function, N>>{{}, {map}, line, sum.output});
}

}  // namespace posta::detail::cuda

#pragma once

#include <array>
#include <span>
#include <tuple>
#include <vector>

#include "posta/cuda/fold.hpp"
#include "posta/cuda/sort.hpp"
#include "posta/kernels/binary.hpp"
#include "posta/kernels/update.hpp"

namespace posta::detail::cuda {

/// As many parameters as a kernel's arguments hold, so that one launch serves them all.
template <class T>
struct ParameterTable {
  static constexpr int capacity = 76;

  std::array<Trained<T>, capacity> parameters{};
  /// Parameter p has the runs from starts[p] up to starts[p + 1].
  std::array<Index, capacity + 1> starts{};
  Index count = 0;
  int run_length = runs_of(0).length;

  POSTA_HOST_DEVICE Index runs() const { return starts[count]; }

  /// Calls `use(parameter, run)`.
  template <class Use>
  __device__ auto at(Index i, const Use& use) const {
    const Index owner = first_not_below(starts, 1, count, i + 1) - 1;
    return use(parameters[owner], Runs{parameters[owner].size, run_length}[i - starts[owner]]);
  }
};

/// At least one.
template <class T>
std::vector<ParameterTable<T>> tables_of(std::span<const Trained<T>> parameters) {
  std::vector<ParameterTable<T>> tables(1);
  for (const Trained<T>& parameter : parameters) {
    if (tables.back().count == ParameterTable<T>::capacity) tables.emplace_back();
    ParameterTable<T>& table = tables.back();
    table.parameters[table.count] = parameter;
    table.starts[table.count + 1] = table.runs() + ceil_div(parameter.size, table.run_length);
    ++table.count;
  }
  return tables;
}

template <class T>
struct FoldSquares : FoldJob<double, math::Add> {
  double* sum;
  bool is_first;
  bool is_last;
  BeginStep then;
  ParameterTable<T> table;

  __device__ Total at(Index /*unit*/, Index row) const {
    return table.at(row, [](const Trained<T>& parameter, Run run) {
      const Pack<T> gradient = run.load(parameter.gradient + run.first);
      Total squares{};
      run.each([&](int lane) { squares[0][lane] = static_cast<double>(gradient[lane]) * gradient[lane]; });
      return squares;
    });
  }

  __device__ void finish(Index /*unit*/, const Total& total) const {
    *sum = (is_first ? 0 : *sum) + across_lanes(total[0]);
    if (is_last) then(0);
  }
};

template <class T>
void run(const std::tuple<AddSquares<T>, ForEach<BeginStep>>& passes) {
  const auto& [squares, begin] = passes;
  const auto tables = tables_of(squares.parameters);
  for (const auto& table : tables) {
    fold({1, table.runs()},
         FoldSquares<T>{
             {}, squares.total, &table == &tables.front(), &table == &tables.back(), begin.task, table});
  }
}

template <class T, class Rule>
struct UpdateRuns {
  using Shared = typename Rule::Factors;
  static constexpr int most_threads = 256;

  Rule rule;
  const double* scalars;
  ParameterTable<T> table;

  __device__ void operator()(Index i) const { update(i, rule.factors(scalars)); }

  /// Powers in double are too slow for every thread to repeat.
  __device__ void operator()(Index block, Index blocks, Shared& factors) const {
    if (threadIdx.x == 0) factors = rule.factors(scalars);
    __syncthreads();
    for (Index i = (block * blockDim.x) + threadIdx.x; i < table.runs(); i += blocks * blockDim.x)
      update(i, factors);
  }

  __device__ void update(Index i, const Shared& factors) const {
    const double clip_factor = scalars[StepScalars::clip_factor];
    if (clip_factor == 0) return;
    table.at(i, [&](const Trained<T>& parameter, Run run) {
      constexpr std::size_t count = Rule::moment_count;
      Pack<T> weight = run.load(parameter.weight + run.first);
      const Pack<T> gradient = run.load(parameter.gradient + run.first);
      std::array<Pack<T>, count> moments;
      for (std::size_t m = 0; m < count; ++m) moments[m] = run.load(parameter.moments[m] + run.first);
      run.each([&](int lane) {
        std::array<T, count> own;
        for (std::size_t m = 0; m < count; ++m) own[m] = moments[m][lane];
        rule(factors, weight[lane], static_cast<T>(clip_factor) * gradient[lane], own);
        for (std::size_t m = 0; m < count; ++m) moments[m][lane] = own[m];
      });
      run.store(parameter.weight + run.first, weight);
      for (std::size_t m = 0; m < count; ++m) run.store(parameter.moments[m] + run.first, moments[m]);
    });
  }
};

template <class T, class Rule>
void run(const Update<T, Rule>& update) {
  for (const auto& table : tables_of(update.parameters)) {
    const UpdateRuns<T, Rule> task{update.rule, update.scalars, table};
    const Index threads = table.runs() < (1 << 14) ? 64 : task.most_threads;
    gpu().is_plain ? for_each(table.runs(), task)
                   : for_each_block(std::min<Index>(ceil_div(table.runs(), threads), 512), threads, task);
  }
}

}  // namespace posta::detail::cuda

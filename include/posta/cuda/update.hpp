#pragma once

#include <array>
#include <span>
#include <vector>

#include "posta/cuda/grouping.hpp"
#include "posta/cuda/reduce.hpp"
#include "posta/kernels/unary.hpp"
#include "posta/kernels/update.hpp"

namespace posta::detail::cuda {

/// As many parameters as a kernel's arguments hold, so that one launch serves them all.
template <class T>
struct ParameterTable {
  static constexpr int capacity = 64;

  std::array<Trained<T>, capacity> parameters{};
  /// Parameter p has the threads from starts[p] up to starts[p + 1].
  std::array<Index, capacity + 1> starts{};
  Index count = 0;

  Index threads() const { return starts[count]; }
  __device__ Index owner(Index thread) const { return first_not_below(starts, 1, count, thread + 1) - 1; }
};

/// Each thread is to take up to `share` elements.
template <class T>
std::vector<ParameterTable<T>> tables_of(std::span<const Trained<T>> parameters, Index share) {
  std::vector<ParameterTable<T>> tables;
  for (const Trained<T>& parameter : parameters) {
    if (tables.empty() || tables.back().count == ParameterTable<T>::capacity) tables.emplace_back();
    ParameterTable<T>& table = tables.back();
    table.parameters[table.count] = parameter;
    table.starts[table.count + 1] = table.threads() + ceil_div(parameter.size, share);
    ++table.count;
  }
  return tables;
}

template <class T>
struct SquarePart {
  ParameterTable<T> table;
  double* sums;

  __device__ void operator()(Index thread) const {
    const Index owner = table.owner(thread);
    const Trained<T> parameter = table.parameters[owner];
    const Index parts = table.starts[owner + 1] - table.starts[owner];
    double sum = 0;
    POSTA_UNROLL_LOADS
    for (Index i = thread - table.starts[owner]; i < parameter.size; i += parts)
      sum += math::Square{}(static_cast<double>(parameter.gradient[i]));
    sums[thread] = sum;
  }
};

template <class T>
void run(const AddSquares<T>& squares) {
  const auto tables = tables_of(squares.parameters, 32);
  Index parts = 0;
  for (const auto& table : tables) parts += table.threads();
  const auto sums = scratch<double>(parts);
  double* next = sums.get();
  for (const auto& table : tables) {
    for_each(table.threads(), SquarePart<T>{table, next});
    next += table.threads();
  }
  run(Reduce<double, math::Add>{sums.get(), squares.total, 1, parts, 1});
}

/// Powers in double are too slow for every thread to repeat.
template <class Rule>
struct ComputeFactors {
  Rule rule;
  const double* scalars;
  typename Rule::Factors* factors;

  __device__ void operator()(Index /*only*/) const { *factors = rule.factors(scalars); }
};

template <class T, class Rule>
struct UpdateElement {
  ComputeFactors<Rule> step;
  ParameterTable<T> table;

  __device__ void operator()(Index thread) const {
    const double clip_factor = step.scalars[StepScalars::clip_factor];
    if (clip_factor == 0) return;
    const Index owner = table.owner(thread);
    const Trained<T> parameter = table.parameters[owner];
    const Index i = thread - table.starts[owner];
    T weight = parameter.weight[i];
    std::array<T, Rule::moment_count> moments{};
    for (std::size_t m = 0; m < Rule::moment_count; ++m) moments[m] = parameter.moments[m][i];
    step.rule(*step.factors, weight, static_cast<T>(clip_factor) * parameter.gradient[i], moments);
    parameter.weight[i] = weight;
    for (std::size_t m = 0; m < Rule::moment_count; ++m) parameter.moments[m][i] = moments[m];
  }
};

template <class T, class Rule>
void run(const Update<T, Rule>& update) {
  const auto factors = scratch<typename Rule::Factors>(1);
  const ComputeFactors<Rule> step{update.rule, update.scalars, factors.get()};
  for_each(1, step);
  for (const auto& table : tables_of(update.parameters, 1))
    for_each(table.threads(), UpdateElement<T, Rule>{step, table});
}

}  // namespace posta::detail::cuda

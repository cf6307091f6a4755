#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "posta/core/random.hpp"
#include "posta/kernels/layout.hpp"

namespace posta::detail {

/// output = function(inputs...), element by element. The output is contiguous and may be one of the inputs;
/// each input is contiguous or broadcast.
template <class T, class Function, std::size_t N>
struct Map {
  Function function;
  std::array<const T*, N> inputs;
  T* output;
  Layout<N> layout;
};

/// Folds the middle axis of an input of shape [outer, extent, inner].
template <class T, class Function>
struct Reduce {
  const T* input;
  T* output;
  Index outer;
  Index extent;
  Index inner;
};

/// Calls `task(i)` for each i below `size`, in any order. For work that needs no hand-written SIMD.
template <class Task>
struct ForEach {
  Index size;
  Task task;
};

/// Calls `task(row, lanes)` for each run of columns of each row, in any order. `lanes.load(p)` and
/// `lanes.store(p, value)` reach that run in a row that starts at p: a vector on the CPU, one column on a
/// GPU.
template <class T, class Task>
struct ForEachVector {
  Index rows;
  Index columns;
  /// About how many simple passes the task is worth for each column.
  Index cost;
  Task task;
};

template <class T>
struct Fill {
  T* output;
  T value;
  POSTA_HOST_DEVICE void operator()(Index i) const { output[i] = value; }
};

template <class From, class To>
struct Convert {
  const From* input;
  To* output;
  POSTA_HOST_DEVICE void operator()(Index i) const { output[i] = static_cast<To>(input[i]); }
};

/// Writes 0 with `probability`, and otherwise the factor that keeps the mean at 1.
template <class T>
struct DropoutMask {
  const std::uint64_t* step_key;
  std::uint64_t site;
  /// The output's offset among the whole batch's draws, of which other ranks make the rest.
  Index first;
  double probability;
  T* output;

  POSTA_HOST_DEVICE void operator()(Index i) const {
    const bool kept = unit_interval(random_bits(fork_key(*step_key, site), first + i)) >= probability;
    output[i] = static_cast<T>(kept) * static_cast<T>(1 / (1 - probability));
  }
};

enum class Distribution : std::uint8_t { uniform, normal, logistic };

/// Standard draws. Uniform ones keep clear of 0 and 1, even as floats.
template <class T>
struct Noise {
  const std::uint64_t* step_key;
  std::uint64_t site;
  Index first;
  Distribution distribution;
  T* output;

  POSTA_HOST_DEVICE void operator()(Index i) const {
    const std::uint64_t key = fork_key(*step_key, site);
    const Index counter = 2 * (first + i);
    double value = 1e-7 + ((1 - 2e-7) * unit_interval(random_bits(key, counter)));
    if (distribution == Distribution::logistic) value = std::log(value / (1 - value));
    if (distribution == Distribution::normal)
      value = std::sqrt(-2 * std::log(value)) *
              std::cos(2 * std::numbers::pi * unit_interval(random_bits(key, counter + 1)));
    output[i] = static_cast<T>(value);
  }
};

}  // namespace posta::detail

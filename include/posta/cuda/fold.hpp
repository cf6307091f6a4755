#pragma once

#include <bit>
#include <cmath>

#include "posta/cuda/meeting.hpp"

// Runs a reduction in one launch, in an order that depends on its shape alone. A job folds `at(unit, row)`
// over the rows by its `Function`, and gives each unit's total to `finish(unit, total)`.

namespace posta::detail::cuda {

template <class T, class Combine, std::size_t Packs = 1>
struct FoldJob {
  using Value = T;
  using Function = Combine;
  using Total = std::array<Pack<T>, Packs>;

  __device__ static Total identity() {
    Total total;
    for (Pack<T>& pack : total) {
      for (T& value : pack) value = static_cast<T>(Function::identity);
    }
    return total;
  }

  __device__ static void combine(Total& total, const Total& other) {
    POSTA_UNROLL
    for (std::size_t pack = 0; pack < Packs; ++pack) fold_into<Function>(total[pack], other[pack]);
  }

  __device__ static T across_lanes(const Pack<T>& pack) {
    return Function{}(Function{}(pack[0], pack[1]), Function{}(pack[2], pack[3]));
  }
};

struct FoldShape {
  Index units;
  Index rows;
  /// How many consecutive units read consecutive memory.
  Index neighbours = 1;
};

/// Rows interleave among threads, so that neighbours read neighbours.
template <class Job>
__device__ typename Job::Total fold_rows(const Job& job, Index unit, Index first, Index end, Index step) {
  auto total = Job::identity();
  for (Index row = first; row < end; row += step) Job::combine(total, job.at(unit, row));
  return total;
}

/// A block's threads are `across` units, times as many rows as that leaves.
template <class Job>
struct FoldInBlocks {
  using Total = typename Job::Total;
  static constexpr int most_threads = 256;

  struct Shared {
    std::array<Total, most_threads> totals;
    bool is_last;
  };

  Job job;
  FoldShape shape;
  Meeting<typename Job::Value> meeting;

  __device__ void operator()(Index block, Index /*blocks*/, Shared& shared) const {
    const auto thread = static_cast<int>(threadIdx.x);
    const int across = meeting.members;
    const Index down = blockDim.x / across;
    const auto part = static_cast<int>(block % meeting.parts);
    const Index unit = (block / meeting.parts * across) + (thread % across);
    Total total = fold_rows(job, unit, (part * down) + (thread / across), unit < shape.units ? shape.rows : 0,
                            meeting.parts * down);
    for (auto half = static_cast<int>(blockDim.x / 2); half >= across; half /= 2) {
      if (thread >= half && thread < 2 * half) shared.totals[thread] = total;
      __syncthreads();
      if (thread < half) Job::combine(total, shared.totals[thread + half]);
    }
    const bool is_member = thread < across && unit < shape.units;
    if (meeting.template fold<typename Job::Function>(block / meeting.parts, part, is_member, total,
                                                      shared.is_last) &&
        is_member)
      job.finish(unit, total);
  }
};

/// The plain way, in which threads share nothing. With `partial` and several parts, it writes [parts, units]
/// there; with one, it folds what an earlier pass wrote.
template <class Job>
struct FoldInThreads {
  Job job;
  FoldShape shape;
  Index parts = 1;
  typename Job::Total* partial = nullptr;

  __device__ void operator()(Index i) const {
    auto total = Job::identity();
    if (partial != nullptr && parts == 1) {
      for (Index row = 0; row < shape.rows; ++row) Job::combine(total, partial[(row * shape.units) + i]);
    } else {
      total = fold_rows(job, i % shape.units, i / shape.units, shape.rows, parts);
    }
    if (parts == 1) return job.finish(i, total);
    partial[i] = total;
  }
};

template <class Job>
void fold_plainly(const FoldShape& shape, const Job& job) {
  const auto parts = static_cast<Index>(std::sqrt(static_cast<double>(shape.rows)));
  const auto partial = scratch<typename Job::Total>(parts * shape.units);
  for_each(parts * shape.units, FoldInThreads<Job>{job, shape, parts, partial.get()});
  for_each(shape.units, FoldInThreads<Job>{job, {shape.units, parts}, 1, partial.get()});
}

template <class Job>
void fold(const FoldShape& shape, const Job& job) {
  constexpr Index rows_a_thread = 8;
  if (shape.units == 0 || shape.rows <= 2 * rows_a_thread)
    return for_each(shape.units, FoldInThreads<Job>{job, shape});
  if (gpu().is_plain) return fold_plainly(shape, job);

  const auto power_of_two = [](Index least, Index most) {
    return std::min<Index>(std::bit_ceil<std::uint64_t>(least), most);
  };
  constexpr Index most = FoldInBlocks<Job>::most_threads;
  const Index wanted = ceil_div(shape.rows, rows_a_thread);
  const Index down = power_of_two(wanted, most / power_of_two(shape.neighbours, 8));
  const Index across = power_of_two(shape.units, most / down);
  const Index sums = ceil_div(shape.units, across);
  const Index parts = std::clamp<Index>(std::min(wanted / down, 512 / sums), 1, 256);
  FoldInBlocks<Job> task{job, shape, {static_cast<int>(parts), static_cast<int>(across)}};
  const auto room = task.meeting.prepare(sums, std::tuple_size_v<typename Job::Total>);
  for_each_block(sums * parts, across * down, task);
}

}  // namespace posta::detail::cuda

#pragma once

#include <array>

#include "posta/cuda/pack.hpp"

namespace posta::detail::cuda {

template <class Function, class T>
__device__ void fold_into(Pack<T>& total, const Pack<T>& other) {
  POSTA_UNROLL
  for (int lane = 0; lane < lanes; ++lane) total[lane] = Function{}(total[lane], other[lane]);
}

/// Lets the blocks that share a long sum finish it in the same launch. Each leaves its part in memory, and
/// whichever of a group is last adds them all up, in a fixed order, and goes on for the group. None waits.
template <class T>
struct Meeting {
  static constexpr int group = 16;
  /// The most blocks that may share sums in one meeting. Two meetings' counters fit in the GPU's.
  static constexpr Index most_blocks = Gpu::arrival_count / 4;

  /// How many blocks share each sum: at most the square of `group`.
  int parts = 1;
  /// How many of a block's threads bring values.
  int members = 0;
  Pack<T>* room = nullptr;
  unsigned* arrivals = nullptr;

  /// Returns the memory, for `sums` in which each member brings so many packs.
  [[nodiscard]] std::shared_ptr<Pack<T>> prepare(Index sums, Index packs, bool is_second = false) {
    auto memory = parts > 1 ? scratch<Pack<T>>(sums * slots() * packs * members) : nullptr;
    room = memory.get();
    arrivals = gpu().arrivals + (is_second ? 2 * most_blocks : 0);
    return memory;
  }

  /// Every thread of the block calls this. It is true in the one block that is left with the whole `values`.
  template <class Function, std::size_t Packs>
  __device__ bool fold(Index sum, int part, bool is_member, std::array<Pack<T>, Packs>& values,
                       bool& is_last) const {
    const auto place = [&](Index slot, std::size_t pack) -> Pack<T>& {
      return room[(((slot * Packs) + pack) * members) + threadIdx.x];
    };
    Index level = sum * slots();
    for (int count = parts; count > 1; level += count, count = (count + group - 1) / group, part /= group) {
      const Index first = level + (part / group * group);
      const int others = std::min(count - (part / group * group), +group) - 1;
      POSTA_UNROLL
      for (std::size_t pack = 0; pack < Packs; ++pack) {
        if (is_member) place(level + part, pack) = values[pack];
      }
      if (!arrive(arrivals + first, others, is_last)) return false;
      if (!is_member) continue;
      POSTA_UNROLL
      for (std::size_t pack = 0; pack < Packs; ++pack) values[pack] = place(first, pack);
      for (int other = 1; other <= others; ++other) {
        POSTA_UNROLL
        for (std::size_t pack = 0; pack < Packs; ++pack)
          fold_into<Function>(values[pack], place(first + other, pack));
      }
    }
    return true;
  }

 private:
  /// For the parts of one sum, and then for their groups.
  POSTA_HOST_DEVICE int slots() const { return parts + ((parts + group - 1) / group); }

  /// Whether the block is the last, which then sees what the others wrote. The counter wraps to 0 for it.
  __device__ static bool arrive(unsigned* counter, int others, bool& is_last) {
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) is_last = atomicInc(counter, others) == static_cast<unsigned>(others);
    __syncthreads();
    if (is_last) __threadfence();
    return is_last;
  }
};

}  // namespace posta::detail::cuda

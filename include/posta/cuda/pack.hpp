#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>

#include "posta/cuda/launch.hpp"

// A thread takes four neighbouring elements, which move 16 bytes at a time wherever they are aligned.

namespace posta::detail::cuda {

inline constexpr int lanes = 4;

template <class T>
struct alignas(16) Pack : std::array<T, lanes> {};

/// Up to `lanes` consecutive elements.
struct Run {
  Index first;
  int count;

  template <class Use>
  __device__ void each(const Use& use) const {
    POSTA_UNROLL
    for (int lane = 0; lane < lanes; ++lane) {
      if (lane < count) use(lane);
    }
  }

  /// The lanes beyond the run are 0.
  template <class T>
  __device__ Pack<T> load(const T* at, Index stride = 1) const {
    if (is_pack(at, stride)) return *reinterpret_cast<const Pack<T>*>(at);
    Pack<T> pack{};
    each([&](int lane) { pack[lane] = at[lane * stride]; });
    return pack;
  }

  template <class T>
  __device__ void store(T* at, const Pack<T>& pack, Index stride = 1) const {
    if (is_pack(at, stride)) {
      *reinterpret_cast<Pack<T>*>(at) = pack;
    } else {
      each([&](int lane) { at[lane * stride] = pack[lane]; });
    }
  }

  /// `function` of each lane of the packs.
  template <class Function, class T, class... Others>
  __device__ Pack<T> map(const Function& function, const Pack<T>& pack, const Others&... others) const {
    Pack<T> result{};
    each([&](int lane) { result[lane] = function(pack[lane], others[lane]...); });
    return result;
  }

 private:
  __device__ bool is_pack(const void* at, Index stride) const {
    return count == lanes && stride == 1 && reinterpret_cast<std::uintptr_t>(at) % 16 == 0;
  }
};

/// `size` elements, cut into runs.
struct Runs {
  Index size;
  int length;

  Index count() const { return ceil_div(size, length); }
  __device__ Run operator[](Index i) const {
    return {i * length, static_cast<int>(std::min<Index>(length, size - (i * length)))};
  }
};

/// No run crosses a multiple of any of `lines`.
inline Runs runs_of(Index size, std::initializer_list<Index> lines = {}) {
  const bool fits = std::ranges::all_of(lines, [&](Index line) { return line == size || line % lanes == 0; });
  return {size, fits && !gpu().is_plain ? lanes : 1};
}

template <class Task>
struct TaskOfRun {
  Runs runs;
  Task task;

  __device__ void operator()(Index i) const { task(runs[i]); }
};

template <class Task>
void for_each(const Runs& runs, const Task& task) {
  for_each(runs.count(), TaskOfRun<Task>{runs, task});
}

}  // namespace posta::detail::cuda

#pragma once

#include <algorithm>
#include <cstdint>

#if defined(__SSE2__) || defined(_M_X64)
#include <xmmintrin.h>
#endif

#include "posta/core/parallel.hpp"
#include "posta/kernels/layout.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// A thread is worth waking for this many elements of a simple pass, or multiply-adds of a product.
inline constexpr Index element_grain = 1 << 14;
inline constexpr Index product_grain = 1 << 19;

/// The grain in items that each cost `cost`.
constexpr Index grain_for(Index grain, Index cost) { return ceil_div(grain, std::max<Index>(cost, 1)); }

/// While this object lives, denormals count as zero: the moments of dead weights decay into them, and they
/// are many times slower. Traps are masked too, since the unused lanes of a vector would raise them.
class KernelFloatMode {
 public:
  KernelFloatMode() { write(saved_ | wanted); }
  ~KernelFloatMode() { write(saved_); }
  KernelFloatMode(const KernelFloatMode&) = delete;
  KernelFloatMode& operator=(const KernelFloatMode&) = delete;

 private:
#if defined(__SSE2__) || defined(_M_X64)
  using Mode = unsigned;
  // Flush to zero, denormals are zero, and the six exception masks.
  static constexpr Mode wanted = 0x9fc0;
  static Mode read() { return _mm_getcsr(); }
  static void write(Mode mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
  using Mode = std::uint64_t;
  // Flush to zero.
  static constexpr Mode wanted = Mode{1} << 24U;
  static Mode read() {
    Mode mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(Mode mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  using Mode = unsigned;
  static constexpr Mode wanted = 0;
  static Mode read() { return 0; }
  static void write(Mode /*mode*/) {}
#endif
  Mode saved_ = read();
};

/// `parallel_for` with each thread in the kernels' floating-point mode.
template <class Body>
void for_ranges(Index count, Index grain, const Body& body) {
  parallel_for(count, grain, [&](Index begin, Index end) {
    const KernelFloatMode mode;
    body(begin, end);
  });
}

/// Calls `body(position, offsets, length)` for each stretch of the layout's innermost axis.
template <std::size_t N, class Body>
void for_stretches(const Layout<N>& layout, const Body& body, Index grain = element_grain) {
  for_ranges(layout.size, grain, [&](Index position, Index end) {
    std::array<Index, N> offsets = layout.offsets(position);
    Index column = position == 0 ? 0 : position % layout.extents[0];
    Index row = layout.rank > 1 && position > 0 ? position / layout.extents[0] % layout.extents[1] : 0;
    while (true) {
      const Index length = std::min(layout.extents[0] - column, end - position);
      body(position, offsets, length);
      position += length;
      if (position == end) return;
      // Stepping along the second axis spares the divisions that finding a position takes.
      if (++row < layout.extents[1]) {
        for (std::size_t i = 0; i < N; ++i)
          offsets[i] += layout.strides[1][i] - (column * layout.strides[0][i]);
      } else {
        offsets = layout.offsets(position);
        row = 0;
      }
      column = 0;
    }
  });
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

#pragma once

#include <algorithm>
#include <array>

#include "posta/core/config.hpp"
#include "posta/core/shape.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

inline constexpr Index cache_line = 64;

/// Starts bringing `count` values into the second cache.
template <class T>
[[gnu::always_inline]] inline void prefetch(const T* values, Index count) {
  for (Index at = 0; at < count; at += cache_line / Index{sizeof(T)}) __builtin_prefetch(values + at, 0, 2);
}

/// Memory that a kernel will soon need, fetched a few lines at a time while its products keep the core busy.
/// Without a lookahead, the core waits for memory between products, and memory idles during them.
class Lookahead {
 public:
  Lookahead() = default;
  /// `advance` will be called about this often.
  explicit Lookahead(Index calls) : calls_(std::max<Index>(calls, 1)) {}

  /// Adds the elements from `begin` to `end`, unless `data` is null. Up to four arrays can be added.
  template <class T>
  void add(const T* data, Index begin, Index end) {
    if (data == nullptr || begin >= end) return;
    const Index bytes = (end - begin) * Index{sizeof(T)};
    regions_.at(count_++) = {reinterpret_cast<const char*>(data + begin), bytes,
                             ceil_div(bytes, calls_ * cache_line) * cache_line};
  }

  void advance() {
    for (int i = 0; i < count_; ++i) {
      auto& [next, remaining, share] = regions_[i];
      const Index bytes = std::min(share, remaining);
      prefetch(next, bytes);
      next += bytes;
      remaining -= bytes;
    }
  }

 private:
  struct Region {
    const char* next;
    Index remaining;
    Index share;
  };

  std::array<Region, 4> regions_;
  int count_ = 0;
  Index calls_ = 1;
};

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

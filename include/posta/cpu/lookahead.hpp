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
  for (Index at = 0; at < count; at += cache_line / Index{sizeof(T)}) POSTA_PREFETCH(values + at);
}

/// Memory that a kernel will soon need, fetched a little in each step of its products. Without a lookahead,
/// the core waits for memory between products, and memory idles during them. A burst of fetches would stall
/// the core too, since few can be under way.
class Lookahead {
 public:
  /// Where a run of steps starts fetching, and how far each goes on.
  struct Stream {
    const char* next;
    Index pace;
  };

  Lookahead() = default;
  /// The products will take about so many steps.
  explicit Lookahead(Index steps) : steps_(std::max<Index>(steps, 1)) {}

  /// Adds the elements from `begin` to `end`, unless `data` is null. Up to four arrays can be added.
  template <class T>
  void add(const T* data, Index begin, Index end) {
    if (data == nullptr || begin >= end) return;
    const Index bytes = (end - begin) * Index{sizeof(T)};
    regions_.at(count_++) = {reinterpret_cast<const char*>(data + begin), bytes};
    pace_ = std::min(pace_ + ceil_div(bytes, steps_), cache_line);
  }

  Stream take(Index steps) {
    if (current_ == count_) return {reinterpret_cast<const char*>(this), 0};
    auto& [next, remaining] = regions_[current_];
    const Stream stream{next, pace_};
    remaining -= steps * pace_;
    if (remaining > 0) {
      next += steps * pace_;
    } else {
      ++current_;
    }
    return stream;
  }

 private:
  struct Region {
    const char* next;
    Index remaining;
  };

  std::array<Region, 4> regions_;
  int count_ = 0;
  int current_ = 0;
  Index steps_ = 1;
  Index pace_ = 0;
};

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

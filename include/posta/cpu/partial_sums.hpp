#pragma once

#include <algorithm>
#include <memory>

#include "posta/core/storage.hpp"
#include "posta/cpu/elementwise.hpp"
#include "posta/kernels/binary.hpp"

// For sums that threads share out. Each thread has its own partial sum, and those are added in order, so that
// runs repeat.

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

/// Calls `use(part, begin, end)` for each of `parts` ranges, in parallel.
template <class Use>
void for_parts(Index count, Index parts, const Use& use) {
  for_ranges(parts, 1, [&](Index first, Index last) {
    for (Index part = first; part < last; ++part) use(part, count * part / parts, count * (part + 1) / parts);
  });
}

/// An array of `size` sums for each part. A null `total` makes them all null.
template <class T>
class PartialSums {
 public:
  PartialSums(T* total, Index size, Index parts)
      : total_(total),
        size_(size),
        parts_(total == nullptr ? 1 : parts),
        others_(parts_ > 1 ? allocate<T>((parts - 1) * size) : nullptr) {}

  T* operator[](Index part) const {
    return part == 0 || total_ == nullptr ? total_ : others_.get() + ((part - 1) * size_);
  }

  void add_up() const {
    for (Index part = 1; part < parts_; ++part) transform(math::Add{}, total_, size_, total_, (*this)[part]);
  }

 private:
  T* total_;
  Index size_;
  Index parts_;
  std::shared_ptr<T> others_;
};

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu

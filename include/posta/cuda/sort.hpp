#pragma once

#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "posta/cuda/launch.hpp"

// Atomic additions would sum in any order. So entries are sorted by the index that they go to, and each sum
// has one thread. The result is a table: where each group starts, for `extent` groups and one more of the
// indices that are out of range, and then each group's entries in their order.

namespace posta::detail::cuda {

POSTA_HOST_DEVICE inline Index group_of(Index index, Index extent) {
  return index >= 0 && index < extent ? index : extent;
}

inline std::vector<Index> sort_on_host(std::span<const Index> indices, Index extent) {
  std::vector<Index> next(extent + 2);
  for (const Index index : indices) ++next[group_of(index, extent) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<Index> table = next;
  table.resize(extent + 1 + indices.size());
  for (Index entry = 0; const Index index : indices)
    table[extent + 1 + next[group_of(index, extent)]++] = entry++;
  return table;
}

/// The first of the sorted keys from `begin` to `end` that is not below `key`.
template <class Keys>
__device__ Index first_not_below(const Keys& keys, Index begin, Index end, Index key) {
  while (begin < end) {
    const Index middle = (begin + end) / 2;
    if (keys[middle] < key) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

/// Merges `ways` sorted runs into one: each key counts the smaller ones in all of them. No two are equal.
template <class Keys>
struct PlaceKey {
  Keys keys;
  Index* merged;
  Index count;
  Index run;
  Index ways;

  __device__ void operator()(Index i) const {
    const Index key = keys[i];
    const Index first = i - (i % (run * ways));
    const Index last = std::min(first + (run * ways), count);
    Index place = first;
    for (Index begin = first; begin < last; begin += run)
      place += first_not_below(keys, begin, std::min(begin + run, last), key) - begin;
    merged[place] = key;
  }
};

/// Entry e of `count` in group g has the key g * count + e.
struct GroupKeys {
  const Index* indices;
  Index count;
  Index extent;

  __device__ Index operator[](Index entry) const {
    return (group_of(indices[entry], extent) * count) + entry;
  }
};

struct WriteTable {
  const Index* keys;
  Index count;
  Index extent;
  Index* table;

  __device__ void operator()(Index i) const {
    table[i] = i <= extent ? first_not_below(keys, 0, count, i * count) : keys[i - extent - 1] % count;
  }
};

inline void sort_on_device(const GroupKeys& keys, Index* table) {
  constexpr Index first_run = 32;
  constexpr Index ways = 8;
  const Index count = keys.count;
  auto sorted = scratch<Index>(count);
  for_each(count, PlaceKey<GroupKeys>{keys, sorted.get(), count, 1, first_run});
  for (Index run = first_run; run < count; run *= ways) {
    const auto runs = std::exchange(sorted, scratch<Index>(count));
    for_each(count, PlaceKey<const Index*>{runs.get(), sorted.get(), count, run, ways});
  }
  for_each(keys.extent + 1 + count, WriteTable{sorted.get(), count, keys.extent, table});
}

}  // namespace posta::detail::cuda

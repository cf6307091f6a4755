#pragma once

#include <memory>
#include <utility>

#include "posta/cuda/launch.hpp"

// Atomic additions would sum in any order. So entries are sorted by where they go, and each sum has one
// thread, which adds in the same order as the CPU.

namespace posta::detail::cuda {

/// Checks indices into an axis. A bad index is noted for the host, and its element is left out.
struct Bounds {
  Index extent;
  IndexFault* fault = gpu().fault;

  __device__ bool admit(Index index) const {
    if (index >= 0 && index < extent) return true;
    *fault = {true, index, extent};
    return false;
  }
};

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
template <class GroupOf>
struct GroupKeys {
  GroupOf group_of;
  Index count;
  Bounds groups;

  __device__ Index operator[](Index entry) const {
    const Index group = group_of[entry];
    return ((groups.admit(group) ? group : groups.extent) * count) + entry;
  }
};

/// The keys from `sort_by_group`, in which each group's entries are consecutive.
struct Groups {
  const Index* keys;
  Index count;

  /// Folds `term(entry)` over a group's entries, in their order.
  template <class T, class Term>
  __device__ T sum(Index group, T total, const Term& term) const {
    const Index begin = first_not_below(keys, 0, count, group * count);
    const Index end = first_not_below(keys, begin, count, (group + 1) * count);
    POSTA_UNROLL_LOADS
    for (Index at = begin; at < end; ++at) total += term(keys[at] - (group * count));
    return total;
  }
};

/// The keys for `Groups`, where entry e is in group `group_of[e]`.
template <class GroupOf>
std::shared_ptr<Index> sort_by_group(const GroupOf& group_of, Index count, Index groups) {
  constexpr Index first_run = 32;
  constexpr Index ways = 8;
  auto sorted = scratch<Index>(count);
  for_each(count,
           PlaceKey<GroupKeys<GroupOf>>{{group_of, count, {groups}}, sorted.get(), count, 1, first_run});
  for (Index run = first_run; run < count; run *= ways) {
    const auto runs = std::exchange(sorted, scratch<Index>(count));
    for_each(count, PlaceKey<const Index*>{runs.get(), sorted.get(), count, run, ways});
  }
  return sorted;
}

}  // namespace posta::detail::cuda

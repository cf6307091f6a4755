#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "posta/cuda/sort.hpp"

// Indices are sorted once, and the result is kept until something writes over them.

namespace posta::detail::cuda {

/// Checks indices into an axis. A bad index is noted for the host, and its element is left out.
struct Bounds {
  Index extent;
  IndexFault* fault = gpu().fault;

  __device__ bool admit(Index index) const {
    if (index >= 0 && index < extent) return true;
    *fault = {true, false, index, extent};
    return false;
  }
};

/// Sorted indices, as a kernel reads them.
struct Groups {
  GroupKeys keys{};
  const Index* starts = nullptr;
  IndexFault* fault = nullptr;

  /// Calls `use(entries, count)` for a group's entries in their order, a batch at a time, so that their loads
  /// can overlap. Beyond `count` the last one is repeated.
  template <int Batch, class Use>
  __device__ void each(Index group, const Use& use) const {
    const Index* entries = starts + keys.extent + 1;
    if (group == 0 && starts[keys.extent] < keys.count)
      Bounds{keys.extent, fault}.admit(keys.indices[entries[starts[keys.extent]]]);
    bool has_changed = false;
    const Index end = starts[group + 1];
    for (Index at = starts[group]; at < end; at += Batch) {
      std::array<Index, Batch> batch;
      POSTA_UNROLL
      for (int i = 0; i < Batch; ++i) {
        batch[i] = entries[std::min(at + i, end - 1)];
        has_changed |= keys.indices[batch[i]] != group;
      }
      use(batch, end - at);
    }
    if (has_changed) fault->has_changed = true;
  }
};

class Groupings {
  struct Range {
    std::uintptr_t begin;
    std::uintptr_t end;

    Range(const void* data, std::size_t bytes)
        : begin(reinterpret_cast<std::uintptr_t>(data)), end(begin + bytes) {}
    bool overlaps(const Range& other) const { return begin < other.end && other.begin < end; }
  };

  struct Grouping {
    GroupKeys keys;
    std::shared_ptr<Index> table = scratch<Index>(keys.extent + 1 + keys.count);
    bool is_stale = true;

    void refresh() {
      if (is_stale) sort_on_device(keys, table.get());
      is_stale = false;
    }
  };
  using List = std::vector<std::shared_ptr<Grouping>>;

 public:
  /// What a recording does with indices.
  class Uses {
    friend Groupings;
    /// Sorted outside it, and again before a replay if they have changed.
    List borrowed_;
    /// Sorted by the recorded work itself.
    List own_;
    std::vector<Range> written_;
  };

  Groups of(const GroupKeys& keys) {
    auto grouping = find(kept_, keys);
    if (recording_ != nullptr && grouping && !grouping->is_stale) {
      recording_->borrowed_.push_back(grouping);
    } else {
      grouping = find_or_add(keys);
    }
    grouping->refresh();
    return {grouping->keys, grouping->table.get(), gpu().fault};
  }

  /// Spares the device the sort, for indices that have just been uploaded from `source`.
  void sort_uploaded(const Index* indices, std::span<const Index> source, Index extent) {
    const std::vector<Index> table = sort_on_host(source, extent);
    const auto grouping = find_or_add({indices, std::ssize(source), extent});
    accelerator().upload(grouping->table.get(), table.data(), table.size() * sizeof(Index));
    grouping->is_stale = false;
  }

  void note_write(const void* data, std::size_t bytes) { note_write({data, bytes}); }
  void note_any_write() { note_write(nullptr, SIZE_MAX); }

  void begin_recording(Uses& uses) { recording_ = &uses; }
  void end_recording() { std::exchange(recording_, nullptr)->own_.clear(); }

  void before_replay(const Uses& uses) {
    for (const auto& grouping : uses.borrowed_) grouping->refresh();
    for (const Range& range : uses.written_) note_write(range);
  }

 private:
  static constexpr std::ptrdiff_t most_idle = 32;

  /// No recording needs it.
  static bool is_idle(const std::shared_ptr<Grouping>& grouping) { return grouping.use_count() == 1; }

  /// What is found becomes the newest, so that a kernel's second grouping never evicts its first.
  static std::shared_ptr<Grouping> find(List& list, const GroupKeys& keys) {
    const auto found = std::ranges::find_if(list, [&](const auto& one) {
      return one->keys.indices == keys.indices && one->keys.count == keys.count &&
             one->keys.extent == keys.extent;
    });
    if (found == list.end()) return nullptr;
    std::rotate(found, found + 1, list.end());
    return list.back();
  }

  std::shared_ptr<Grouping> find_or_add(const GroupKeys& keys) {
    List& list = recording_ != nullptr ? recording_->own_ : kept_;
    if (auto known = find(list, keys)) return known;
    if (std::ranges::count_if(list, is_idle) >= most_idle) list.erase(std::ranges::find_if(list, is_idle));
    return list.emplace_back(std::make_shared<Grouping>(Grouping{keys}));
  }

  void note_write(const Range& range) {
    const auto mark = [&](List& list) {
      for (const auto& one : list)
        one->is_stale |= range.overlaps({one->keys.indices, one->keys.count * sizeof(Index)});
      std::erase_if(list, [](const auto& one) { return one->is_stale && is_idle(one); });
    };
    mark(kept_);
    if (recording_ == nullptr) return;
    mark(recording_->own_);
    recording_->written_.push_back(range);
  }

  List kept_;
  Uses* recording_ = nullptr;
};

/// Needs a `Gpu::Lock`.
inline Groupings& groupings() {
  static auto* const all = new Groupings;
  return *all;
}

}  // namespace posta::detail::cuda

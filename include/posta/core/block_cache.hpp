#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <limits>
#include <mutex>
#include <thread>
#include <vector>

#include "posta/core/memory.hpp"

namespace posta::detail {

struct SizeClass {
  std::size_t index;
  std::size_t bytes;
};

/// Four classes to each doubling, so a block is at most a quarter larger than what was asked for.
constexpr SizeClass size_class(std::size_t bytes) {
  const std::size_t last_byte = std::max<std::size_t>(bytes, 64) - 1;
  const std::size_t shift = std::bit_width(last_byte) - 3;
  const std::size_t quarters = last_byte >> shift;
  return {.index = (4 * shift) + quarters - 4, .bytes = (quarters + 1) << shift};
}

/// Keeps freed blocks for reuse: touching fresh pages costs several times what filling them does.
class BlockCache {
 public:
  BlockCache(Device device, std::size_t capacity) : device_(device), capacity_(capacity) {}
  BlockCache(const BlockCache&) = delete;
  BlockCache& operator=(const BlockCache&) = delete;
  ~BlockCache() { free_all(); }

  void* take(std::size_t bytes) {
    const SizeClass size = size_class(bytes);
    const std::lock_guard lock(mutex_);
    void* block = nullptr;
    if (auto& blocks = idle_[size.index]; blocks.empty()) {
      block = take_fresh(size.bytes);
    } else {
      // One that this thread gave back is likely to be in its core's cache still.
      const auto own = std::find_if(blocks.rbegin(), blocks.rend(), [](const Idle& idle) {
        return idle.giver == std::this_thread::get_id();
      });
      if (own != blocks.rend()) std::swap(*own, blocks.back());
      block = blocks.back().block;
      blocks.pop_back();
      idle_bytes_ -= size.bytes;
    }
    if (block == nullptr) out_of_memory(device_, bytes);
    used_bytes_ += size.bytes;
    most_used_bytes_ = std::max(most_used_bytes_, used_bytes_);
    return block;
  }

  void give_back(void* block, std::size_t bytes) {
    const SizeClass size = size_class(bytes);
    const std::lock_guard lock(mutex_);
    used_bytes_ -= size.bytes;
    // What fills the cache may be sizes that the program has finished with, so start afresh.
    if (idle_bytes_ + size.bytes > capacity_) free_all();
    idle_[size.index].push_back({block, std::this_thread::get_id()});
    idle_bytes_ += size.bytes;
    if (idle_bytes_ > capacity_) free_all();
  }

  std::size_t idle_bytes() const {
    const std::lock_guard lock(mutex_);
    return idle_bytes_;
  }

 private:
  struct Idle {
    void* block;
    std::thread::id giver;
  };

  void* take_fresh(std::size_t bytes) {
    // Idle blocks that far outweigh the program's needs are of sizes that it has finished with.
    constexpr std::size_t slack = std::size_t{1} << 26U;
    const std::size_t peak = std::max(most_used_bytes_, used_bytes_ + bytes);
    if (idle_bytes_ > peak + slack) free_all();
    if (void* block = allocate_block(device_, bytes)) return block;
    free_all();
    return allocate_block(device_, bytes);
  }

  void free_all() {
    for (auto& blocks : idle_) {
      for (const Idle& idle : blocks) free_block(device_, idle.block);
      blocks.clear();
    }
    idle_bytes_ = 0;
  }

  Device device_;
  std::size_t capacity_;
  std::size_t idle_bytes_ = 0;
  std::size_t used_bytes_ = 0;
  std::size_t most_used_bytes_ = 0;
  std::array<std::vector<Idle>, 256> idle_;
  mutable std::mutex mutex_;
};

inline BlockCache& block_cache(Device device) {
  // Never destroyed: a user's static tensor may outlive any static of ours.
  static auto* const host = new BlockCache(Device::cpu, std::size_t{1} << 30U);
  // Freeing makes a GPU wait, so its cache has no cap.
  static auto* const cuda = new BlockCache(Device::cuda, std::numeric_limits<std::size_t>::max());
  return device == Device::cpu ? *host : *cuda;
}

}  // namespace posta::detail

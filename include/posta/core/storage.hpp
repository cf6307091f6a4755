#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdlib>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "posta/core/config.hpp"
#include "posta/core/memory.hpp"
#include "posta/core/shape.hpp"

namespace posta::detail {

struct SizeClass {
  std::size_t index;
  std::size_t bytes;
};

/// Four classes to each doubling, so a block is at most a quarter larger than what was asked for.
inline SizeClass size_class(std::size_t bytes) {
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
      block = blocks.back();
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
    idle_[size.index].push_back(block);
    idle_bytes_ += size.bytes;
    if (idle_bytes_ > capacity_) free_all();
  }

  std::size_t idle_bytes() const {
    const std::lock_guard lock(mutex_);
    return idle_bytes_;
  }

 private:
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
      for (void* block : blocks) free_block(device_, block);
      blocks.clear();
    }
    idle_bytes_ = 0;
  }

  Device device_;
  std::size_t capacity_;
  std::size_t idle_bytes_ = 0;
  std::size_t used_bytes_ = 0;
  std::size_t most_used_bytes_ = 0;
  std::array<std::vector<void*>, 256> idle_;
  mutable std::mutex mutex_;
};

inline BlockCache& block_cache(Device device) {
  // Never destroyed: a user's static tensor may outlive any static of ours.
  static auto* const host = new BlockCache(Device::cpu, std::size_t{1} << 30U);
  // Freeing makes a GPU wait, so its cache has no cap.
  static auto* const cuda = new BlockCache(Device::cuda, std::numeric_limits<std::size_t>::max());
  return device == Device::cpu ? *host : *cuda;
}

/// A small block shares one allocation with its reference count, and takes no lock.
template <std::size_t Bytes>
std::shared_ptr<void> allocate_small() {
  auto block = std::make_shared_for_overwrite<std::array<std::byte, Bytes + storage_alignment>>();
  void* start = block->data();
  std::size_t room = block->size();
  std::align(storage_alignment, Bytes, start, room);
  return {std::move(block), start};
}

/// Exact, uncached blocks let a sanitizer see overruns and use after free.
inline bool is_cached(Device device) {
#ifdef POSTA_ADDRESS_SANITIZER
  if (device == Device::cpu) return false;
#else
  if (device == Device::cpu) return true;
#endif
  // NOLINTNEXTLINE(concurrency-mt-unsafe): posta never writes the environment
  static const bool cached = std::getenv("POSTA_NO_CUDA_CACHE") == nullptr;
  return cached;
}

inline std::shared_ptr<void> allocate_bytes(std::size_t bytes, Device device) {
  if (!is_cached(device)) {
    void* block = allocate_block(device, bytes);
    if (block == nullptr) out_of_memory(device, bytes);
    return {block, [device](void* taken) { free_block(device, taken); }};
  }
  if (device == Device::cpu && bytes <= 64) return allocate_small<64>();
  if (device == Device::cpu && bytes <= 512) return allocate_small<512>();
  BlockCache& cache = block_cache(device);
  return {cache.take(bytes), [&cache, bytes](void* block) { cache.give_back(block, bytes); }};
}

/// A GPU's memory for recorded work. A replay writes to the same addresses again, so a freed block returns to
/// this pool and not to the shared cache.
class BlockPool : public std::enable_shared_from_this<BlockPool> {
 public:
  std::shared_ptr<void> take(std::size_t bytes) {
    if (is_cached(Device::cuda)) bytes = size_class(bytes).bytes;
    const std::lock_guard lock(mutex_);
    auto idle = idle_.extract(bytes);
    const auto block = idle.empty() ? allocate_bytes(bytes, Device::cuda) : std::move(idle.mapped());
    return {block.get(), [pool = shared_from_this(), block, bytes](void* /*lent*/) {
              const std::lock_guard returning(pool->mutex_);
              pool->idle_.emplace(bytes, block);
            }};
  }

 private:
  std::multimap<std::size_t, std::shared_ptr<void>> idle_;
  std::mutex mutex_;
};

/// Set while this thread records a CUDA graph.
inline thread_local BlockPool* recording_pool = nullptr;

class PoolScope {
 public:
  explicit PoolScope(BlockPool& pool) { recording_pool = &pool; }
  ~PoolScope() { recording_pool = nullptr; }
  PoolScope(const PoolScope&) = delete;
  PoolScope& operator=(const PoolScope&) = delete;
};

/// Room for `count` values, uninitialised and aligned to 64 bytes.
template <class T>
std::shared_ptr<T> allocate(Index count, Device device = Device::cpu) {
  const std::size_t bytes = count * sizeof(T);
  const bool pooled = device == Device::cuda && recording_pool != nullptr;
  return std::static_pointer_cast<T>(pooled ? recording_pool->take(bytes) : allocate_bytes(bytes, device));
}

}  // namespace posta::detail

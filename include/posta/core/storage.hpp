#pragma once

#include <cstddef>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>

#include "posta/core/recycling.hpp"
#include "posta/core/shape.hpp"

namespace posta::detail {

/// Exact, uncached blocks let a sanitizer see overruns and use after free.
inline bool gpu_blocks_are_cached() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): posta never writes the environment
  static const bool cached = std::getenv("POSTA_NO_CUDA_CACHE") == nullptr;
  return cached;
}

inline std::shared_ptr<void> allocate_on_gpu(std::size_t bytes) {
  if (!gpu_blocks_are_cached()) {
    void* block = allocate_block(Device::cuda, bytes);
    if (block == nullptr) out_of_memory(Device::cuda, bytes);
    return {block, [](void* taken) { free_block(Device::cuda, taken); }};
  }
  BlockCache& cache = block_cache(Device::cuda);
  return {cache.take(bytes), [&cache, bytes](void* block) { cache.give_back(block, bytes); }};
}

/// A GPU's memory for recorded work. A replay writes to the same addresses again, so a freed block returns to
/// this pool and not to the shared cache.
class BlockPool : public std::enable_shared_from_this<BlockPool> {
 public:
  std::shared_ptr<void> take(std::size_t bytes) {
    if (gpu_blocks_are_cached()) bytes = size_class(bytes).bytes;
    const std::lock_guard lock(mutex_);
    auto idle = idle_.extract(bytes);
    const auto block = idle.empty() ? allocate_on_gpu(bytes) : std::move(idle.mapped());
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

[[gnu::noinline]] inline std::shared_ptr<void> allocate_bytes(std::size_t bytes, Device device) {
  if (device == Device::cpu)
    return {take_recycled(bytes), [bytes](void* block) { recycle(block, bytes); }, Recycler<char>()};
  return recording_pool != nullptr ? recording_pool->take(bytes) : allocate_on_gpu(bytes);
}

/// Room for `count` values, uninitialised and aligned to 64 bytes.
template <class T>
std::shared_ptr<T> allocate(Index count, Device device = Device::cpu) {
  return std::static_pointer_cast<T>(allocate_bytes(count * sizeof(T), device));
}

}  // namespace posta::detail

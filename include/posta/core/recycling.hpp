#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <new>
#include <utility>
#include <vector>

#include "posta/core/block_cache.hpp"
#include "posta/core/config.hpp"

// Host memory that is used again and again, so that work which repeats stops calling the heap.
namespace posta::detail {

/// The small blocks that one thread has freed. It needs no lock.
class ThreadCache {
 public:
  static constexpr std::size_t largest = std::size_t{1} << 16U;

  void* take(SizeClass size) {
    Idle*& first = idle_[size.index];
    if (first == nullptr) return ::operator new(size.bytes, alignment);
    room_ += size.bytes;
    return std::exchange(first, first->next);
  }

  void give_back(void* block, SizeClass size) {
    if (size.bytes > room_) start_afresh();
    if (size.bytes > room_) return ::operator delete(block, alignment);
    room_ -= size.bytes;
    idle_[size.index] = new (block) Idle{idle_[size.index]};
  }

 private:
  static constexpr std::align_val_t alignment{storage_alignment};

  struct Idle {
    Idle* next;
  };

  /// The cache itself has no destructor, since a user's static tensor may be freed after it.
  struct Closer {
    ThreadCache* cache;

    ~Closer() {
      cache->capacity_ = 0;
      cache->start_afresh();
    }
  };

  [[gnu::noinline]] void start_afresh() {
    if (capacity_ > 0) thread_local const Closer closer{this};
    for (Idle*& first : idle_) {
      while (first != nullptr) ::operator delete(std::exchange(first, first->next), alignment);
    }
    room_ = capacity_;
  }

  std::array<Idle*, size_class(largest).index + 1> idle_{};
  std::size_t room_ = 0;
  std::size_t capacity_ = 64 * largest;
};

inline thread_local constinit ThreadCache thread_cache;

#ifdef POSTA_ADDRESS_SANITIZER
// Exact, uncached blocks let the sanitizer see overruns and use after free.
inline void* take_recycled(std::size_t bytes) {
  void* block = allocate_block(Device::cpu, bytes);
  if (block == nullptr) out_of_memory(Device::cpu, bytes);
  return block;
}

inline void recycle(void* block, std::size_t /*bytes*/) { free_block(Device::cpu, block); }
#else
/// Aligned to 64 bytes.
[[gnu::noinline]] inline void* take_recycled(std::size_t bytes) {
  if (bytes <= ThreadCache::largest) return thread_cache.take(size_class(bytes));
  return block_cache(Device::cpu).take(bytes);
}

[[gnu::noinline]] inline void recycle(void* block, std::size_t bytes) {
  if (bytes <= ThreadCache::largest) return thread_cache.give_back(block, size_class(bytes));
  block_cache(Device::cpu).give_back(block, bytes);
}
#endif

/// A standard allocator.
template <class T>
struct Recycler {
  using value_type = T;

  Recycler() = default;
  template <class Other>
  Recycler(const Recycler<Other>& /*other*/) {}
  bool operator==(const Recycler&) const = default;

  static T* allocate(std::size_t count) { return static_cast<T*>(take_recycled(count * sizeof(T))); }
  static void deallocate(T* values, std::size_t count) { recycle(values, count * sizeof(T)); }
};

/// For a list that each step or prediction makes anew.
template <class T>
using Scratch = std::vector<T, Recycler<T>>;

template <class Key, class Value>
using ScratchMap = std::map<Key, Value, std::less<>, Recycler<std::pair<const Key, Value>>>;

/// A base for objects that each step makes anew.
struct Recycled {
  static void* operator new(std::size_t bytes) { return take_recycled(bytes); }
  static void operator delete(void* block, std::size_t bytes) { recycle(block, bytes); }
};

}  // namespace posta::detail

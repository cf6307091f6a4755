#pragma once

// The only calls in posta that standard C++ cannot make.

#include <cstddef>
#include <cstdio>
#include <cstdlib>

#ifdef _WIN32
#include <io.h>
#include <malloc.h>
#include <process.h>
#else
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace posta::detail {

#ifdef _WIN32
inline bool sync_to_disk(std::FILE* file) { return _commit(_fileno(file)) == 0; }
inline bool is_terminal(std::FILE* file) { return _isatty(_fileno(file)) != 0; }
inline int process_id() { return _getpid(); }
inline void* allocate_aligned(std::size_t bytes, std::size_t alignment) {
  return _aligned_malloc(bytes, alignment);
}
inline void free_aligned(void* block) { _aligned_free(block); }
#else
inline bool sync_to_disk(std::FILE* file) { return fsync(fileno(file)) == 0; }
inline bool is_terminal(std::FILE* file) { return isatty(fileno(file)) != 0; }
inline int process_id() { return getpid(); }
inline void* allocate_aligned(std::size_t bytes, std::size_t alignment) {
  void* block = nullptr;
  return posix_memalign(&block, alignment, bytes) == 0 ? block : nullptr;
}
inline void free_aligned(void* block) { std::free(block); }
#endif

/// The lowest core that this process may run on, or 0 where the system does not say.
inline int first_allowed_core() {
#ifdef CPU_SETSIZE
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 0;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) return core;
  }
#endif
  return 0;
}

inline constexpr std::size_t huge_page = std::size_t{2} << 20U;

/// Only a hint. A large tensor on ordinary pages keeps missing the TLB.
inline void prefer_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  madvise(block, bytes, MADV_HUGEPAGE);
#endif
}

}  // namespace posta::detail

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
#include <fcntl.h>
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

/// In bytes, or 0 where the system does not say.
inline double physical_memory() {
#ifdef _SC_PHYS_PAGES
  static const double bytes =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  return bytes;
#else
  return 0;
#endif
}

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

/// A mark on one number of a folder, which other processes of this machine can see. It leaves nothing on the
/// disk, and goes with its owner however that ends. Where the system has no such locks, no mark is seen.
class FolderMark {
 public:
  FolderMark(const FolderMark&) = delete;
  FolderMark& operator=(const FolderMark&) = delete;
  bool is_shared() const { return is_shared_; }

#ifdef F_OFD_SETLK
  FolderMark(const char* folder, int number) : folder_(open(folder, O_RDONLY | O_CLOEXEC)) {
    // A folder takes only shared locks. Asking what would block an exclusive one finds the others'.
    struct flock lock{};
    lock.l_type = F_RDLCK;
    lock.l_start = number;
    lock.l_len = 1;
    if (folder_ < 0 || fcntl(folder_, F_OFD_SETLK, &lock) != 0) return;
    lock.l_type = F_WRLCK;
    is_shared_ = fcntl(folder_, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  }
  ~FolderMark() {
    if (folder_ >= 0) close(folder_);
  }

 private:
  int folder_;
#else
  FolderMark(const char* /*folder*/, int /*number*/) {}

 private:
#endif
  bool is_shared_ = false;
};

inline constexpr std::size_t huge_page = std::size_t{2} << 20U;

/// Only a hint. A large tensor on ordinary pages keeps missing the TLB.
inline void prefer_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  madvise(block, bytes, MADV_HUGEPAGE);
#endif
}

}  // namespace posta::detail

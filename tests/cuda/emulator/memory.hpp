#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "cuda/emulator/device.hpp"

namespace emulator {

/// Blocks that each end at a guard page, and start as NaN.
class Blocks {
 public:
  /// The device's blocks are out of the host's reach. They share a protection key if the processor has those,
  /// so that one instruction opens them all to one thread.
  explicit Blocks(bool on_device = false)
      : on_device_(on_device), key_(on_device ? pkey_alloc(0, PKEY_DISABLE_ACCESS) : no_key) {}

  void* allocate(std::size_t bytes) {
    // The real alignment is 256, but that would hide small overruns.
    const std::size_t padded = round_up(bytes, 16);
    const std::size_t mapped = round_up(padded, page());
    auto* pages = static_cast<std::byte*>(
        mmap(nullptr, mapped + page(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    const Block block{bytes, pages, mapped};
    protect(block, true);
    std::memset(pages, 0xff, mapped);
    if (key_ == no_key) {
      protect(block, !on_device_);
    } else {
      require(pkey_mprotect(pages, mapped, PROT_READ | PROT_WRITE, key_) == 0, "pkey_mprotect must succeed");
    }
    bytes_ += bytes;
    return blocks_.emplace(pages + mapped - padded, block).first->first;
  }

  void free(void* start) {
    const auto node = blocks_.extract(static_cast<std::byte*>(start));
    require(!node.empty(), "only an allocated block may be freed");
    bytes_ -= node.mapped().bytes;
    // The addresses stay reserved, so that a later use faults.
    require(mmap(node.mapped().pages, node.mapped().mapped, PROT_NONE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED,
            "mmap must succeed");
  }

  bool holds(const void* data, std::size_t bytes) const {
    const auto* first = static_cast<const std::byte*>(data);
    auto found = blocks_.upper_bound(first);
    if (found == blocks_.begin()) return false;
    --found;
    return first + bytes <= found->first + found->second.bytes;
  }

  void set_accessible(bool accessible) {
    if (key_ != no_key)
      return require(pkey_set(key_, accessible ? 0 : PKEY_DISABLE_ACCESS) == 0, "pkey_set must succeed");
    // To open and close every block at each wait would take most of the tests' time.
    if (accessible) return open_when_touched();
    sigaction(SIGSEGV, &other_handler_, nullptr);
    for (const Block& block : std::exchange(opened_, {})) protect(block, false);
  }

  std::size_t bytes() const { return bytes_; }

  /// Whether anything at all is mapped at an address.
  static bool is_mapped(std::uintptr_t address) {
    unsigned char resident = 0;
    return mincore(std::bit_cast<void*>(address / page() * page()), 1, &resident) == 0;
  }

 private:
  struct Block {
    std::size_t bytes;
    std::byte* pages;
    std::size_t mapped;
  };

  static std::size_t page() { return sysconf(_SC_PAGESIZE); }
  static std::size_t round_up(std::size_t bytes, std::size_t unit) {
    return (bytes + unit - 1) / unit * unit;
  }
  static void protect(const Block& block, bool accessible) {
    require(mprotect(block.pages, block.mapped, accessible ? PROT_READ | PROT_WRITE : PROT_NONE) == 0,
            "mprotect must succeed");
  }

  void open_when_touched() {
    static Blocks* touched = nullptr;
    touched = this;
    struct sigaction action{};
    action.sa_flags = SA_SIGINFO;
    action.sa_sigaction = [](int /*signal*/, siginfo_t* fault, void* /*context*/) {
      touched->open(static_cast<std::byte*>(fault->si_addr));
    };
    sigaction(SIGSEGV, &action, &other_handler_);
  }

  /// Outside every block, the access faults again, and is reported as usual.
  void open(std::byte* address) {
    if (!holds(address, 1)) {
      sigaction(SIGSEGV, &other_handler_, nullptr);
      return;
    }
    protect(opened_.emplace_back(std::prev(blocks_.upper_bound(address))->second), true);
  }

  static constexpr int no_key = -1;

  bool on_device_;
  int key_;
  std::map<std::byte*, Block, std::less<>> blocks_;
  std::size_t bytes_ = 0;
  std::vector<Block> opened_;
  struct sigaction other_handler_{};
};

}  // namespace emulator

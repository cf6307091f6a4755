#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "posta/core/device.hpp"
#include "posta/core/platform.hpp"

// Raw memory on either device.

namespace posta::detail {

inline constexpr std::size_t storage_alignment = 64;

/// Null if there is no room.
inline void* allocate_block(Device device, std::size_t bytes) {
  bytes = std::max<std::size_t>(bytes, 1);
  if (device == Device::cuda) return accelerator().allocate(bytes);
  if (bytes < huge_page) return allocate_aligned(bytes, storage_alignment);
  void* block = allocate_aligned(bytes, huge_page);
  if (block != nullptr) prefer_huge_pages(block, bytes);
  return block;
}

inline void free_block(Device device, void* block) {
  if (device == Device::cuda) {
    accelerator().free(block);
  } else {
    free_aligned(block);
  }
}

[[noreturn]] inline void out_of_memory(Device device, std::size_t bytes) {
  fail("out of memory: cannot allocate ", bytes, " bytes on ", device,
       "; use a smaller batch, image or network");
}

/// The source and the destination may overlap.
inline void copy_bytes(void* destination, Device to, const void* source, Device from, std::size_t bytes) {
  if (bytes == 0) return;
  if (to == Device::cuda && from == Device::cuda) return accelerator().copy(destination, source, bytes);
  if (to == Device::cuda) return accelerator().upload(destination, source, bytes);
  if (from == Device::cuda) return accelerator().download(destination, source, bytes);
  std::memmove(destination, source, bytes);
}

}  // namespace posta::detail

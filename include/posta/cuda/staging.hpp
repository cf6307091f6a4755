#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "posta/cuda/gpu.hpp"

namespace posta::detail::cuda {

/// A ring of pinned buffers for uploads. The host waits only when it is a whole ring ahead of the device.
class Staging {
 public:
  Staging() {
    for (Buffer& buffer : buffers_)
      check(cudaEventCreateWithFlags(&buffer.emptied, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  }

  void upload(std::byte* destination, const std::byte* source, std::size_t bytes) {
    for (std::size_t done = 0; done < bytes;) {
      if (used_ >= capacity) turn_to_next();
      const std::size_t piece = std::min(bytes - done, capacity - used_);
      std::byte* staged = static_cast<std::byte*>(buffers_[current_].memory.get()) + used_;
      std::memcpy(staged, source + done, piece);
      check(cudaMemcpyAsync(destination + done, staged, piece, cudaMemcpyHostToDevice, gpu().stream),
            "cudaMemcpyAsync");
      used_ += (piece + alignment - 1) / alignment * alignment;
      done += piece;
    }
  }

 private:
  static constexpr std::size_t capacity = std::size_t{8} << 20U;
  static constexpr std::size_t alignment = 256;

  struct Buffer {
    std::shared_ptr<void> memory = allocate_pinned(capacity);
    cudaEvent_t emptied = nullptr;
  };

  void turn_to_next() {
    check(cudaEventRecord(buffers_[current_].emptied, gpu().stream), "cudaEventRecord");
    current_ = (current_ + 1) % buffers_.size();
    // An event that was never recorded counts as complete.
    gpu().await(buffers_[current_].emptied);
    used_ = 0;
  }

  std::array<Buffer, 4> buffers_;
  std::size_t current_ = 0;
  std::size_t used_ = 0;
};

}  // namespace posta::detail::cuda

#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <ostream>
#include <span>
#include <string_view>

#include "posta/core/shape.hpp"

namespace posta {

enum class Device : std::uint8_t { cpu, cuda };

inline std::ostream& operator<<(std::ostream& stream, Device device) {
  return stream << (device == Device::cpu ? "the CPU" : "CUDA");
}

namespace detail {

/// What a GPU does besides running kernels. Its work is queued, and done in order.
class Accelerator {
 public:
  virtual ~Accelerator() = default;

  /// Null if there is no room.
  virtual void* allocate(std::size_t bytes) = 0;
  virtual void free(void* block) noexcept = 0;
  virtual std::size_t free_bytes() = 0;

  /// The source may change as soon as this returns.
  virtual void upload(void* destination, const void* source, std::size_t bytes) = 0;
  /// `upload`, for positions along an axis. The device also gets them sorted, as a sum by them needs.
  virtual void upload_indices(Index* destination, std::span<const Index> source, Index extent) = 0;
  /// Memory that holds these bytes, and that nothing may write to. The same bytes are uploaded only once.
  virtual std::shared_ptr<void> constant(std::string_view bytes) = 0;
  /// Waits for all queued work.
  virtual void download(void* destination, const void* source, std::size_t bytes) = 0;
  virtual void copy(void* destination, const void* source, std::size_t bytes) = 0;
  virtual void synchronize() = 0;

  /// Returns a function that queues what `work` would have queued.
  virtual std::function<void()> record(const std::function<void()>& work) = 0;
};

/// Set by the CUDA back end when it is linked in. They throw if there is no GPU.
inline Accelerator& (*open_cuda)() = nullptr;
inline int (*count_cuda_devices)() = nullptr;

inline Accelerator& accelerator() {
  if (open_cuda == nullptr) {
    fail(
        "this program was built without a CUDA back end; link posta::cuda (CMake's -DPOSTA_CUDA=ON), or use "
        "the CPU");
  }
  return open_cuda();
}

inline std::atomic<bool> tf32_allowed{false};
/// This process's number among the MPI ranks on its machine, which picks its GPU.
inline std::atomic<int> local_rank{0};

}  // namespace detail

/// Whether tensors can be put on the device.
inline bool is_available(Device device) {
  try {
    // Opening a GPU would choose it, before MPI has said which is this rank's.
    return device == Device::cpu ||
           (detail::count_cuda_devices != nullptr && detail::count_cuda_devices() > 0);
  } catch (const Error&) {
    return false;
  }
}

/// Waits for the device's queued work, as reading a tensor does. Only timing needs it.
inline void synchronize(Device device) {
  if (device == Device::cuda) detail::accelerator().synchronize();
}

/// Lets a GPU round the factors of float products and convolutions to 10 bits, which is several times faster.
inline void set_allow_tf32(bool allowed) { detail::tf32_allowed = allowed; }

}  // namespace posta

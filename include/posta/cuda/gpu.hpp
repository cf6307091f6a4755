#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "posta/core/device.hpp"
#include "posta/core/shape.hpp"
#include "posta/cuda/status.hpp"

namespace posta::detail::cuda {

/// Where a kernel notes an index that it refused. The note is in the host's memory, and read after each wait.
struct IndexFault {
  bool raised;
  Index index;
  Index extent;
};

/// Makes a device the thread's current one while it lives.
class DeviceScope {
 public:
  explicit DeviceScope(int device) : device_(device) {
    check(cudaGetDevice(&before_), "cudaGetDevice");
    if (before_ != device_) check(cudaSetDevice(device_), "cudaSetDevice");
  }
  ~DeviceScope() {
    if (before_ != device_) check_later(cudaSetDevice(before_), "cudaSetDevice");
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  int device_;
  int before_ = 0;
};

/// Page-locked memory of the host's, which the device reaches without the host waiting.
inline std::shared_ptr<void> allocate_pinned(std::size_t bytes, unsigned flags = cudaHostAllocDefault) {
  void* block = nullptr;
  check(cudaHostAlloc(&block, bytes, flags), "cudaHostAlloc");
  return {block, [](void* taken) { check_later(cudaFreeHost(taken), "cudaFreeHost"); }};
}

/// The one GPU that a process uses, and its one stream. The GPU is CUDA's current device at first use or, if
/// that is device 0, the one for this process's MPI rank on its machine.
class Gpu {
 public:
  /// Never destroyed: a user's static tensor may outlive any static of ours.
  static Gpu& get() {
    static auto* const gpu = new Gpu;
    return *gpu;
  }

  /// Held while a thread queues work or uses the libraries' handles. It also makes the GPU current.
  class Lock {
    std::lock_guard<std::recursive_mutex> lock_{get().mutex};
    DeviceScope scope_{get().device};
  };

  void wait() const {
    if (kept_by_recording != nullptr) {
      fail(
          "CUDA: a replayed step cannot read from the device or wait for it; leave out item() and "
          "to(Device::cpu), or turn replay off");
    }
    check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
    if (const char* call = failed_clean_up.exchange(nullptr)) fail("CUDA: an earlier ", call, " failed");
    if (const auto found = std::exchange(*static_cast<IndexFault*>(fault_on_host_.get()), {}); found.raised) {
      fail<ShapeError>("index_select, index_sum or propagate on CUDA: index ", found.index,
                       " is outside an axis of extent ", found.extent);
    }
  }

  int device = find_device();
  std::recursive_mutex mutex;
  cudaStream_t stream = nullptr;
  IndexFault* fault = nullptr;
  /// While work is recorded: what must live as long as the recording.
  std::vector<std::shared_ptr<const void>>* kept_by_recording = nullptr;

 private:
  Gpu() {
    const DeviceScope scope(device);
    // A stream of its own, since the default one cannot be recorded.
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    fault_on_host_ = allocate_pinned(sizeof(IndexFault), cudaHostAllocMapped);
    *static_cast<IndexFault*>(fault_on_host_.get()) = {};
    void* on_device = nullptr;
    check(cudaHostGetDevicePointer(&on_device, fault_on_host_.get(), 0), "cudaHostGetDevicePointer");
    fault = static_cast<IndexFault*>(on_device);
  }

  static int find_device() {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
      fail("there is no NVIDIA driver for CUDA ", CUDART_VERSION / 1000,
           "; install or update it, or use the CPU");
    }
    if (status != cudaSuccess || count == 0) {
      fail("there is no CUDA device (",
           cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status),
           "); check nvidia-smi and CUDA_VISIBLE_DEVICES, or use the CPU");
    }
    int current = 0;
    check(cudaGetDevice(&current), "cudaGetDevice");
    return current != 0 ? current : local_rank % count;
  }

  std::shared_ptr<void> fault_on_host_;
};

inline Gpu& gpu() { return Gpu::get(); }

}  // namespace posta::detail::cuda

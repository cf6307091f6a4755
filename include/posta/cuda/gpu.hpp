#pragma once

#include <cstdlib>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "posta/core/device.hpp"
#include "posta/cuda/device_scope.hpp"

namespace posta::detail::cuda {

/// Where a kernel notes an index that it refused. The note is in the host's memory, and read after each wait.
struct IndexFault {
  bool is_outside;
  /// Something other than posta has written to indices since they were sorted.
  bool has_changed;
  Index index;
  Index extent;
};

inline bool is_set(const char* variable) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): posta never writes the environment
  return std::getenv(variable) != nullptr;
}

/// Opens none of them.
inline int count_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
    fail("there is no NVIDIA driver for CUDA ", CUDART_VERSION / 1000,
         "; install or update it, or use the CPU");
  }
  if (status != cudaSuccess || count == 0) {
    fail("there is no CUDA device (", cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status),
         "); check nvidia-smi and CUDA_VISIBLE_DEVICES, or use the CPU");
  }
  return count;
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

  bool is_recording() const { return kept_by_recording != nullptr; }

  /// Waits for an event, or for all queued work.
  void await(cudaEvent_t event = nullptr) const {
    for (void (*const look)() = watch; look != nullptr; std::this_thread::yield()) {
      const cudaError_t status = event != nullptr ? cudaEventQuery(event) : cudaStreamQuery(stream);
      if (status == cudaErrorNotReady) static_cast<void>(cudaGetLastError());
      look();
      if (status != cudaErrorNotReady) return check(status, "queued work");
    }
    if (event != nullptr) return check(cudaEventSynchronize(event), "cudaEventSynchronize");
    check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
  }

  /// Call this for each piece of work. Behind a sum that never ends the driver's queue would fill, and a
  /// launch would then block where nothing watches.
  void keep_pace() {
    if (watch == nullptr || is_recording() || ++queued_ % 64 != 0) return;
    await(earlier_work_);
    check(cudaEventRecord(earlier_work_, stream), "cudaEventRecord");
  }

  /// Waits for all queued work, and throws for whatever has gone wrong since the last wait.
  void wait() const {
    if (is_recording()) {
      fail(
          "CUDA: a replayed step cannot read from the device or wait for it; leave out item() and "
          "to(Device::cpu), or turn replay off");
    }
    await();
    if (const char* call = failed_clean_up.exchange(nullptr)) fail("CUDA: an earlier ", call, " failed");
    const auto found = std::exchange(*static_cast<IndexFault*>(fault_on_host_.get()), {});
    if (found.is_outside) {
      fail<ShapeError>("index_select, index_sum or propagate on CUDA: index ", found.index,
                       " is outside an axis of extent ", found.extent);
    }
    if (found.has_changed)
      fail("CUDA: indices were written outside posta; call synchronize(Device::cuda) after doing that");
  }

  static constexpr Index arrival_count = 8192;

  int device = find_device();
  /// Keeps to NVIDIA's libraries and to kernels whose threads share nothing and take one element each.
  bool is_plain = is_set("POSTA_CUDA_PLAIN");
  bool is_traced = is_set("POSTA_CUDA_TRACE");
  std::recursive_mutex mutex;
  cudaStream_t stream = nullptr;
  IndexFault* fault = nullptr;
  /// Counters for a `Meeting`, which leaves them at 0.
  unsigned* arrivals = nullptr;
  /// While work is recorded: what must live as long as the recording.
  std::vector<std::shared_ptr<const void>>* kept_by_recording = nullptr;
  /// Set while queued work may depend on other ranks. It throws if that work will never end.
  std::atomic<void (*)()> watch{nullptr};

 private:
  Gpu() {
    const DeviceScope scope(device);
    // A stream of its own, since the default one cannot be recorded.
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    check(cudaEventCreateWithFlags(&earlier_work_, cudaEventDisableTiming), "cudaEventCreateWithFlags");
    fault_on_host_ = allocate_pinned(sizeof(IndexFault), cudaHostAllocMapped);
    *static_cast<IndexFault*>(fault_on_host_.get()) = {};
    void* on_device = nullptr;
    check(cudaHostGetDevicePointer(&on_device, fault_on_host_.get(), 0), "cudaHostGetDevicePointer");
    fault = static_cast<IndexFault*>(on_device);
    check(cudaMalloc(&on_device, arrival_count * sizeof(unsigned)), "cudaMalloc");
    check(cudaMemsetAsync(on_device, 0, arrival_count * sizeof(unsigned), stream), "cudaMemsetAsync");
    arrivals = static_cast<unsigned*>(on_device);
  }

  static int find_device() {
    const int count = count_gpus();
    int current = 0;
    check(cudaGetDevice(&current), "cudaGetDevice");
    return current != 0 ? current : local_rank % count;
  }

  std::shared_ptr<void> fault_on_host_;
  cudaEvent_t earlier_work_ = nullptr;
  unsigned queued_ = 0;
};

inline Gpu& gpu() { return Gpu::get(); }

}  // namespace posta::detail::cuda

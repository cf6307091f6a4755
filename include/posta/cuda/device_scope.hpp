#pragma once

#include <memory>

#include "posta/cuda/status.hpp"

namespace posta::detail::cuda {

/// Only the driver can say this without making a context.
inline bool has_context(int device) {
  using GetState = int (*)(int device, unsigned* flags, int* active);
  static const auto get_state = [] {
    const char* name = "cuDevicePrimaryCtxGetState";
    void* found = nullptr;
#if CUDART_VERSION >= 12050
    check(cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault), name);
#else
    check(cudaGetDriverEntryPoint(name, &found, cudaEnableDefault), name);
#endif
    return reinterpret_cast<GetState>(found);
  }();
  unsigned flags = 0;
  int active = 0;
  return get_state != nullptr && get_state(device, &flags, &active) == 0 && active != 0;
}

/// Makes a device the thread's current one while it lives. It goes back only to a device that is in use:
/// every thread starts on GPU 0, and choosing that would open a context on it.
class DeviceScope {
 public:
  explicit DeviceScope(int device) {
    check(cudaGetDevice(&before_), "cudaGetDevice");
    if (before_ == device) return;
    check(cudaSetDevice(device), "cudaSetDevice");
    restores_ = has_context(before_);
  }
  ~DeviceScope() {
    if (restores_) check_later(cudaSetDevice(before_), "cudaSetDevice");
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  int before_ = 0;
  bool restores_ = false;
};

/// Does work on a device where nothing can be thrown.
void clean_up(int device, const char* call, const auto& work) noexcept {
  try {
    const DeviceScope scope(device);
    work();
  } catch (...) {
    failed_clean_up = call;
  }
}

/// Page-locked memory of the host's, which the current device reaches without the host waiting.
inline std::shared_ptr<void> allocate_pinned(std::size_t bytes, unsigned flags = cudaHostAllocDefault) {
  int device = 0;
  check(cudaGetDevice(&device), "cudaGetDevice");
  void* block = nullptr;
  check(cudaHostAlloc(&block, bytes, flags), "cudaHostAlloc");
  return {block, [device](void* taken) {
            clean_up(device, "cudaFreeHost", [&] { check(cudaFreeHost(taken), "cudaFreeHost"); });
          }};
}

}  // namespace posta::detail::cuda

#pragma once

#include <algorithm>
#include <iostream>
#include <string>
#include <string_view>

#include "posta/core/function_ref.hpp"
#include "posta/cuda/descriptor.hpp"

// What POSTA_CUDA_TRACE prints, a line at a time.

namespace posta::detail::cuda {

void trace(const auto&... parts) { std::cerr << text("posta: ", parts..., '\n'); }

/// The libraries' versions, and the GPU as cuDNN describes it.
inline void trace_device() {
  int driver = 0;
  int runtime = 0;
  int blas = 0;
  check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  check(cudaRuntimeGetVersion(&runtime), "cudaRuntimeGetVersion");
  for (const libraryPropertyType level : {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL}) {
    int number = 0;
    check(cublasGetProperty(level, &number), "cublasGetProperty");
    blas = (100 * blas) + number;
  }
  trace("versions: driver ", driver, ", CUDA ", runtime, ", cuBLAS ", blas, ", cuDNN ", cudnnGetVersion());
  const std::vector<char> json = Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                                     .set(CUDNN_ATTR_DEVICEPROP_HANDLE, {dnn()})
                                     .finalize()
                                     .get<char>(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, 1 << 16);
  trace("device: ", printable(std::string(json.begin(), std::ranges::find(json, '\0'))));
}

/// Waits for the work, so that a fault is blamed on the kernel that made it. `signature` has its type after
/// "= ".
inline void trace_kernel(std::string_view signature, FunctionRef<void()> work) {
  static const auto events = [] {
    std::array<cudaEvent_t, 2> made{};
    for (cudaEvent_t& event : made)
      check(cudaEventCreateWithFlags(&event, cudaEventDefault), "cudaEventCreateWithFlags");
    try {
      trace_device();
    } catch (const Error& error) {
      trace("the device is not described: ", error.what());
    }
    return made;
  }();
  const std::string_view name = signature.substr(signature.find("= ") + 2);
  float milliseconds = 0;
  try {
    check(cudaEventRecord(events[0], gpu().stream), "cudaEventRecord");
    work();
    check(cudaEventRecord(events[1], gpu().stream), "cudaEventRecord");
    gpu().await(events[1]);
    check(cudaEventElapsedTime(&milliseconds, events[0], events[1]), "cudaEventElapsedTime");
  } catch (const Error&) {
    trace("failed: ", name.substr(0, name.rfind(']')));
    throw;
  }
  trace("kernel: ", 1000 * milliseconds, " us ", name.substr(0, name.rfind(']')));
}

}  // namespace posta::detail::cuda

#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>
#include <typeinfo>

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): these names are CUDA's
inline uint3 threadIdx;
inline uint3 blockIdx;
inline uint3 blockDim;
inline uint3 gridDim;

#define __launch_bounds__(threads)

void __syncthreads();
void __threadfence();
unsigned atomicInc(unsigned* counter, unsigned most);

namespace emulator {
cudaError_t launch(const cudaLaunchConfig_t& config, std::span<const std::byte> arguments,
                   std::string_view name, std::function<void()> thread);

/// Runs every thread of every block, one at a time.
void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread, bool reversed);
}  // namespace emulator

template <class Size, class Task>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Size, Task), Size size,
                               Task task) {
#if __has_builtin(__builtin_clear_padding)
  // Stale bytes in the padding could pass for the host's pointers. It is a copy that is cleared, since g++ 12
  // clears the wrong bytes after a large array.
  Task cleared = task;
  __builtin_clear_padding(&cleared);
  const std::span<const std::byte> arguments = std::as_bytes(std::span(&cleared, 1));
#else
  const std::span<const std::byte> arguments;
#endif
  return emulator::launch(*config, arguments, typeid(Task).name(), [=] { kernel(size, task); });
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)

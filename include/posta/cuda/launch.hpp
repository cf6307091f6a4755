#pragma once

#include <algorithm>
#include <type_traits>

#include "posta/core/storage.hpp"
#include "posta/cuda/gpu.hpp"
#include "posta/kernels/elementwise.hpp"

// All of posta's own GPU code runs under this one kernel. Its threads share nothing, and use no barrier or
// atomic, so their order cannot change a result.

namespace posta::detail::cuda {

template <class Task>
__global__ void run_tasks(Index size, const __grid_constant__ Task task) {
  const Index threads = Index{gridDim.x} * blockDim.x;
  for (Index i = (Index{blockIdx.x} * blockDim.x) + threadIdx.x; i < size; i += threads) task(i);
}

/// Queues `task(i)` for each i below `size`.
template <class Task>
void for_each(Index size, const Task& task) {
  static_assert(std::is_trivially_copyable_v<Task> && sizeof(Task) <= 4000,
                "a kernel's arguments are at most 4 kB");
  if (size == 0) return;
  // Small blocks spread a small pass over more multiprocessors.
  const Index block = size < (1 << 16) ? 64 : 256;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(std::min<Index>(ceil_div(size, block), 1 << 12)));
  config.blockDim = dim3(static_cast<unsigned>(block));
  config.stream = gpu().stream;
  check(cudaLaunchKernelEx(&config, run_tasks<Task>, size, task), "a kernel's launch");
}

template <class Task>
void run(const ForEach<Task>& each) {
  for_each(each.size, each.task);
}

/// Scratch memory may be dropped as soon as its last use is queued: the next owner's work queues after that.
template <class T>
std::shared_ptr<T> scratch(Index count) {
  return allocate<T>(count, Device::cuda);
}

}  // namespace posta::detail::cuda

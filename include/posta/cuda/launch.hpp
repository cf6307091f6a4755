#pragma once

#include <algorithm>
#include <cstddef>
#include <type_traits>

#include "posta/core/storage.hpp"
#include "posta/cuda/gpu.hpp"
#include "posta/kernels/elementwise.hpp"

// All of posta's own GPU code runs under these two kernels. The order of threads and blocks changes no
// result.

namespace posta::detail::cuda {

/// nvcc registers a file's kernels when that file's statics are made, which may be after the user's.
inline bool kernels_are_registered = false;

template <class Task>
__global__ void run_tasks(Index size, const __grid_constant__ Task task) {
  const Index threads = Index{gridDim.x} * blockDim.x;
  for (Index i = (Index{blockIdx.x} * blockDim.x) + threadIdx.x; i < size; i += threads) task(i);
}

extern __shared__ __align__(16) std::byte shared_memory[];

template <class Task>
__global__ void __launch_bounds__(Task::most_threads)
    run_blocks(Index blocks, const __grid_constant__ Task task) {
  task(blockIdx.x, blocks, *reinterpret_cast<typename Task::Shared*>(shared_memory));
}

template <class Task>
void start(void (*kernel)(Index, Task), Index size, const Task& task, Index blocks, Index threads,
           std::size_t shared_bytes) {
  static_assert(std::is_trivially_copyable_v<Task> && sizeof(Task) <= 4000,
                "a kernel's arguments are at most 4 kB");
  if (size == 0) return;
  if (!kernels_are_registered)
    fail("CUDA: the GPU cannot compute before main; make that static inside a function, or on the CPU");
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(static_cast<unsigned>(threads));
  config.dynamicSmemBytes = shared_bytes;
  config.stream = gpu().stream;
  check(cudaLaunchKernelEx(&config, kernel, size, task), "a kernel's launch");
}

/// Queues `task(i)` for each i below `size`.
template <class Task>
void for_each(Index size, const Task& task) {
  // Small blocks spread a small pass over more multiprocessors.
  const Index threads = size < (1 << 16) ? 64 : 256;
  start(run_tasks<Task>, size, task, std::min<Index>(ceil_div(size, threads), 1 << 12), threads, 0);
}

/// Queues `task(block, blocks, shared)` on every thread of each block.
template <class Task>
void for_each_block(Index blocks, Index threads, const Task& task) {
  static_assert(sizeof(typename Task::Shared) <= 48 * 1024, "more shared memory needs a request");
  start(run_blocks<Task>, blocks, task, blocks, threads, sizeof(typename Task::Shared));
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

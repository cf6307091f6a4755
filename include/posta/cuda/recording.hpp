#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "posta/cuda/groupings.hpp"

namespace posta::detail::cuda {

/// The work that a function queued, as a CUDA graph.
class Recording {
 public:
  explicit Recording(const std::function<void()>& work) {
    // Relaxed, so that an allocation that misses the cache may reach cudaMalloc. The caller's pool keeps
    // such memory for the replays.
    check(cudaStreamBeginCapture(gpu().stream, cudaStreamCaptureModeRelaxed), "cudaStreamBeginCapture");
    gpu().kept_by_recording = &kept_;
    groupings().begin_recording(indices_);
    std::exception_ptr error;
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
    gpu().kept_by_recording = nullptr;
    groupings().end_recording();
    cudaGraph_t graph = nullptr;
    const cudaError_t ended = cudaStreamEndCapture(gpu().stream, &graph);
    const auto destroy = [](cudaGraph_t made) { check_later(cudaGraphDestroy(made), "cudaGraphDestroy"); };
    const std::unique_ptr<CUgraph_st, decltype(destroy)> owner(graph, destroy);
    if (error) std::rethrow_exception(error);
    check(ended, "cudaStreamEndCapture");
    check(cudaGraphInstantiate(&executable_, graph, 0), "cudaGraphInstantiate");
  }

  ~Recording() {
    // Not a `Gpu::Lock`, which would throw if the program is ending and CUDA has shut down.
    const std::lock_guard lock(gpu().mutex);
    clean_up(gpu().device, "cudaGraphExecDestroy", [&] {
      // A replay may still be reading what is kept.
      gpu().await();
      check(cudaGraphExecDestroy(executable_), "cudaGraphExecDestroy");
    });
    kept_.clear();
    indices_ = {};
  }

  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  void replay() const {
    const Gpu::Lock lock;
    groupings().before_replay(indices_);
    check(cudaGraphLaunch(executable_, gpu().stream), "cudaGraphLaunch");
  }

 private:
  std::vector<std::shared_ptr<const void>> kept_;
  Groupings::Uses indices_;
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace posta::detail::cuda

#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

// Where mpi/ meets NCCL, so that neither needs the other's headers.

namespace posta::detail {

/// Sums over ranks, from GPU to GPU, beside the GPU's other work.
class GpuSums {
 public:
  virtual ~GpuSums() = default;

  /// Sums in place, once the work queued so far is done.
  virtual void start(float* values, std::size_t count) = 0;
  virtual void start(double* values, std::size_t count) = 0;
  /// Makes work that is queued from now on wait for the sums. The host does not wait.
  virtual void finish() = 0;
};

struct GpuNetwork {
  /// Tells this rank's GPU from the others of its machine.
  std::string (*bus_id)();
  /// One rank makes an address, and all ranks pass it to `connect`.
  std::string (*new_address)();
  /// Every wait for the GPU then calls `require_ranks`, which throws if another rank has failed.
  std::unique_ptr<GpuSums> (*connect)(const std::string& address, int rank, int ranks,
                                      std::function<void()> require_ranks);
};

/// Set by nccl.hpp when it is linked in.
inline const GpuNetwork* gpu_network = nullptr;

}  // namespace posta::detail

#pragma once

// Lets MPI ranks sum from GPU to GPU. Include this in one file of a program, such as the one with cuda.hpp,
// and link with nccl.

#include "posta/cuda/nccl_sums.hpp"

namespace posta::detail::cuda {

[[gnu::constructor(101)]] static void install_nccl_at_start() {
  static constexpr GpuNetwork nccl{NcclSums::bus_id, NcclSums::new_address, NcclSums::connect};
  gpu_network = &nccl;
}

}  // namespace posta::detail::cuda

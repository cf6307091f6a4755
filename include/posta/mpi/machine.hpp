#pragma once

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "posta/core/device.hpp"
#include "posta/core/parallel.hpp"
#include "posta/core/platform.hpp"
#include "posta/mpi/status.hpp"

namespace posta::detail::mpi {

/// Starts MPI and ends it, unless the program has started it.
class Runtime {
 public:
  Runtime() {
    if (has_ended())
      fail("Mpi: MPI has ended, and cannot start again; make one posta::Mpi at the top of main");
    MPI_Initialized(&was_started_);
    int threading = 0;
    if (was_started_ == 0)
      check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &threading), "MPI_Init_thread");
  }
  ~Runtime() {
    if (was_started_ == 0 && !has_ended()) MPI_Finalize();
  }
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

 private:
  int was_started_ = 0;
};

/// While this object lives, the ranks on one machine each take their own GPU, and divide the cores that they
/// share.
class MachineShare {
 public:
  explicit MachineShare(MPI_Comm all) {
    MPI_Comm local = MPI_COMM_NULL;
    check(MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &local), "MPI_Comm_split_type");
    const int own = first_allowed_core();
    std::vector<int> cores(size_of(local));
    check(MPI_Allgather(&own, 1, MPI_INT, cores.data(), 1, MPI_INT, local), "MPI_Allgather");
    // An enclosing `MachineShare` has the wider communicator, and so knows the machine better.
    const bool already_shared = rank_before_ != 0 || sharers_before_ != 1;
    if (cores.size() > 1 && !already_shared) {
      local_rank = rank_in(local);
      // NOLINTNEXTLINE(concurrency-mt-unsafe): the library never writes the environment
      if (std::getenv("OMP_NUM_THREADS") == nullptr)
        ranks_on_same_cores = static_cast<int>(std::ranges::count(cores, own));
    }
    // The launcher knows of the ranks outside the communicator too.
    for (const char* name : {"SLURM_LOCALID", "MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK"}) {
      const char* said = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): as above
      if (const auto number = parse_number<int>(said != nullptr ? said : ""); number >= 0)
        local_rank = number.value_or(0);
    }
    MPI_Comm_free(&local);
  }
  ~MachineShare() {
    local_rank = rank_before_;
    ranks_on_same_cores = sharers_before_;
  }
  MachineShare(const MachineShare&) = delete;
  MachineShare& operator=(const MachineShare&) = delete;

 private:
  int rank_before_ = local_rank;
  int sharers_before_ = ranks_on_same_cores;
};

}  // namespace posta::detail::mpi

#pragma once

#include <cstdlib>
#include <iostream>
#include <memory>
#include <string>

#include "posta/tensor/ranks.hpp"

// How the project's programs run under mpirun.

namespace cli {

using posta::detail::current_ranks;

/// Makes a `posta::Mpi`. Set by mpi.cpp, if that is linked in.
inline std::shared_ptr<void> (*start_mpi)() = nullptr;

/// Whether this is the rank that writes.
inline bool leads() { return posta::current_rank() == 0; }

/// Joins the other ranks, if a launcher started this process, and leaves the talking to the first.
class Job {
 public:
  explicit Job(const std::string& program) {
    if (!launcher_says("POSTA_NO_MPI").empty()) return;
    // Starting MPI takes a good part of a second, which a program run by hand should not pay.
    if (launcher_says("OMPI_COMM_WORLD_SIZE").empty() && launcher_says("PMI_SIZE").empty() &&
        launcher_says("PMIX_RANK").empty()) {
      if (launcher_says("SLURM_PROCID") == "1")
        std::cerr << program << ": warning: srun was given no --mpi, so each task does all the work alone\n";
      return;
    }
    if (start_mpi != nullptr) {
      mpi_ = start_mpi();
    } else if (launcher_says("PMIX_RANK") == "1" || launcher_says("PMI_RANK") == "1") {
      std::cerr << program
                << ": warning: built without -DPOSTA_MPI=ON, so each rank does all the work alone\n";
    }
    if (leads()) return;
    std::cout.setstate(std::ios::failbit);
    std::cerr.setstate(std::ios::failbit);
  }

 private:
  static std::string launcher_says(const char* name) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): no thread has started yet
    return value != nullptr ? value : "";
  }

  std::shared_ptr<void> mpi_;
};

}  // namespace cli

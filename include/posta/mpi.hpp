#pragma once

// Training on several processes. It needs MPI 3: link posta::mpi, or compile with mpicxx.

#include <utility>

#include "posta/mpi/machine.hpp"
#include "posta/mpi/mpi_ranks.hpp"

namespace posta {

/// While one lives, the ranks of its communicator share each `fit` and `fit_table` that this thread calls.
/// They must all call it, with the same network, data and options, and each gets the same model.
class Mpi {
 public:
  /// It starts MPI and ends it, unless the program has started it already.
  explicit Mpi(MPI_Comm communicator = MPI_COMM_WORLD)
      : machine_(usable(communicator)),
        lookout_(communicator),
        ranks_(lookout_, detail::mpi::rank_in(communicator), detail::mpi::size_of(communicator)),
        before_(std::exchange(detail::joined_ranks, ranks_.size() > 1 ? &ranks_ : nullptr)) {}

  ~Mpi() { detail::joined_ranks = before_; }
  Mpi(const Mpi&) = delete;
  Mpi& operator=(const Mpi&) = delete;

  int rank() const { return ranks_.rank(); }
  int size() const { return ranks_.size(); }

  /// Waits for every rank to call it. Unlike MPI's own, it throws if one has left.
  void barrier() const { ranks_.barrier(); }

 private:
  static MPI_Comm usable(MPI_Comm communicator) {
    if (communicator == MPI_COMM_NULL) detail::fail("Mpi: the communicator is MPI_COMM_NULL");
    return communicator;
  }

  detail::mpi::Runtime runtime_;
  detail::mpi::MachineShare machine_;
  detail::mpi::Lookout lookout_;
  mutable detail::mpi::MpiRanks ranks_;
  detail::Ranks* before_;
};

}  // namespace posta

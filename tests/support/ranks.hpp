#pragma once

#include <posta/mpi.hpp>

namespace test {

inline int rank() { return posta::detail::mpi::rank_in(MPI_COMM_WORLD); }
inline int ranks() { return posta::detail::mpi::size_of(MPI_COMM_WORLD); }
inline bool is_last_rank() { return rank() == ranks() - 1; }

/// What `work` returns when all ranks share it. Called directly, it is each rank's alone.
auto shared(const auto& work) {
  const posta::Mpi mpi;
  return work();
}

}  // namespace test

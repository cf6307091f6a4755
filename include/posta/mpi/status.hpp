#pragma once

// MPI's C++ bindings left the standard long ago, and need a library of their own.
#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX
#endif
#ifndef MPICH_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#endif
#include <mpi.h>

#include <array>

#include "posta/core/error.hpp"

namespace posta::detail::mpi {

inline void check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING + 1> reason{};
  int length = 0;
  MPI_Error_string(status, reason.data(), &length);
  fail("MPI: ", call, " failed: ", reason.data());
}

inline bool has_ended() {
  int ended = 0;
  MPI_Finalized(&ended);
  return ended != 0;
}

inline int rank_in(MPI_Comm communicator) {
  int rank = 0;
  check(MPI_Comm_rank(communicator, &rank), "MPI_Comm_rank");
  return rank;
}

inline int size_of(MPI_Comm communicator) {
  int size = 0;
  check(MPI_Comm_size(communicator, &size), "MPI_Comm_size");
  return size;
}

}  // namespace posta::detail::mpi

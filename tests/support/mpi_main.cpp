// Every rank runs every test. MPI is the program's own here, as in a simulation that already uses it.

#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <posta/mpi.hpp>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int status = doctest::Context(argc, argv).run();
  // A program may end MPI before its posta::Mpi goes.
  const posta::Mpi outliving;
  MPI_Finalize();
  return status;
}

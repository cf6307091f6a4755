# Makes posta::mpi: posta::posta with MPI.

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3 QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(FATAL_ERROR "POSTA_MPI needs MPI 3, such as Debian's libopenmpi-dev and openmpi-bin. Put its mpicxx on the path.")
endif()

add_library(posta_mpi INTERFACE)
add_library(posta::mpi ALIAS posta_mpi)
target_link_libraries(posta_mpi INTERFACE posta::posta MPI::MPI_CXX)

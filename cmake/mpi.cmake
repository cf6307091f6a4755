# Makes posta::mpi: posta::posta with MPI.

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3 QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(FATAL_ERROR "posta::mpi needs MPI 3, such as Debian's libopenmpi-dev and openmpi-bin. Put its mpicxx on the path.")
endif()

add_library(posta::mpi INTERFACE IMPORTED GLOBAL)
target_link_libraries(posta::mpi INTERFACE posta::posta MPI::MPI_CXX)

cmake_minimum_required(VERSION 3.23)
file(STRINGS include/posta/version.hpp posta_version REGEX "^#define")
string(REGEX MATCHALL "[0-9]+" posta_version "${posta_version}")
list(JOIN posta_version . posta_version)
project(posta VERSION ${posta_version} DESCRIPTION "Deep regression with calibrated uncertainty" LANGUAGES CXX)

option(POSTA_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(POSTA_BUILD_PROGRAMS "Build the tasks, examples and benchmark" ${PROJECT_IS_TOP_LEVEL})
option(POSTA_INSTALL "Add rules to install and package posta" ${PROJECT_IS_TOP_LEVEL})
option(POSTA_CUDA "Make posta::cuda, and build the programs with it" OFF)
option(POSTA_CUDA_TESTS "Test the GPU back end, which needs CUDA's toolkit but no GPU" ${POSTA_CUDA})
option(POSTA_MPI "Make posta::mpi, and build the programs with it" OFF)
option(POSTA_OPENMP "Make posta::posta bring OpenMP, if the compiler has it" ${PROJECT_IS_TOP_LEVEL})
option(POSTA_NATIVE "Build the tests and programs for this machine's vector instructions" ON)
option(POSTA_SANITIZE "Build the tests and programs with sanitizers" OFF)
option(POSTA_WERROR "Treat warnings in the tests and programs as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

include(cmake/dependency.cmake)
posta_dependency(Eigen3 3.4 Eigen3::Eigen https://gitlab.com/libeigen/eigen.git 3.4.0)

set(posta_include_dir ${PROJECT_SOURCE_DIR}/include)
include(cmake/library.cmake)
if(PROJECT_IS_TOP_LEVEL)
  # Here their warnings are wanted.
  set_target_properties(posta::posta PROPERTIES IMPORTED_NO_SYSTEM ON)
endif()

if(POSTA_CUDA OR (POSTA_CUDA_TESTS AND POSTA_BUILD_TESTS))
  include(cmake/cuda.cmake)
endif()

if(POSTA_MPI)
  include(cmake/mpi.cmake)
endif()

if(POSTA_BUILD_PROGRAMS OR POSTA_BUILD_TESTS)
  include(cmake/programs.cmake)
endif()

if(POSTA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(POSTA_INSTALL)
  include(cmake/install.cmake)
endif()

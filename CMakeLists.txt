cmake_minimum_required(VERSION 3.21)
project(posta VERSION 0.1.0 DESCRIPTION "Deep regression with calibrated uncertainty" LANGUAGES CXX)

option(POSTA_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(POSTA_BUILD_PROGRAMS "Build the tasks, examples and benchmark" ${PROJECT_IS_TOP_LEVEL})
option(POSTA_OPENMP "Use threads, if the compiler has OpenMP" ON)
option(POSTA_NATIVE "Build the tests and programs for this machine's vector instructions" ON)
option(POSTA_WERROR "Treat warnings in the tests and programs as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

# Makes `target` from the system's package, or else from the headers in a repository at a pinned tag.
function(posta_dependency package version target repository tag)
  if(NOT TARGET ${target})
    find_package(${package} QUIET NO_MODULE)
    if(${package}_FOUND AND ${package}_VERSION VERSION_LESS version)
      message(FATAL_ERROR "posta needs ${package} ${version} or later and found ${${package}_VERSION}. "
                          "-DCMAKE_DISABLE_FIND_PACKAGE_${package}=ON fetches it instead.")
    endif()
  endif()
  if(NOT TARGET ${target})
    message(STATUS "posta: ${package} is not installed, so fetching ${tag}")
    include(FetchContent)
    # A folder with no CMakeLists.txt keeps the dependency's own targets out of this build.
    FetchContent_Declare(${package} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON SOURCE_SUBDIR none)
    FetchContent_MakeAvailable(${package})
    string(TOLOWER ${package} lowered)
    add_library(${target} INTERFACE IMPORTED GLOBAL)
    target_include_directories(${target} INTERFACE ${${lowered}_SOURCE_DIR})
  endif()
endfunction()

posta_dependency(Eigen3 3.4 Eigen3::Eigen https://gitlab.com/libeigen/eigen.git 3.4.0)

add_library(posta_headers INTERFACE)
add_library(posta::posta ALIAS posta_headers)
target_include_directories(posta_headers INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_compile_features(posta_headers INTERFACE cxx_std_20)
target_link_libraries(posta_headers INTERFACE Eigen3::Eigen)

if(POSTA_OPENMP)
  find_package(OpenMP QUIET COMPONENTS CXX)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(posta_headers INTERFACE OpenMP::OpenMP_CXX)
  else()
    message(STATUS "posta: the compiler has no OpenMP, so kernels will run on one thread")
  endif()
endif()

# The project's own executables. None of these flags reaches a user of posta::posta.
function(posta_executable name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE posta::posta)
  target_compile_definitions(${name} PRIVATE POSTA_DATA_DIR="${PROJECT_SOURCE_DIR}/data")
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wpedantic $<$<CONFIG:Release>:-O2>
                                         $<$<BOOL:${POSTA_NATIVE}>:-march=native> $<$<BOOL:${POSTA_WERROR}>:-Werror>)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin CXX_EXTENSIONS OFF)
endfunction()

if(POSTA_BUILD_PROGRAMS)
  foreach(example boston lorenz quick_start own_loop simulation)
    posta_executable(${example} examples/${example}.cpp)
  endforeach()
  posta_executable(bench tools/bench/bench.cpp)
endif()

if(POSTA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

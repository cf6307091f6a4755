# Makes posta::cuda: posta::posta with the GPU back end.

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Turing to Hopper. Later GPUs compile the last for themselves at first use.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
endif()
enable_language(CUDA)

# NVIDIA's Python wheels will do as well as a toolkit, though their libraries have only versioned names.
find_package(Python3 QUIET COMPONENTS Interpreter)
file(GLOB posta_cuda_roots ${Python3_SITELIB}/nvidia/*)
string(REGEX MATCH "^[0-9]+" posta_cuda_major ${CMAKE_CUDA_COMPILER_VERSION})
cmake_path(SET posta_toolkit NORMALIZE ${CMAKE_CUDA_COMPILER}/../..)
list(PREPEND posta_cuda_roots ${CUDNN_ROOT} ${posta_toolkit} ${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT})

function(posta_find_cuda_library name version header)
  string(TOUPPER POSTA_${name} variable)
  find_path(${variable}_DIR ${header} HINTS ${posta_cuda_roots} PATH_SUFFIXES include)
  find_library(${variable} NAMES ${name} lib${name}.so.${version} NAMES_PER_DIR HINTS ${posta_cuda_roots}
               PATH_SUFFIXES lib64 lib lib/x64)
  if(NOT ${variable} OR NOT ${variable}_DIR)
    message(FATAL_ERROR "posta's CUDA back end needs ${name} ${version} and ${header}. Add their folder to CMAKE_PREFIX_PATH.")
  endif()
endfunction()
posta_find_cuda_library(cudart ${posta_cuda_major} cuda_runtime_api.h)
posta_find_cuda_library(cublas ${posta_cuda_major} cublas_v2.h)
posta_find_cuda_library(cudnn 9 cudnn.h)

add_library(posta_back_end OBJECT ${CMAKE_CURRENT_LIST_DIR}/back_end.cu)
target_include_directories(posta_back_end PRIVATE ${posta_include_dir})
target_include_directories(posta_back_end SYSTEM PRIVATE ${POSTA_CUBLAS_DIR} ${POSTA_CUDNN_DIR})
# Calling host code from a kernel is only a warning to nvcc.
target_compile_options(posta_back_end PRIVATE --expt-relaxed-constexpr --threads=0
                                              $<$<BOOL:${POSTA_WERROR}>:-Werror=all-warnings>)
set_target_properties(posta_back_end PROPERTIES CUDA_STANDARD 20 POSITION_INDEPENDENT_CODE ON CUDA_RUNTIME_LIBRARY None)
# CMake before 3.25.2 does not know that nvcc has C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)

# The object itself is linked: nothing refers to it, so the linker would drop it from an archive.
add_library(posta_cuda INTERFACE)
add_library(posta::cuda ALIAS posta_cuda)
add_dependencies(posta_cuda posta_back_end)
target_link_libraries(posta_cuda INTERFACE posta::posta $<TARGET_OBJECTS:posta_back_end> ${POSTA_CUDNN} ${POSTA_CUBLAS}
                                           ${POSTA_CUDART})

# Makes posta::nccl, if there is NCCL: posta::cuda, with sums from GPU to GPU for posta::mpi.
find_path(POSTA_NCCL_DIR nccl.h HINTS ${posta_cuda_roots} PATH_SUFFIXES include)
find_library(POSTA_NCCL NAMES nccl libnccl.so.2 NAMES_PER_DIR HINTS ${posta_cuda_roots} PATH_SUFFIXES lib64 lib)
if(POSTA_NCCL AND POSTA_NCCL_DIR)
  add_library(posta_nccl_sums OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_LIST_DIR}/nccl.cpp)
  target_include_directories(posta_nccl_sums PRIVATE ${posta_include_dir})
  target_include_directories(posta_nccl_sums SYSTEM PRIVATE ${POSTA_NCCL_DIR} ${POSTA_CUDART_DIR} ${POSTA_CUBLAS_DIR}
                                                            ${POSTA_CUDNN_DIR})
  target_compile_features(posta_nccl_sums PRIVATE cxx_std_20)
  set_target_properties(posta_nccl_sums PROPERTIES POSITION_INDEPENDENT_CODE ON)
  add_library(posta_nccl INTERFACE)
  add_library(posta::nccl ALIAS posta_nccl)
  add_dependencies(posta_nccl posta_nccl_sums)
  target_link_libraries(posta_nccl INTERFACE $<TARGET_OBJECTS:posta_nccl_sums> ${POSTA_NCCL} posta::cuda)
elseif(POSTA_MPI)
  message(STATUS "posta: there is no NCCL, so ranks will sum GPUs' gradients through the host")
endif()

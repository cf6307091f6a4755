# Builds the project's own code. None of these flags reaches a user of posta::posta.

if(POSTA_SANITIZE)
  # A target may name others in its property SANITIZERS.
  set(chosen $<TARGET_PROPERTY:SANITIZERS>)
  set(sanitizers -fsanitize=$<IF:$<BOOL:${chosen}>,${chosen},address$<COMMA>undefined>)
  add_compile_options(${sanitizers} -fno-sanitize-recover=all -O2)
  add_link_options(${sanitizers})
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12[.][12][.]"
   AND CMAKE_SYSTEM_PROCESSOR MATCHES x86_64)
  # See docs/install.md.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-mmove-max=128;-mstore-max=128>")
endif()

set(posta_arch $<$<BOOL:${POSTA_NATIVE}>:-march=native>)

function(posta_own_flags name)
  target_compile_definitions(${name} PRIVATE POSTA_DATA_DIR="${PROJECT_SOURCE_DIR}/data")
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wpedantic $<$<CONFIG:Release>:-O2> ${posta_arch}
                                         $<$<BOOL:${POSTA_WERROR}>:-Werror>)
  set_target_properties(${name} PROPERTIES CXX_EXTENSIONS OFF)
endfunction()

include(${CMAKE_CURRENT_LIST_DIR}/compiled/library.cmake)
foreach(target ${posta_compiled_targets})
  posta_own_flags(${target})
endforeach()

function(posta_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PUBLIC posta::posta)
  posta_own_flags(${name})
endfunction()

# Objects are linked apart, so that the tests can link the same ones to other back ends.
function(posta_link name objects)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE ${objects} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()

# What the opt-in headers for images, NIfTI and molecules need.
find_package(ZLIB REQUIRED)
find_path(POSTA_STB_DIR stb_image.h PATH_SUFFIXES stb)
if(POSTA_STB_DIR)
  add_library(stb::stb INTERFACE IMPORTED)
  target_include_directories(stb::stb INTERFACE ${POSTA_STB_DIR})
endif()
posta_dependency(stb 0 stb::stb https://github.com/nothings/stb.git f58f558c120e9b32c217290b80bad1a0729fbb2c)
add_library(posta_formats INTERFACE)
target_link_libraries(posta_formats INTERFACE ZLIB::ZLIB stb::stb)
find_package(TIFF 4.5 QUIET)
if(TIFF_FOUND)
  posta_objects(posta_tiff tools/tasks/tiff.cpp)
  target_link_libraries(posta_tiff PUBLIC posta_formats TIFF::TIFF)
else()
  message(STATUS "posta: there is no libtiff 4.5 or later, so the programs will not read TIFF files")
endif()

if(NOT POSTA_BUILD_PROGRAMS)
  return()
endif()

if(POSTA_MPI)
  posta_objects(posta_job tools/cli/mpi.cpp)
  target_link_libraries(posta_job PUBLIC posta::mpi posta_compiled_core)
  target_precompile_headers(posta_job REUSE_FROM posta_compiled_header)
endif()

function(posta_program name source)
  posta_objects(${name}_objects ${source})
  target_link_libraries(${name}_objects PUBLIC ${ARGN})
  target_precompile_headers(${name}_objects REUSE_FROM posta_compiled_header)
  posta_link(${name} ${name}_objects $<$<BOOL:${POSTA_CUDA}>:posta_cuda>)
  if(POSTA_MPI)
    target_link_libraries(${name} PRIVATE posta_job)
  endif()
  if(POSTA_MPI AND POSTA_CUDA AND TARGET posta::nccl)
    target_link_libraries(${name} PRIVATE posta::nccl)
  endif()
endfunction()

# These need no more than the core, and so start sooner in a fresh clone.
foreach(example boston quick_start own_loop simulation band active_learning surrogate poisson)
  posta_program(${example} examples/${example}.cpp posta_compiled_core)
endforeach()
posta_program(lorenz examples/lorenz.cpp posta::compiled)
posta_program(dynamics examples/dynamics.cpp posta::compiled ZLIB::ZLIB)
posta_program(potential examples/potential.cpp posta::compiled posta_formats)
foreach(example molecules super_resolution mri)
  posta_program(${example} examples/${example}.cpp posta::compiled posta_formats)
endforeach()
if(TIFF_FOUND)
  target_link_libraries(super_resolution PRIVATE posta_tiff)
  target_link_libraries(mri PRIVATE posta_tiff)
endif()
posta_program(bench tools/bench/bench.cpp posta::compiled)
posta_program(posta tools/posta/posta.cpp posta::compiled ZLIB::ZLIB)

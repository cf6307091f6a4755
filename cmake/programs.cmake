# Builds the project's own code. None of these flags reaches a user of posta::posta.

if(POSTA_SANITIZE)
  # A target may name others in its property SANITIZERS.
  set(chosen $<TARGET_PROPERTY:SANITIZERS>)
  set(sanitizers -fsanitize=$<IF:$<BOOL:${chosen}>,${chosen},address$<COMMA>undefined>)
  add_compile_options(${sanitizers} -fno-sanitize-recover=all -O1)
  add_link_options(${sanitizers})
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12[.][12][.]"
   AND CMAKE_SYSTEM_PROCESSOR MATCHES x86_64)
  # See docs/install.md.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-mmove-max=128;-mstore-max=128>")
endif()

function(posta_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PUBLIC posta::posta)
  target_compile_definitions(${name} PRIVATE POSTA_DATA_DIR="${PROJECT_SOURCE_DIR}/data")
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wpedantic $<$<CONFIG:Release>:-O2>
                                         $<$<BOOL:${POSTA_NATIVE}>:-march=native> $<$<BOOL:${POSTA_WERROR}>:-Werror>)
  set_target_properties(${name} PROPERTIES CXX_EXTENSIONS OFF)
endfunction()

# Objects are linked apart, so that the tests can link the same ones to other back ends.
function(posta_link name objects)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE ${objects} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()

# Makes prebuilt_NAME, whose users do not compile the templates in prebuilt/NAME.hpp.
function(posta_prebuilt name)
  set(stem ${PROJECT_SOURCE_DIR}/cmake/prebuilt/${name})
  add_library(prebuilt_${name} STATIC)
  foreach(scalar float double)
    posta_objects(prebuilt_${name}_${scalar} ${stem}.cpp)
    target_compile_definitions(prebuilt_${name}_${scalar} PRIVATE POSTA_SCALAR=${scalar})
    target_sources(prebuilt_${name} PRIVATE $<TARGET_OBJECTS:prebuilt_${name}_${scalar}>)
  endforeach()
  set_target_properties(prebuilt_${name}_double PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(prebuilt_${name} INTERFACE posta::posta ${ARGN})
  target_compile_options(prebuilt_${name} INTERFACE "SHELL:-include \"${stem}.hpp\"")
endfunction()
posta_prebuilt(training)
posta_prebuilt(networks prebuilt_training)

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

if(NOT POSTA_BUILD_PROGRAMS)
  return()
endif()

if(POSTA_MPI)
  posta_objects(posta_job tools/cli/mpi.cpp)
  target_link_libraries(posta_job PUBLIC posta::mpi)
endif()

function(posta_program name source)
  posta_objects(${name}_objects ${source})
  target_link_libraries(${name}_objects PUBLIC ${ARGN})
  posta_link(${name} ${name}_objects $<$<BOOL:${POSTA_CUDA}>:posta_cuda>)
  if(POSTA_MPI)
    target_link_libraries(${name} PRIVATE posta_job)
  endif()
  if(POSTA_MPI AND POSTA_CUDA AND TARGET posta::nccl)
    target_link_libraries(${name} PRIVATE posta::nccl)
  endif()
endfunction()

foreach(example boston quick_start own_loop simulation)
  posta_program(${example} examples/${example}.cpp prebuilt_training)
endforeach()
posta_program(lorenz examples/lorenz.cpp prebuilt_networks)
foreach(example molecules super_resolution mri)
  posta_program(${example} examples/${example}.cpp prebuilt_networks posta_formats)
endforeach()
posta_program(bench tools/bench/bench.cpp prebuilt_networks)
posta_program(posta tools/posta/posta.cpp prebuilt_training ZLIB::ZLIB)

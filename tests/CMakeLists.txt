posta_dependency(doctest 2.4 doctest::doctest https://github.com/doctest/doctest.git v2.4.11)
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

add_library(posta_test_support INTERFACE)
target_link_libraries(posta_test_support INTERFACE doctest::doctest)
target_include_directories(posta_test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(posta_test_support INTERFACE DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                                                        POSTA_FIXTURES_DIR="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

function(posta_test_objects name)
  posta_objects(${name} ${ARGN})
  target_link_libraries(${name} PUBLIC posta_test_support)
  # It halves the time to build them.
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  # Files compiled as one read the headers, and make their templates, only once.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

posta_test_objects(posta_test_main support/main.cpp)
posta_test_objects(posta_test_tasks support/tasks.cpp)
target_link_libraries(posta_test_tasks PUBLIC prebuilt_networks)

# Tests run side by side, so each has one thread unless it asks for more.
set(environment OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive PYTHONDONTWRITEBYTECODE=1
                PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/programs POSTA_BIN=${PROJECT_BINARY_DIR}/bin)
# Open MPI is to start more ranks than there are cores, even as root, and to let them move between cores.
list(APPEND environment POSTA_MPIRUN=${MPIEXEC_EXECUTABLE} OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
            OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
            PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe)

# With CONFIGURATIONS Thorough after its command, a test runs only under `ctest -C Thorough`.
function(posta_add_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 ENVIRONMENT "${environment}")
endfunction()

# A folder of C++ files is one executable, and one test.
function(posta_test_folder name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  posta_test_objects(test_${name}_objects ${sources})
  target_link_libraries(test_${name}_objects PUBLIC posta_formats ${ARGN})
  posta_link(test_${name} test_${name}_objects posta_test_main)
  posta_add_test(${name} test_${name})
endfunction()

posta_test_folder(kernels kernels)
posta_test_folder(io io)
foreach(folder engine train methods tabular images molecules)
  posta_test_folder(${folder} ${folder} prebuilt_networks)
endforeach()
set_source_files_properties(images/own_stb.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(test_methods PRIVATE posta_test_tasks)

if(POSTA_SANITIZE)
  # ThreadSanitizer must see all the code, so this shares no objects with the other tests.
  posta_test_objects(test_threads_objects train/threads.cpp)
  posta_test_objects(test_threads_main support/main.cpp)
  posta_link(test_threads test_threads_objects test_threads_main)
  set_target_properties(test_threads test_threads_objects test_threads_main PROPERTIES SANITIZERS thread)
  target_compile_options(test_threads_objects PRIVATE -O0)
  posta_add_test(threads test_threads)
endif()

if(POSTA_BUILD_PROGRAMS)
  file(GLOB scripts CONFIGURE_DEPENDS programs/test_*.py)
  foreach(script ${scripts})
    cmake_path(GET script STEM name)
    string(REPLACE test_ program_ name ${name})
    posta_add_test(${name} ${Python3_EXECUTABLE} ${script})
  endforeach()
endif()

if(POSTA_MPI)
  add_subdirectory(mpi)
endif()

if(POSTA_CUDA_TESTS)
  add_subdirectory(cuda)
  set(cuda_headers ${CMAKE_CURRENT_SOURCE_DIR}/cuda/emulator/include ${CMAKE_CURRENT_SOURCE_DIR} ${POSTA_CUDART_DIR}
                   ${POSTA_CUBLAS_DIR} ${POSTA_CUDNN_DIR} $<$<BOOL:${POSTA_NCCL_DIR}>:${POSTA_NCCL_DIR}>)
endif()

if(POSTA_BUILD_PROGRAMS)
  add_subdirectory(docs)
endif()

set(test_headers ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/headers/test_headers.py)
set(toolchain ${CMAKE_CXX_COMPILER} "$<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>" ${cuda_headers}
              ${MPI_CXX_INCLUDE_DIRS} "$<TARGET_PROPERTY:stb::stb,INTERFACE_INCLUDE_DIRECTORIES>")
posta_add_test(headers ${test_headers} Headers ${toolchain})
posta_add_test(headers_alone ${test_headers} EachHeader ${toolchain} CONFIGURATIONS Thorough)
set_tests_properties(headers_alone PROPERTIES COST 1000 TIMEOUT 1800)

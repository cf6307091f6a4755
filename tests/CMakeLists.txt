posta_dependency(doctest 2.4 doctest::doctest https://github.com/doctest/doctest.git v2.4.11)
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

add_library(posta_test_support INTERFACE)
target_link_libraries(posta_test_support INTERFACE doctest::doctest)
target_include_directories(posta_test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(posta_test_support INTERFACE DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                                                        POSTA_FIXTURES_DIR="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

# For code that does without posta::compiled.
function(posta_plain_test_objects name)
  posta_objects(${name} ${ARGN})
  target_link_libraries(${name} PUBLIC posta_test_support)
  # Files compiled as one read the headers, and make their templates, only once.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# The arithmetic is in posta::compiled, and optimised. To optimise the tests' own code would triple their build.
function(posta_test_objects name)
  posta_plain_test_objects(${name} ${ARGN})
  target_link_libraries(${name} PUBLIC posta::compiled)
  target_compile_options(${name} PRIVATE -O0)
  if(TARGET posta_test_header AND NOT name STREQUAL posta_test_header)
    target_precompile_headers(${name} REUSE_FROM posta_test_header)
  endif()
endfunction()

function(posta_link_test name objects)
  posta_link(${name} ${objects} ${ARGN})
  # Of each inline function the linker keeps the first copy, which should be the optimised one.
  target_sources(${name} PRIVATE $<TARGET_OBJECTS:posta_compiled_core> $<TARGET_OBJECTS:posta_compiled>)
endfunction()

posta_test_objects(posta_test_header ${PROJECT_BINARY_DIR}/posta_compiled/nothing_void.cpp)
posta_plain_test_objects(posta_test_main support/main.cpp)
target_compile_options(posta_test_main PRIVATE -O0)
posta_test_objects(posta_test_tasks support/tasks.cpp)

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

# Sanitizers slow training about twentyfold, and shorter tests take the same paths as those of the suite "long".
if(POSTA_SANITIZE)
  set(filter --test-suite-exclude=long)
endif()

# A folder of C++ files is one executable, and one test.
set(folders io engine train uncertainty methods tabular molecules potential onnx)
# tools/gpu-check configures the tests on machines that may lack libtiff.
if(TARGET posta_tiff OR DEFINED ENV{CI})
  list(APPEND folders images)
endif()
foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  posta_test_objects(test_${folder}_objects ${sources})
  target_link_libraries(test_${folder}_objects PUBLIC posta_formats)
  posta_link_test(test_${folder} test_${folder}_objects posta_test_main)
  posta_add_test(${folder} test_${folder} ${filter})
endforeach()
set_source_files_properties(images/own_stb.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
if(TARGET test_images)
  target_link_libraries(test_images PRIVATE posta_tiff)
endif()
target_link_libraries(test_methods PRIVATE posta_test_tasks)
target_link_libraries(test_train PRIVATE posta_test_tasks)

add_subdirectory(kernels)

if(POSTA_SANITIZE)
  # ThreadSanitizer must see all the code, so this shares no objects with the other tests.
  posta_plain_test_objects(test_threads_objects train/threads.cpp)
  posta_plain_test_objects(test_threads_main support/main.cpp)
  posta_link(test_threads test_threads_objects test_threads_main)
  set_target_properties(test_threads test_threads_objects test_threads_main PROPERTIES SANITIZERS thread)
  target_compile_options(test_threads_objects PRIVATE -O0)
  target_compile_options(test_threads_main PRIVATE -O0)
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

# tools/test sets this to a Python that has the packages of python/requirements.txt.
if(POSTA_TEST_PYTHON AND TARGET posta_c)
  set(with_package ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_SOURCE_DIR}/tools/python POSTA_LIBRARY=$<TARGET_FILE:posta_c>)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/python/test)
  if(POSTA_SANITIZE)
    # Python has neither the sanitizers' runtime nor the C++ library that it intercepts, and leaks by design.
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
                    OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
    posta_add_test(python_c_library ${with_package} LD_PRELOAD=${runtime}:libstdc++.so.6
                   ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 ${POSTA_TEST_PYTHON} ${script}_c_library.py InProcess)
  else()
    foreach(name onnx c_library package)
      posta_add_test(python_${name} ${with_package} ${POSTA_TEST_PYTHON} ${script}_${name}.py)
    endforeach()
  endif()
endif()

if(POSTA_MPI)
  add_subdirectory(mpi)
endif()

if(POSTA_CUDA_TESTS)
  add_subdirectory(cuda)
  set(cuda_headers ${CMAKE_CURRENT_SOURCE_DIR}/cuda/emulator/include ${POSTA_CUDART_DIR}
                   ${POSTA_CUBLAS_DIR} ${POSTA_CUDNN_DIR} $<$<BOOL:${POSTA_NCCL_DIR}>:${POSTA_NCCL_DIR}>)
endif()

if(POSTA_BUILD_PROGRAMS)
  add_subdirectory(docs)
endif()

set(include_dirs "$<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>" ${cuda_headers} ${MPI_CXX_INCLUDE_DIRS}
                 "$<TARGET_PROPERTY:stb::stb,INTERFACE_INCLUDE_DIRECTORIES>")
posta_add_test(headers ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/headers/test_headers.py ${CMAKE_CXX_COMPILER}
               ${include_dirs})
# For tools/lint.
file(GENERATE OUTPUT include_flags.txt CONTENT "-isystem$<JOIN:$<FILTER:${include_dirs},INCLUDE,.>,\n-isystem>\n")

# A fresh build has no times to go by, and would leave these for last.
foreach(slow methods tabular uncertainty kernels program_reproduce headers)
  if(TEST ${slow})
    set_tests_properties(${slow} PROPERTIES COST 100)
  endif()
endforeach()

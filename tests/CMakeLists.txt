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
endfunction()

posta_test_objects(posta_test_main support/main.cpp)
posta_test_objects(posta_test_tasks support/tasks.cpp)

# Tests run side by side, so each has one thread unless it asks for more.
function(posta_add_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900
                       ENVIRONMENT "OMP_NUM_THREADS=1;OMP_WAIT_POLICY=passive;PYTHONDONTWRITEBYTECODE=1")
endfunction()

# A folder of C++ files is one executable, and one test.
function(posta_test_folder name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  posta_test_objects(test_${name}_objects ${sources})
  target_link_libraries(test_${name}_objects PUBLIC posta_formats)
  posta_link(test_${name} test_${name}_objects posta_test_main)
  posta_add_test(${name} test_${name})
endfunction()

foreach(folder kernels engine io train methods tabular images molecules)
  posta_test_folder(${folder} ${folder})
endforeach()

target_link_libraries(test_methods PRIVATE posta_test_tasks)

posta_test_folder(kernels_sanitized kernels)
target_compile_options(test_kernels_sanitized_objects PRIVATE -fsanitize=address)
target_link_options(test_kernels_sanitized PRIVATE -fsanitize=address)
# The copy would only make clang-tidy read the same files twice.
set_target_properties(test_kernels_sanitized_objects PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

if(POSTA_BUILD_PROGRAMS)
  file(GLOB scripts CONFIGURE_DEPENDS programs/test_*.py)
  foreach(script ${scripts})
    cmake_path(GET script STEM name)
    string(REPLACE test_ program_ name ${name})
    posta_add_test(${name} ${CMAKE_COMMAND} -E env POSTA_BIN=${PROJECT_BINARY_DIR}/bin ${Python3_EXECUTABLE} ${script})
  endforeach()
endif()

if(POSTA_CUDA_TESTS)
  add_subdirectory(cuda)
  set(cuda_headers ${CMAKE_CURRENT_SOURCE_DIR}/cuda/emulator/include ${CMAKE_CURRENT_SOURCE_DIR} ${POSTA_CUDART_DIR}
                   ${POSTA_CUBLAS_DIR} ${POSTA_CUDNN_DIR})
endif()

posta_add_test(headers ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/headers/test_headers.py ${CMAKE_CXX_COMPILER}
               "$<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>" ${cuda_headers})

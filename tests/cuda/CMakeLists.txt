posta_test_objects(test_cuda_objects main.cpp ops.cpp training.cpp)

posta_link(test_cuda test_cuda_objects posta_test_tasks posta::cuda)
posta_add_test(cuda test_cuda)
set_tests_properties(cuda PROPERTIES LABELS cuda SKIP_RETURN_CODE 77)

find_library(POSTA_BLAS blas)
if(NOT POSTA_BLAS)
  message(STATUS "posta: the GPU's emulator needs a BLAS, such as Debian's libblas-dev, so its tests are left out")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS emulator/*.cpp)
posta_test_objects(posta_emulator ${sources})
target_include_directories(posta_emulator BEFORE PRIVATE emulator/include)
target_include_directories(posta_emulator SYSTEM PRIVATE ${POSTA_CUDART_DIR} ${POSTA_CUBLAS_DIR} ${POSTA_CUDNN_DIR})
target_link_libraries(posta_emulator PUBLIC ${POSTA_CUDNN} ${POSTA_BLAS})
foreach(call Create SetStream BackendSetAttribute BackendGetAttribute BackendDestroyDescriptor BackendExecute)
  target_link_options(posta_emulator INTERFACE LINKER:--wrap=cudnn${call})
endforeach()

posta_test_objects(test_cuda_traffic traffic.cpp)
posta_link(test_cuda_emulated test_cuda_objects test_cuda_traffic posta_test_tasks posta_emulator)
posta_add_test(cuda_emulated test_cuda_emulated)
# Now each tensor has its own guard page and starts as NaN, and threads run in the other order.
posta_add_test(cuda_emulated_strict ${CMAKE_COMMAND} -E env POSTA_NO_CUDA_CACHE=1 EMULATOR_REVERSED=1
               $<TARGET_FILE:test_cuda_emulated> --test-suite-exclude=traffic)
set_tests_properties(cuda_emulated cuda_emulated_strict PROPERTIES LABELS cuda-emulated)

if(POSTA_BUILD_PROGRAMS)
  foreach(program boston lorenz molecules super_resolution mri bench posta)
    posta_link(emulated_${program} ${program}_objects posta_emulator)
  endforeach()
  posta_link(cuda_boston boston_objects posta::cuda)
  posta_add_test(cuda_programs ${CMAKE_COMMAND} -E env POSTA_BIN=${PROJECT_BINARY_DIR}/bin
                 PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/../programs ${Python3_EXECUTABLE}
                 ${CMAKE_CURRENT_SOURCE_DIR}/test_programs.py)
  set_tests_properties(cuda_programs PROPERTIES LABELS cuda-emulated)
endif()

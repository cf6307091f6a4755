posta_test_objects(posta_test_mpi_main ../support/mpi_main.cpp)
target_link_libraries(posta_test_mpi_main PUBLIC posta::mpi)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
posta_test_objects(test_mpi_objects ${sources})
target_link_libraries(test_mpi_objects PUBLIC posta::mpi)
posta_link_test(test_mpi test_mpi_objects posta_test_mpi_main posta_test_tasks)
foreach(ranks 2 3)
  posta_add_test(mpi_${ranks}_ranks ${MPIEXEC_EXECUTABLE} -n ${ranks} $<TARGET_FILE:test_mpi>)
  # Ranks wait for each other, so one that has no core slows them all.
  set_tests_properties(mpi_${ranks}_ranks PROPERTIES PROCESSORS 2)
endforeach()

if(POSTA_BUILD_PROGRAMS)
  posta_add_test(mpi_programs ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test_programs.py)
  set_tests_properties(mpi_programs PROPERTIES PROCESSORS 2)
endif()

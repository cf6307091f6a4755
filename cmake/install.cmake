# Installs the headers, the docs, what CMake and pkg-config look for, and the posta command if it has been built.
# The installed tree can be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(DIRECTORY include/posta TYPE INCLUDE)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
if(POSTA_BUILD_PROGRAMS)
  set_target_properties(posta PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS posta RUNTIME OPTIONAL)
endif()

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/posta)
configure_package_config_file(cmake/postaConfig.cmake.in package/postaConfig.cmake INSTALL_DESTINATION ${package_dir}
                              PATH_VARS CMAKE_INSTALL_INCLUDEDIR NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(package/postaConfigVersion.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/package/postaConfig.cmake ${PROJECT_BINARY_DIR}/package/postaConfigVersion.cmake
              cmake/library.cmake cmake/mpi.cmake cmake/cuda.cmake cmake/back_end.cu cmake/nccl.cpp
        DESTINATION ${package_dir})
install(DIRECTORY cmake/compiled DESTINATION ${package_dir})

cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig
           OUTPUT_VARIABLE posta_prefix_from_pc)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX}
           OUTPUT_VARIABLE posta_includes_from_prefix)
configure_file(cmake/posta.pc.in package/posta.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/posta.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "^${PROJECT_SOURCE_DIR}/(build[^/]*|runs|[.]git)/" __pycache__)
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()

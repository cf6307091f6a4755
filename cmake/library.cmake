# Makes posta::posta from posta_include_dir and Eigen3::Eigen, for this project and for its installed package alike.

# Imported, it adds no target to a user's build, and its headers are system headers there.
if(NOT TARGET posta::posta)
  add_library(posta::posta INTERFACE IMPORTED GLOBAL)
  target_include_directories(posta::posta INTERFACE ${posta_include_dir})
  target_compile_features(posta::posta INTERFACE cxx_std_20)
  target_link_libraries(posta::posta INTERFACE Eigen3::Eigen)
endif()

if(POSTA_OPENMP)
  find_package(OpenMP QUIET COMPONENTS CXX)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(posta::posta INTERFACE OpenMP::OpenMP_CXX)
  else()
    message(STATUS "posta: the compiler has no OpenMP, so kernels will run on one thread")
  endif()
endif()

# Flags for all of the project's own code.

# The C library is made of the same objects as the programs.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang>:-fno-semantic-interposition>)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12[.][12][.]"
   AND CMAKE_SYSTEM_PROCESSOR MATCHES x86_64)
  # See docs/install.md.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-mmove-max=128;-mstore-max=128>")
endif()

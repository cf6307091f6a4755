# Makes posta::compiled: posta::posta with its slowest templates compiled once, and a precompiled header.
# It is built from source in each build, since one program must not mix instruction sets.

set(posta_compiled_hpp ${CMAKE_CURRENT_LIST_DIR}/compiled.hpp)

# Each of ARGN is LIST_TYPE, for a list in compiled.hpp. A file for each lets them compile side by side.
function(posta_compiled_part name kind)
  add_library(${name} ${kind} EXCLUDE_FROM_ALL)
  foreach(part ${ARGN})
    string(REGEX REPLACE "(.+)_(.+)" "POSTA_\\1(template, \\2)" definitions ${part})
    string(TOLOWER ${CMAKE_CURRENT_BINARY_DIR}/posta_compiled/${part}.cpp source)
    file(CONFIGURE OUTPUT ${source} CONTENT "#include \"${posta_compiled_hpp}\"\n${definitions}\n" @ONLY)
    target_sources(${name} PRIVATE ${source})
  endforeach()
  target_link_libraries(${name} PUBLIC posta::posta)
endfunction()

# The other parts, and this project's programs, wait only for the header.
posta_compiled_part(posta_compiled_header OBJECT NOTHING_void)
target_precompile_headers(posta_compiled_header PRIVATE ${posta_compiled_hpp})

# The core is all that an Mlp needs.
set(posta_core_parts TRAINING_float TRAINING_double OPS_float OPS_double COMMON_void)
set(posta_other_parts NETWORKS_float NETWORKS_double TABLES_float)
posta_compiled_part(posta_compiled_core STATIC ${posta_core_parts})
posta_compiled_part(posta_compiled STATIC ${posta_other_parts})
target_link_libraries(posta_compiled PUBLIC posta_compiled_core)
foreach(target posta_compiled_core posta_compiled)
  target_precompile_headers(${target} REUSE_FROM posta_compiled_header)
endforeach()
set(posta_compiled_targets posta_compiled_header posta_compiled_core posta_compiled)

add_library(posta::compiled INTERFACE IMPORTED GLOBAL)
target_link_libraries(posta::compiled INTERFACE posta_compiled)
target_precompile_headers(posta::compiled INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${posta_compiled_hpp}>")

# g++ 12.1 and 12.2 warn about their own AVX-512 header, and a precompiled header forgets the pragmas that stop that.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12[.][12][.]")
  foreach(target ${posta_compiled_targets})
    target_compile_options(${target} PUBLIC "$<$<COMPILE_LANGUAGE:CXX>:-Wno-maybe-uninitialized;-Wno-uninitialized>")
  endforeach()
endif()

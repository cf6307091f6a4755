# Makes libposta, and a function that makes its engines. Both land in the build's lib folder.

enable_language(C)
set(posta_capi_dir ${CMAKE_CURRENT_LIST_DIR})

function(posta_shared name kind)
  add_library(${name} ${kind} ${ARGN})
  target_link_options(${name} PRIVATE LINKER:--version-script=${posta_capi_dir}/exports.map)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib
                                           LINK_DEPENDS ${posta_capi_dir}/exports.map)
endfunction()

posta_shared(posta_c SHARED ${posta_capi_dir}/loader.c)
target_include_directories(posta_c PUBLIC $<BUILD_INTERFACE:${posta_capi_dir}/../../include>)
target_compile_definitions(posta_c PRIVATE POSTA_VERSION="${posta_VERSION}"
                                           $<$<BOOL:${posta_with_command}>:POSTA_WITH_COMMAND>)
target_link_libraries(posta_c PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(posta_c PROPERTIES OUTPUT_NAME posta EXPORT_NAME c)

# `header` has the precompiled header, and ARGN the compiled templates, for this instruction set.
function(posta_engine set header)
  posta_shared(posta_engine_${set} MODULE ${posta_capi_dir}/models.cpp ${posta_capi_dir}/predictions.cpp)
  target_link_libraries(posta_engine_${set} PRIVATE ${ARGN})
  target_precompile_headers(posta_engine_${set} REUSE_FROM ${header})
  set_target_properties(posta_engine_${set} PROPERTIES PREFIX "" OUTPUT_NAME posta-engine-${set} DEFINE_SYMBOL "")
  add_dependencies(posta_c posta_engine_${set})
endfunction()

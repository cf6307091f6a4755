file(GLOB_RECURSE pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
list(APPEND pages ${PROJECT_SOURCE_DIR}/README.md)
if(NOT POSTA_MPI)
  list(FILTER pages EXCLUDE REGEX "/distributed[.]md$")
endif()
if(NOT TARGET posta_emulator)
  list(FILTER pages EXCLUDE REGEX "/gpu[.]md$")
endif()

set(script ${CMAKE_CURRENT_SOURCE_DIR}/extract_blocks.py)
add_custom_command(OUTPUT blocks.cpp COMMAND ${Python3_EXECUTABLE} ${script} blocks.cpp ${pages} DEPENDS ${script} ${pages}
                   VERBATIM)

posta_test_objects(test_docs_context context.cpp)
target_link_libraries(test_docs_context PUBLIC posta_formats $<TARGET_NAME_IF_EXISTS:posta::mpi>)
posta_test_objects(test_docs_objects ${CMAKE_CURRENT_BINARY_DIR}/blocks.cpp)
target_link_libraries(test_docs_objects PUBLIC test_docs_context)
# A block may show a result without using it, and is not held to the linter's rules.
target_compile_options(test_docs_objects PRIVATE -Wno-unused -Wno-unused-but-set-variable)
set_target_properties(test_docs_objects PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
posta_link_test(test_docs test_docs_objects test_docs_context posta_test_main $<TARGET_NAME_IF_EXISTS:posta_emulator>)
posta_add_test(docs test_docs)

# An archive cannot hide the names that its objects share, and names such as `map_get` could clash
# with a program's own. So the compiler renames each to `linnet__map_get`, and the same objects serve
# the shared and the static library. Debuggers and profilers show the longer names.
#
# The renames are in a response file rather than a header, so that adding a function does not rebuild
# everything. That is sound because a file that uses a name depends on the header that declares it.

set(symbols_folder ${PROJECT_BINARY_DIR}/symbols)
set(list_symbols ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${symbols_folder}
  -P ${PROJECT_SOURCE_DIR}/cmake/list_symbols.cmake)
# Once now, for tools that read compile_commands.json without building, and then before each build.
execute_process(COMMAND ${list_symbols})
add_custom_target(list_symbols COMMAND ${list_symbols} VERBATIM)

# A change to the rules does rebuild everything, because it changes this definition.
set(rules ${PROJECT_SOURCE_DIR}/cmake/list_symbols.cmake)
file(SHA1 ${rules} rules_digest)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${rules})

add_library(prefixed_symbols INTERFACE)
target_compile_definitions(prefixed_symbols INTERFACE SYMBOL_RULES=${rules_digest})
add_dependencies(prefixed_symbols list_symbols)
target_compile_options(prefixed_symbols INTERFACE @${symbols_folder}/all.rsp)
link_libraries($<BUILD_INTERFACE:prefixed_symbols>)

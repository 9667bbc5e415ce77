set(page_parts page/page.html page/page.css page/layout.js page/page.js)
list(TRANSFORM page_parts PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(embed ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
add_custom_command(OUTPUT page_parts.c
  COMMAND ${CMAKE_COMMAND} "-DFILES=${page_parts}" -DOUTPUT=page_parts.c -P ${embed}
  DEPENDS ${page_parts} ${embed} VERBATIM)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(linnet_command ${sources} page_parts.c)
set_target_properties(linnet_command PROPERTIES
  OUTPUT_NAME linnet RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# A wheel holds the engine once, in the library that the Python package needs.
target_link_libraries(linnet_command PRIVATE $<IF:$<BOOL:${SKBUILD}>,linnet_ort,linnet> utilities)
if(WIN32)
  # Its import library would take the name of the DLL's.
  set_target_properties(linnet_command PROPERTIES ARCHIVE_OUTPUT_NAME linnet_command)
endif()

# The command writes its own man page and completions, so it has to be able to run here.
if(CMAKE_CROSSCOMPILING OR LINNET_SANITIZE OR WIN32)
  return()
endif()
macro(add_manual file)
  list(APPEND manuals ${PROJECT_BINARY_DIR}/share/${file})
  get_filename_component(folder ${PROJECT_BINARY_DIR}/share/${file} DIRECTORY)
  add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/share/${file}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
    COMMAND linnet_command ${ARGN} > ${PROJECT_BINARY_DIR}/share/${file}
    DEPENDS linnet_command VERBATIM)
endmacro()
add_manual(man/man1/linnet.1 --man)
add_manual(bash-completion/completions/linnet --completion bash)
add_manual(zsh/site-functions/_linnet --completion zsh)
add_manual(fish/vendor_completions.d/linnet.fish --completion fish)
add_custom_target(linnet_manuals ALL DEPENDS ${manuals})

# What is installed: into a prefix, or into the package's folder of a wheel. Every path in the
# result is relative, so that the tree can be moved.

if(SKBUILD)
  set(CMAKE_INSTALL_BINDIR bin)
  set(CMAKE_INSTALL_LIBDIR lib)
endif()
include(GNUInstallDirs)

# The number changes only if a program that was linked to an earlier version would break.
set_target_properties(linnet PROPERTIES SOVERSION 0)
if(SKBUILD)
  # A wheel cannot hold links, and its lib folder is shared with nobody.
  set(own_folder lib)
  set(without_links NAMELINK_SKIP)
  # This one has all that liblinnet has.
  install(TARGETS linnet_ort LIBRARY DESTINATION lib)
  set_target_properties(linnet linnet_static PROPERTIES EXCLUDE_FROM_ALL ON)
else()
  set(own_folder ${CMAKE_INSTALL_LIBDIR}/linnet)
  set_target_properties(linnet PROPERTIES VERSION ${PROJECT_VERSION})
  include(cmake/development.cmake)
  include(cmake/packages.cmake)
endif()

# Installs a target that may not have been built, and lets it find liblinnet from there.
function(install_part target folder)
  if(NOT TARGET ${target})
    return()
  endif()
  get_filename_component(full ${folder} ABSOLUTE BASE_DIR ${CMAKE_INSTALL_PREFIX})
  file(RELATIVE_PATH to_library ${full} ${CMAKE_INSTALL_FULL_LIBDIR})
  # One path serves both trees. CMake would pad the build's with empty entries, which tell the loader
  # to search the working folder.
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH "$ORIGIN;$ORIGIN/${to_library}" BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${target} RUNTIME DESTINATION ${folder} LIBRARY DESTINATION ${folder} ${ARGN})
endfunction()

install_part(linnet_command ${CMAKE_INSTALL_BINDIR})
if(TARGET linnet_manuals)
  if(SKBUILD)
    set(CMAKE_INSTALL_DATAROOTDIR ${SKBUILD_DATA_DIR}/share)
  endif()
  install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ DESTINATION ${CMAKE_INSTALL_DATAROOTDIR})
endif()
install_part(linnet_cuda ${own_folder}/providers)
install_part(linnet_npu ${own_folder}/providers)
install_part(linnet_plugin_host ${own_folder}/providers)
# In a folder of its own, it stands in for ONNX Runtime only for those who ask.
install_part(onnxruntime ${own_folder}/ort ${without_links})
if(TARGET onnxruntime AND NOT SKBUILD)
  # It needs only the system's libraries, and searching elsewhere for them slows its first load.
  set_target_properties(onnxruntime PROPERTIES INSTALL_RPATH "")
  get_target_property(old_names onnxruntime LINNET_OLD_NAMES)
  install(FILES ${old_names} DESTINATION ${own_folder}/ort)
endif()

# What is installed: into a prefix, or into the package's folder of a wheel. Every path in the
# result is relative, so that the tree can be moved.

if(SKBUILD AND WIN32)
  # Windows finds a DLL only beside the file that needs it.
  set(CMAKE_INSTALL_BINDIR .)
  set(CMAKE_INSTALL_LIBDIR .)
elseif(SKBUILD)
  set(CMAKE_INSTALL_BINDIR bin)
  set(CMAKE_INSTALL_LIBDIR lib)
endif()
include(GNUInstallDirs)

# The number changes only if a program that was linked to an earlier version would break.
set_target_properties(linnet PROPERTIES SOVERSION 0)
if(SKBUILD)
  # A wheel cannot hold links, and its lib folder is shared with nobody.
  set(own_folder ${CMAKE_INSTALL_LIBDIR})
  set(without_links NAMELINK_SKIP)
  set(without_archives EXCLUDE_FROM_ALL)
  # liblinnet_ort has all that these have.
  set_target_properties(linnet linnet_static PROPERTIES EXCLUDE_FROM_ALL ON)
else()
  set(own_folder ${CMAKE_INSTALL_LIBDIR}/linnet)
  if(WIN32)
    set(own_folder ${CMAKE_INSTALL_BINDIR})
  endif()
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
    INSTALL_RPATH "${origin};${origin}/${to_library}" BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${target} ARCHIVE DESTINATION ${folder} ${without_archives}
    RUNTIME DESTINATION ${folder} LIBRARY DESTINATION ${folder} ${ARGN})
endfunction()

if(SKBUILD)
  install_part(linnet_ort ${own_folder})
endif()
install_part(linnet_command ${CMAKE_INSTALL_BINDIR})
if(TARGET linnet_manuals)
  set(LINNET_MANUALS ${PROJECT_BINARY_DIR}/share)
endif()
if(LINNET_MANUALS AND NOT WIN32)
  if(SKBUILD)
    set(CMAKE_INSTALL_DATAROOTDIR ${SKBUILD_DATA_DIR}/share)
  endif()
  install(DIRECTORY ${LINNET_MANUALS}/ DESTINATION ${CMAKE_INSTALL_DATAROOTDIR})
endif()
install_part(linnet_cuda ${own_folder}/providers)
install_part(linnet_npu ${own_folder}/providers)
install_part(linnet_plugin_host ${own_folder}/providers)
# In a folder of its own, it stands in for ONNX Runtime only for those who ask.
install_part(onnxruntime ${own_folder}/ort ${without_links})
if(TARGET onnxruntime AND ELF AND NOT SKBUILD)
  # It needs only the system's libraries, and searching elsewhere for them slows its first load.
  set_target_properties(onnxruntime PROPERTIES INSTALL_RPATH "")
  get_target_property(old_names onnxruntime LINNET_OLD_NAMES)
  install(FILES ${old_names} DESTINATION ${own_folder}/ort)
endif()
if(LINNET_ZIG AND WIN32)
  get_filename_component(zig_folder ${LINNET_ZIG} DIRECTORY)
  install(FILES ${zig_folder}/lib/libc/mingw/COPYING DESTINATION . RENAME mingw-w64-license.txt)
endif()

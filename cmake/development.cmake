# The libraries and headers, and the files by which CMake and pkg-config find them.

include(CMakePackageConfigHelpers)

foreach(library linnet linnet_static)
  set_target_properties(${library} PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  add_library(Linnet::${library} ALIAS ${library})
endforeach()
install(TARGETS linnet linnet_static EXPORT Linnet INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/linnet TYPE INCLUDE)
install(TARGETS linnet_kit EXPORT Linnet ARCHIVE DESTINATION ${own_folder}
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} ${CMAKE_INSTALL_INCLUDEDIR}/linnet/kit)
install(DIRECTORY src/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/linnet/kit
  FILES_MATCHING PATTERN *.h PATTERN *.def PATTERN session EXCLUDE PATTERN ort_abi EXCLUDE
  PATTERN posix EXCLUDE PATTERN linux EXCLUDE PATTERN macos EXCLUDE PATTERN windows EXCLUDE)
# A provider must call the kit's functions by their prefixed names.
set(kit_headers ${CMAKE_INSTALL_INCLUDEDIR}/linnet/kit)
install(FILES ${symbols_folder}/kit.rsp DESTINATION ${kit_headers} RENAME symbols.rsp)
target_compile_options(linnet_kit INTERFACE
  $<INSTALL_INTERFACE:@$<INSTALL_PREFIX>/${kit_headers}/symbols.rsp>)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Linnet)
install(EXPORT Linnet NAMESPACE Linnet:: FILE LinnetTargets.cmake DESTINATION ${config_folder})
write_basic_package_version_file(LinnetConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/LinnetConfig.cmake ${PROJECT_BINARY_DIR}/LinnetConfigVersion.cmake
  DESTINATION ${config_folder})

file(RELATIVE_PATH to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
string(REGEX REPLACE "/$" "" to_prefix ${to_prefix})
set(private_libraries "-lm -ldl -pthread")
if(WIN32)
  list(JOIN system_libraries " -l" private_libraries)
  string(PREPEND private_libraries -l)
endif()
configure_file(cmake/linnet.pc.in linnet.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/linnet.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

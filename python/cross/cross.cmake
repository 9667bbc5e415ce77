# Builds the module with cmake/zig.cmake, from this machine's Python headers.

set(headers ${CMAKE_CURRENT_BINARY_DIR}/include)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_path('include'))"
  OUTPUT_VARIABLE own_headers OUTPUT_STRIP_TRAILING_WHITESPACE)
file(COPY ${own_headers}/ DESTINATION ${headers} PATTERN pyconfig.h EXCLUDE)
file(COPY ${CMAKE_CURRENT_LIST_DIR}/pyconfig.h DESTINATION ${headers})
target_include_directories(python_objects SYSTEM PRIVATE ${headers})

if(WIN32)
  add_custom_command(OUTPUT python3.lib
    COMMAND ${CMAKE_COMMAND} "-DOBJECTS=$<TARGET_OBJECTS:python_objects>" -DZIG=${LINNET_ZIG}
      -DMACHINE=$<IF:$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},aarch64>,arm64,i386:x86-64>
      -P ${CMAKE_CURRENT_LIST_DIR}/import_library.cmake
    DEPENDS $<TARGET_OBJECTS:python_objects> VERBATIM)
  target_sources(linnet_python PRIVATE python3.lib)
  target_link_libraries(linnet_python PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/python3.lib)
elseif(APPLE)
  set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -shared)
  target_link_options(linnet_python PRIVATE LINKER:-install_name,@rpath/_core.abi3.so)
  target_link_options(linnet_python PRIVATE LINKER:-undefined,dynamic_lookup)
elseif(LINNET_TARGET MATCHES gnu)
  # glibc ends a thread with libgcc's unwinder, whose state zig's own cannot read. So the module
  # links libgcc_s, through a library that has only its names.
  set(unwinder DeleteException GetIP GetLanguageSpecificData GetRegionStart RaiseException Resume
    SetGR SetIP VRS_Get VRS_Set Complete)
  list(TRANSFORM unwinder PREPEND _Unwind_)
  list(APPEND unwinder __gnu_unwind_frame __aeabi_unwind_cpp_pr0 __aeabi_unwind_cpp_pr1)
  list(TRANSFORM unwinder REPLACE ".+" "void \\0(void) {}\n")
  list(JOIN unwinder "" unwinder)
  file(CONFIGURE OUTPUT unwinder.c CONTENT "${unwinder}")
  add_library(unwinder SHARED unwinder.c)
  set_target_properties(unwinder PROPERTIES COMPILE_OPTIONS -w C_VISIBILITY_PRESET default
    NO_SONAME ON LINK_OPTIONS LINKER:-soname,libgcc_s.so.1)
  add_dependencies(linnet_python unwinder)
  target_link_options(linnet_python PRIVATE $<TARGET_FILE:unwinder>)
endif()

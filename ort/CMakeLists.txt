# libonnxruntime.so.1: ONNX Runtime's C ABI, with the engine linked in. And liblinnet_ort.so, which
# is the same for the Python package, under a name that no copy of ONNX Runtime has.

# Custom operators throw, so the guard is C++. A cross-compiling toolchain must name its compiler,
# or CMake would take the host's.
if(NOT CMAKE_CROSSCOMPILING)
  include(CheckLanguage)
  check_language(CXX)
endif()
if(NOT CMAKE_CXX_COMPILER)
  message(STATUS "libonnxruntime is not built, as there is no C++ compiler")
  return()
endif()
enable_language(CXX)

add_library(ort_guard OBJECT guard.cpp)
target_include_directories(ort_guard PRIVATE .. ../src)
get_directory_property(options COMPILE_OPTIONS)
list(FILTER options EXCLUDE REGEX "-prototypes")
set_target_properties(ort_guard PROPERTIES COMPILE_OPTIONS "${options}" CXX_VISIBILITY_PRESET hidden)

# Loading libstdc++ and libgcc_s would cost a C program 0.8 ms and 1 MB, a tenth of a small model's
# first result. The little that `catch` needs is linked in instead, where that is possible.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT LINNET_SANITIZE)
  include(CheckLinkerFlag)
  check_linker_flag(CXX -static-libstdc++ LINNET_HAS_STATIC_LIBSTDCXX)
  if(LINNET_HAS_STATIC_LIBSTDCXX)
    target_sources(ort_guard PRIVATE guard_static.cpp)
    target_link_options(ort_guard INTERFACE -static-libstdc++ -static-libgcc
      LINKER:--exclude-libs,libstdc++.a)
  endif()
endif()

# A program names the symbol version of the release that it was linked against. The loader accepts
# an unversioned symbol for it as long as the version exists, so each release gets an empty one.
set(versions "")
foreach(minor RANGE 0 32)
  foreach(patch RANGE 0 9)
    string(APPEND versions "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT versions.map CONTENT "${versions}")

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(ort_objects OBJECT ${sources})
target_include_directories(ort_objects PUBLIC .. ../include ../src ../providers)

function(add_engine_with_abi target)
  add_library(${target} SHARED ${ARGN} ${linnet_objects})
  target_link_libraries(${target} PRIVATE
    ort_objects ort_guard ort_abi plugin_host ${system_libraries})
  # -Bsymbolic keeps the two engines apart in a process that also has liblinnet.
  # It is never unloaded, since plugins keep its tables and a forgotten environment keeps a thread.
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic LINKER:-z,nodelete)
  if(NOT LINNET_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
endfunction()

if(LINNET_PYTHON)
  add_engine_with_abi(linnet_ort python/bridge.c)
  target_include_directories(linnet_ort INTERFACE .. ../include)
  set_target_properties(linnet_ort PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
if(SKBUILD)
  # A wheel holds the engine once, so there this library only brings that one in.
  file(CONFIGURE OUTPUT empty.c CONTENT "typedef int nothing;\n")
  add_library(onnxruntime SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
  target_link_libraries(onnxruntime PRIVATE -Wl,--no-as-needed linnet_ort)
else()
  add_engine_with_abi(onnxruntime)
endif()
target_link_options(onnxruntime PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map)
set_target_properties(onnxruntime PROPERTIES SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/ort
  LINK_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/versions.map)

# Up to 1.18, a program asks the loader for the full name of its release.
set(old_releases 0.0 1.0 1.1 1.2 2.0 3.0 3.1 4.0 5.1 5.2 5.3 6.0 7.0 7.1 7.2 8.0 8.1 8.2 9.0 9.1 10.0
  11.0 11.1 12.0 12.1 13.1 14.0 14.1 15.0 15.1 16.0 16.1 16.2 16.3 17.0 17.1 17.2 17.3 18.0 18.1 18.2)
list(TRANSFORM old_releases PREPEND ${PROJECT_BINARY_DIR}/ort/libonnxruntime.so.1.)
set_target_properties(onnxruntime PROPERTIES LINNET_OLD_NAMES "${old_releases}")
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/ort)
foreach(name ${old_releases})
  file(CREATE_LINK libonnxruntime.so.1 ${name} SYMBOLIC)
endforeach()

# The engine looks for providers beside the library that holds it.
file(CREATE_LINK ../providers ${PROJECT_BINARY_DIR}/ort/providers SYMBOLIC)

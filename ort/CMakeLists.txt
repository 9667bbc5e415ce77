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


file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/guard_[a-z]+.c$")
set(link_as C)
if(MINGW)
  list(APPEND sources guard_msvc.c)
  set_source_files_properties(guard_msvc.c PROPERTIES
    COMPILE_OPTIONS "-fms-extensions;-Wno-language-extension-token")
endif()
if(WIN32 OR LINNET_SANITIZE)
  set(link_as CXX)
else()
  list(APPEND sources guard_runtime.c)
endif()
add_library(ort_objects OBJECT ${sources})
target_include_directories(ort_objects PUBLIC .. ../include ../src ../providers)

# In the order of ONNX Runtime's own DLL, from which programs import by number.
set(exports CPU CUDA Tensorrt Dnnl ROCM MIGraphX)
list(TRANSFORM exports PREPEND OrtSessionOptionsAppendExecutionProvider_)
list(PREPEND exports OrtGetApiBase)

function(add_engine_with_abi target)
  add_library(${target} SHARED ${ARGN} ${linnet_objects} $<TARGET_OBJECTS:ort_guard>)
  target_link_libraries(${target} PRIVATE ort_objects ort_abi plugin_host ${system_libraries})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE ${link_as})
  # -Bsymbolic keeps the two engines apart in a process that also has liblinnet.
  # It is never unloaded, since plugins keep its tables and a forgotten environment keeps a thread.
  if(ELF)
    target_link_options(${target} PRIVATE LINKER:-Bsymbolic LINKER:-z,nodelete ${no_undefined})
  endif()
endfunction()
if(link_as STREQUAL C)
  set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")
endif()

if(LINNET_PYTHON)
  add_engine_with_abi(linnet_ort python/bridge.c)
  export_from_dll(linnet_ort NAMES ${exports}
    HEADERS ${public_headers} ${CMAKE_CURRENT_SOURCE_DIR}/python/bridge.h)
  target_include_directories(linnet_ort INTERFACE .. ../include)
  set_target_properties(linnet_ort PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
if(NOT SKBUILD)
  add_engine_with_abi(onnxruntime)
  export_from_dll(onnxruntime NAMES ${exports} HEADERS ${public_headers})
elseif(ELF)
  # A wheel holds the engine once, so there this library only brings that one in.
  file(CONFIGURE OUTPUT empty.c CONTENT "typedef int nothing;\n")
  add_library(onnxruntime SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
  target_link_libraries(onnxruntime PRIVATE -Wl,--no-as-needed linnet_ort)
else()
  return()
endif()
set_target_properties(onnxruntime PROPERTIES SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/ort
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/ort)
if(NOT ELF)
  return()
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
target_link_options(onnxruntime PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map)
set_target_properties(onnxruntime PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/versions.map)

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

# libonnxruntime.so.1: ONNX Runtime's C ABI, with the engine linked in.

# A program names the symbol version of the release that it was linked against. The loader accepts
# an unversioned symbol for it as long as the version exists, so each release gets an empty one.
set(versions "")
foreach(minor RANGE 0 32)
  foreach(patch RANGE 0 9)
    string(APPEND versions "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT versions.map CONTENT "${versions}")

file(GLOB sources CONFIGURE_DEPENDS *.c ../src/ort_abi/*.c ../providers/plugin/*.c)
add_library(onnxruntime SHARED ${sources} ${linnet_objects})
target_include_directories(onnxruntime PRIVATE .. ../include ../src ../providers)
target_link_libraries(onnxruntime PRIVATE ${system_libraries})
# -Bsymbolic keeps the two engines apart in a process that also has liblinnet.
# It is never unloaded, since plugins keep its tables and a forgotten environment keeps a thread.
target_link_options(onnxruntime PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map LINKER:-Bsymbolic
  LINKER:-z,nodelete)
if(NOT LINNET_SANITIZE)
  target_link_options(onnxruntime PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(onnxruntime PROPERTIES SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/ort
  LINK_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/versions.map)

# The engine looks for providers beside the library that holds it.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/ort)
file(CREATE_LINK ../providers ${PROJECT_BINARY_DIR}/ort/providers SYMBOLIC)

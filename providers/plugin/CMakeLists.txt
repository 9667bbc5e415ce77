# The host of ONNX Runtime's plugins: objects for libonnxruntime, and the module that Linnet loads.

file(GLOB sources CONFIGURE_DEPENDS *.c kernels/*.c)
list(FILTER sources EXCLUDE REGEX "/module.c$")
add_library(plugin_host OBJECT ${sources})
target_include_directories(plugin_host PUBLIC ..)
target_link_libraries(plugin_host PUBLIC ort_abi)

add_library(linnet_plugin_host MODULE module.c)
target_link_libraries(linnet_plugin_host PRIVATE plugin_host ort_abi Linnet::kit)
# It is never unloaded, since plugins keep its tables.
target_link_options(linnet_plugin_host PRIVATE $<$<BOOL:${ELF}>:LINKER:-z,nodelete> ${no_undefined})
set_target_properties(linnet_plugin_host PROPERTIES OUTPUT_NAME ort_plugin_host
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/providers)

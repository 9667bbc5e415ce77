# ONNX Runtime's tables of functions, and its objects that need no session: what libonnxruntime and
# the plugin host share. Each links these objects, and its own functions replace their stubs.

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(ort_abi OBJECT ${sources})
target_include_directories(ort_abi PUBLIC .. ../../include)

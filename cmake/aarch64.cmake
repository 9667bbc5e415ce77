# Cross-compiles with Debian's gcc-aarch64-linux-gnu: cmake --toolchain cmake/aarch64.cmake

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
# Only libonnxruntime and the Python module need g++-aarch64-linux-gnu.
find_program(LINNET_CROSS_CXX aarch64-linux-gnu-g++)
if(LINNET_CROSS_CXX)
  set(CMAKE_CXX_COMPILER ${LINNET_CROSS_CXX})
endif()

# The tests of lifetime, exit and unloading, for a cross build. tests/full/test_ports.py runs them.

find_path(LEVEL_ZERO_INCLUDE level_zero/ze_ddi.h PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH)
if(NOT LEVEL_ZERO_INCLUDE)
  return()
endif()
# The folder also has this machine's C library.
file(COPY ${LEVEL_ZERO_INCLUDE}/level_zero DESTINATION include)

add_library(npu_test_driver MODULE driver/core.c driver/graphs.c driver/objects.c)
target_include_directories(npu_test_driver SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
target_link_libraries(npu_test_driver PRIVATE platform_archive ws2_32)

add_executable(npu_lifetime test_lifetime.c)
target_include_directories(npu_lifetime PRIVATE ../unit)
target_link_libraries(npu_lifetime PRIVATE test_support)

add_library(npu_host_library MODULE host.c)
target_compile_definitions(npu_host_library PRIVATE LIBRARY="$<TARGET_FILE:linnet>"
  DIGITS="${PROJECT_SOURCE_DIR}/examples/digits.onnx")
target_link_libraries(npu_host_library PRIVATE platform_archive)
add_executable(npu_host launch.c)
target_compile_definitions(npu_host PRIVATE HOST="$<TARGET_FILE:npu_host_library>")
target_link_libraries(npu_host PRIVATE platform_archive)

target_include_directories(npu_test_driver PRIVATE ../../include)
foreach(target npu_lifetime npu_host_library)
  target_include_directories(${target} PRIVATE ../../include)
  target_compile_definitions(${target} PRIVATE
    PROVIDER="$<TARGET_FILE:linnet_npu>" DRIVER="$<TARGET_FILE:npu_test_driver>")
endforeach()

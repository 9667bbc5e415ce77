# The provider for Intel's NPUs. It needs nothing of Level Zero's until it runs.

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" OR APPLE)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c */*.c ../common/*.c)
add_library(linnet_npu MODULE ${sources})
target_include_directories(linnet_npu PRIVATE . ../common)
target_link_libraries(linnet_npu PRIVATE Linnet::kit)
target_link_options(linnet_npu PRIVATE ${no_undefined})
set_target_properties(linnet_npu PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/providers)

if(LINNET_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/npu ${PROJECT_BINARY_DIR}/npu)
endif()

# The provider for Intel's NPUs. It needs nothing of Level Zero's until it runs.

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  return()
endif()

# The linker takes from this archive only the few helpers that the provider calls.
add_library(npu_helpers STATIC $<TARGET_OBJECTS:kit>)
set_target_properties(npu_helpers PROPERTIES LINKER_LANGUAGE C)

file(GLOB sources CONFIGURE_DEPENDS *.c ir/*.c ../common/*.c)
add_library(linnet_npu MODULE ${sources})
target_include_directories(linnet_npu PRIVATE . ../common ../../include ../../src)
target_link_libraries(linnet_npu PRIVATE npu_helpers ${system_libraries})
target_link_options(linnet_npu PRIVATE LINKER:--no-undefined
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(linnet_npu PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/providers)

if(LINNET_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/npu ${PROJECT_BINARY_DIR}/npu)
endif()

# The NPU's tests run on a test driver behind the real Level Zero loader. Nothing here is installed.

set(cache ${PROJECT_SOURCE_DIR}/.cache)
set(python ${PROJECT_SOURCE_DIR}/.venv/bin/python)
find_path(LEVEL_ZERO_INCLUDE level_zero/ze_ddi.h)
find_library(LEVEL_ZERO_LOADER ze_loader)
find_library(EXPAT expat)
file(GLOB openvino ${cache}/openvino/openvino/libs/libopenvino_c.so.*)
file(GLOB newer_loader ${cache}/level-zero/lib/libze_loader.so.1)

function(add_npu_test name environment)
  add_test(NAME npu_${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(npu_${name} PROPERTIES LABELS npu SKIP_RETURN_CODE 77
    ENVIRONMENT "LINNET_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache;${environment}")
endfunction()

function(skip_npu_test name reason)
  add_npu_test(${name} "" sh -c "echo \"$0\" && exit 77" ${reason})
endfunction()

if(NOT LEVEL_ZERO_INCLUDE OR NOT LEVEL_ZERO_LOADER OR NOT EXPAT OR NOT openvino)
  skip_npu_test(needs_level_zero_and_openvino
    "the test driver needs libze-dev, libexpat1-dev and OpenVINO, which make test installs")
  return()
endif()

add_executable(npu_worker worker/worker.c worker/layers.c)
target_include_directories(npu_worker SYSTEM PRIVATE ${cache}/openvino/openvino/include)
target_link_libraries(npu_worker PRIVATE ${openvino} ${EXPAT})
target_compile_options(npu_worker PRIVATE -fno-sanitize=all -O0)
target_link_options(npu_worker PRIVATE -fno-sanitize=all)

file(GLOB sources CONFIGURE_DEPENDS driver/*.c)
add_library(npu_test_driver MODULE ${sources})
target_include_directories(npu_test_driver SYSTEM PRIVATE ${LEVEL_ZERO_INCLUDE})
target_compile_definitions(npu_test_driver PRIVATE WORKER="$<TARGET_FILE:npu_worker>")
target_compile_options(npu_test_driver PRIVATE -O0)
target_link_libraries(npu_test_driver PRIVATE ${system_libraries})
add_dependencies(npu_test_driver npu_worker linnet_npu)

set(driver ZE_ENABLE_ALT_DRIVERS=$<TARGET_FILE:npu_test_driver>)
add_npu_test(provider_suite "${driver}" test_provider $<TARGET_FILE:linnet_npu>)

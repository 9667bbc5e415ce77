# The NPU's tests run on a test driver behind the real Level Zero loader. Nothing here is installed.

add_compile_definitions(_GNU_SOURCE)

if(WIN32)
  include(windows.cmake)
  return()
endif()

set(cache ${PROJECT_SOURCE_DIR}/.cache)
find_path(LEVEL_ZERO_INCLUDE level_zero/ze_ddi.h)
find_library(LEVEL_ZERO_LOADER ze_loader)
find_library(EXPAT expat)
file(GLOB openvino ${cache}/openvino/openvino/libs/libopenvino_c.so.*)
file(GLOB newer_loader ${cache}/level-zero/lib/libze_loader.so.1)

function(add_npu_test name environment)
  add_test(NAME npu_${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(npu_${name} PROPERTIES LABELS npu SKIP_RETURN_CODE 77 TIMEOUT 180
    ENVIRONMENT "LINNET_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache;${environment}")
endfunction()

function(skip_npu_test name reason)
  add_npu_test(${name} "" sh -c "echo \"$0\" && exit 77" ${reason})
endfunction()

add_executable(npu_absence test_absence.c ../../providers/npu/absence.c)
target_include_directories(npu_absence PRIVATE ../unit ../../providers/npu)
target_link_libraries(npu_absence PRIVATE test_support)
add_npu_test(absence "" npu_absence)

if(NOT LEVEL_ZERO_INCLUDE OR NOT LEVEL_ZERO_LOADER OR NOT EXPAT OR NOT openvino)
  skip_npu_test(needs_level_zero_and_openvino
    "the test driver needs libze-dev, libexpat1-dev and OpenVINO, which make test installs")
  return()
endif()

add_executable(npu_worker worker/worker.c worker/layers.c worker/rounding.c)
target_include_directories(npu_worker SYSTEM PRIVATE ${cache}/openvino/openvino/include)
target_link_libraries(npu_worker PRIVATE ${openvino} ${EXPAT})
target_compile_options(npu_worker PRIVATE -fno-sanitize=all -O0)
target_link_options(npu_worker PRIVATE -fno-sanitize=all)

# Two builds with a build id, and two without.
foreach(build sha1_first sha1_second none_first none_second)
  string(REGEX MATCH "^[^_]+" kind ${build})
  add_library(npu_compiler_${build} MODULE compiler.c)
  target_compile_definitions(npu_compiler_${build} PRIVATE BUILD="${build}")
  target_link_options(npu_compiler_${build} PRIVATE LINKER:--build-id=${kind})
  list(APPEND compilers npu_compiler_${build})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS driver/*.c)
add_library(npu_test_driver MODULE ${sources})
target_include_directories(npu_test_driver SYSTEM PRIVATE ${LEVEL_ZERO_INCLUDE})
target_compile_definitions(npu_test_driver PRIVATE WORKER="$<TARGET_FILE:npu_worker>")
target_compile_options(npu_test_driver PRIVATE -O0)
target_include_directories(npu_test_driver PRIVATE ../../include)
target_link_libraries(npu_test_driver PRIVATE platform_archive)
add_dependencies(npu_test_driver npu_worker linnet_npu ${compilers})

set(paths PROVIDER="$<TARGET_FILE:linnet_npu>" DRIVER="$<TARGET_FILE:npu_test_driver>")
add_executable(npu_lifetime test_lifetime.c)
target_include_directories(npu_lifetime PRIVATE ../unit)
target_compile_definitions(npu_lifetime PRIVATE ${paths})
target_link_libraries(npu_lifetime PRIVATE test_support)
add_dependencies(npu_lifetime npu_test_driver)

add_executable(npu_host host.c)
target_include_directories(npu_host PRIVATE ../../include)
target_compile_definitions(npu_host PRIVATE ${paths} LIBRARY="$<TARGET_FILE:linnet>"
  DIGITS="${PROJECT_SOURCE_DIR}/examples/digits.onnx")
target_link_libraries(npu_host PRIVATE platform_archive)
add_dependencies(npu_host npu_test_driver linnet)

function(add_python_test name environment)
  if(LINNET_SANITIZE)
    return()
  elseif(LINNET_PYTHON)
    list(APPEND environment LINNET_BUILD=${PROJECT_BINARY_DIR} PYTHONPATH=${PROJECT_BINARY_DIR}/python)
    add_npu_test(${name} "${environment}" ${Python_EXECUTABLE} -m pytest -o pythonpath=. ${ARGN})
  else()
    skip_npu_test(${name} "it needs LINNET_PYTHON, which make test turns on")
  endif()
endfunction()

set(driver ZE_ENABLE_ALT_DRIVERS=$<TARGET_FILE:npu_test_driver>)

function(add_loader_tests loader environment)
  list(APPEND environment ${driver})
  add_npu_test(${loader}_lifetime "${environment}" npu_lifetime)
  # As on a machine with a GPU's driver too, where the loader wraps every handle.
  if(NOT LINNET_SANITIZE)
    add_npu_test(${loader}_lifetime_wrapped "${environment};ZE_ENABLE_LOADER_INTERCEPT=1" npu_lifetime)
  endif()
  # Sanitizers do not survive a fork while threads run.
  if(NOT LINNET_SANITIZE)
    add_npu_test(${loader}_fork "${environment}" npu_host fork)
  endif()
  foreach(way live late_handler destructor reload)
    add_npu_test(${loader}_exit_${way} "${environment}" npu_host ${way})
  endforeach()
  add_python_test(${loader}_sessions "${environment}"
    tests/npu/test_models.py tests/npu/test_drivers.py tests/npu/test_cache.py)
endfunction()

add_loader_tests(system "")
if(newer_loader)
  # Without the path, Python brings in the system's older C++ library, and a sanitizer's dlopen
  # finds the system's tracing layer.
  add_loader_tests(newer "LINNET_NPU_LOADER=${newer_loader};LD_LIBRARY_PATH=${cache}/level-zero/lib")
else()
  skip_npu_test(newer "conda-forge's loader is not in .cache/level-zero, where make test puts it")
endif()
add_npu_test(provider_suite "${driver}" test_provider $<TARGET_FILE:linnet_npu>)
add_python_test(variants "${driver}"
  tests/npu/test_sizes.py tests/npu/test_float16.py tests/npu/test_refusals.py)
add_python_test(operators "${driver}" tests/npu/test_operators.py tests/npu/test_awkward_values.py)

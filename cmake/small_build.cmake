# LINNET_OPERATORS: a library with only what some models need. The linker drops the code that no
# table points at any more. See src/ops/built.h.

set(LINNET_OPERATORS "" CACHE FILEPATH
  "A list of the only operators to build, from `linnet inspect --operators`; all if empty")

if(NOT LINNET_OPERATORS)
  return()
endif()
if(NOT EXISTS "${LINNET_OPERATORS}" OR IS_DIRECTORY "${LINNET_OPERATORS}")
  message(FATAL_ERROR "LINNET_OPERATORS is '${LINNET_OPERATORS}', which is not a file")
endif()

set(built_operators ${PROJECT_BINARY_DIR}/small/built_operators.h)
execute_process(COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DLIST=${LINNET_OPERATORS}"
  -DOUTPUT=${built_operators} -P ${CMAKE_CURRENT_LIST_DIR}/built_operators.cmake
  RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "LINNET_OPERATORS cannot be used")
endif()
file(GLOB_RECURSE operator_sources src/ops/*.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${LINNET_OPERATORS}"
  cmake/operator_needs.txt cmake/built_operators.cmake ${operator_sources})

add_compile_definitions(SMALL_BUILD)
include_directories(${PROJECT_BINARY_DIR}/small)

# Only the microkernels, and the steps that feed them, take time in a run.
add_compile_options($<$<CONFIG:Release>:-Os>)
file(GLOB_RECURSE hot_sources providers/cpu/*/*.c)
list(FILTER hot_sources EXCLUDE REGEX
  "/cpu/matmul/(matmul|pack|paired|unpack).c$|/winograd_(tiles|weights).c$")
list(FILTER hot_sources EXCLUDE REGEX "/cpu/(elementwise/(broadcast|chain)|movement/copy|reduce/reduce).c$")
set_property(SOURCE ${hot_sources} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)

# Exceptions from plugins and users' operators pass only through the code of ONNX Runtime's ABI.
file(GLOB_RECURSE engine_sources src/*.c providers/cpu/*.c)
list(FILTER engine_sources EXCLUDE REGEX /src/ort_abi/)
set_property(SOURCE ${engine_sources} APPEND PROPERTY COMPILE_OPTIONS
  -fno-asynchronous-unwind-tables)

# Packed relocations need a loader that knows them as well as a linker.
include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_LINK_OPTIONS LINKER:--fatal-warnings,-z,pack-relative-relocs)
check_c_source_compiles("#include <features.h>
  _Static_assert(__GLIBC_PREREQ(2, 36), \"\"); int main(void) { return 0; }" HAS_PACKED_RELOCATIONS)
unset(CMAKE_REQUIRED_LINK_OPTIONS)
if(HAS_PACKED_RELOCATIONS)
  add_link_options(LINKER:-z,pack-relative-relocs)
endif()

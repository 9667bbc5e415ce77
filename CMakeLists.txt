cmake_minimum_required(VERSION 3.19)

file(STRINGS include/linnet/linnet.h version_line REGEX "define LINNET_VERSION")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(linnet VERSION ${version} LANGUAGES C)

option(LINNET_TESTS "Build the unit tests" OFF)
option(LINNET_CUDA "Build the CUDA provider, if nvcc is found" ON)
option(LINNET_PYTHON "Build the Python package" OFF)
option(LINNET_WERROR "Treat warnings as errors" OFF)
set(LINNET_ISAS "" CACHE STRING "Instruction sets to build kernels for, such as avx2; all if empty")
set(LINNET_MANUALS "" CACHE PATH "For a cross build: the share folder of a native one")
set(LINNET_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_VISIBILITY_PRESET hidden)
if(NOT EMSCRIPTEN)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

include(cmake/systems.cmake)

# Contraction is off so that a result never depends on which loop the compiler fused.
add_compile_options(${warn_all} -Wextra -Wpedantic -Wshadow -Wconversion -Wvla -Wformat=2
  -Wstrict-prototypes -Wmissing-prototypes -Wno-missing-field-initializers
  ${gnu}-ffp-contract=off ${gnu}-fno-math-errno $<$<BOOL:${LINNET_WERROR}>:-Werror>)
# An enumerator is C's integer constant, and the pragmas that unroll loops are only hints.
add_compile_options("$<$<C_COMPILER_ID:Clang,AppleClang>:-Wno-enum-float-conversion;-Wno-pass-failed>")
# The linker drops each function that nothing calls, here and in programs that link the archives.
add_compile_options(${gnu}-ffunction-sections ${gnu}-fdata-sections)
add_link_options(${drop_unused})
if(LINNET_SANITIZE)
  add_compile_options(-fsanitize=${LINNET_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1)
  add_compile_definitions(SANITIZED)
  add_link_options(-fsanitize=${LINNET_SANITIZE})
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(isas portable avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
  set(isas portable neon)
elseif(EMSCRIPTEN)
  set(isas simd128)
else()
  set(isas portable)
endif()
if(LINNET_ISAS)
  string(REGEX MATCHALL "[^,; ]+" wanted_isas "${LINNET_ISAS}")
  string(TOLOWER "${wanted_isas}" wanted_isas)
  list(REMOVE_DUPLICATES wanted_isas)
  foreach(isa ${wanted_isas})
    if(NOT isa IN_LIST isas)
      list(JOIN isas ", " known)
      message(FATAL_ERROR "LINNET_ISAS names '${isa}', but ${CMAKE_SYSTEM_PROCESSOR} has: ${known}")
    endif()
  endforeach()
  set(isas ${wanted_isas})
elseif(LINNET_TESTS AND LINNET_SANITIZE MATCHES address)
  # The portable kernels at AVX-512's widths, so that those tiles are tested on any processor.
  list(APPEND isas wide)
endif()
list(TRANSFORM isas TOUPPER OUTPUT_VARIABLE isa_definitions)
list(TRANSFORM isa_definitions PREPEND WITH_ISA_)
add_compile_definitions(${isa_definitions})

if(LINNET_TESTS)
  enable_testing()
endif()

# ---- The library ----

include(cmake/small_build.cmake)
include(cmake/prefix_symbols.cmake)
add_subdirectory(src/platform)
set(linnet_objects $<TARGET_OBJECTS:platform>)

function(add_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PUBLIC include src providers)
  set(linnet_objects ${linnet_objects} $<TARGET_OBJECTS:${name}> PARENT_SCOPE)
endfunction()

file(GLOB kit_sources CONFIGURE_DEPENDS src/*/*.c src/*/*/*.c)
list(FILTER kit_sources EXCLUDE REGEX "/src/(platform|session|ort_abi)/")
file(GLOB core_sources CONFIGURE_DEPENDS src/session/*.c providers/cpu/*.c providers/cpu/*/*.c)
list(FILTER core_sources EXCLUDE REGEX "/cpu/microkernels/")
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS providers/cpu/microkernels/*.c)
file(GLOB_RECURSE all_sources src/*.c src/*.h providers/cpu/*.c providers/cpu/*.h)
add_custom_command(OUTPUT digest.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=digest.c
    -DGENERATED=${built_operators} -P ${PROJECT_SOURCE_DIR}/cmake/digest.cmake
  DEPENDS ${all_sources} ${built_operators} VERBATIM)
add_objects(kit ${kit_sources} digest.c)
add_objects(core ${core_sources})
# These run briefly, once for a session, so they are compiled for size.
file(GLOB_RECURSE setup_sources src/kit/*.c src/onnx/*.c src/passes/*.c src/session/*.c
  src/ops/bind.c src/ops/table.c)
foreach(name compile optimize provider registry settings shared_weights weight_cache)
  list(APPEND setup_sources providers/cpu/${name}.c)
endforeach()
list(FILTER setup_sources EXCLUDE REGEX "/session/(inputs|run|schedule_run|variants).c$")
set_property(SOURCE ${setup_sources} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:${gnu}-Os>)
include(cmake/kit.cmake)

# The build type Quick, for tests under an emulator, optimises nothing but the NEON kernels.
macro(add_kernels set)
  add_objects(kernels_${set} ${kernel_sources})
  string(TOUPPER ${set} upper)
  target_compile_definitions(kernels_${set} PRIVATE KERNELS_${upper})
  target_compile_options(kernels_${set} PRIVATE ${gnu}-ftree-vectorize ${ARGN}
    $<$<AND:$<CONFIG:Quick>,$<STREQUAL:${set},neon>>:-O2>)
endmacro()

set(flags_avx2 -mavx2 -mfma -mf16c)
set(flags_avx512 -mavx512f -mavx512bw -mfma -mf16c)
set(flags_wide -Wno-psabi)
foreach(isa ${isas})
  add_kernels(${isa} ${flags_${isa}})
endforeach()

if(EMSCRIPTEN)
  include(js/native/module.cmake)
  return()
endif()

add_library(linnet SHARED ${linnet_objects})
target_include_directories(linnet PUBLIC include)
target_link_libraries(linnet PRIVATE ${system_libraries})
export_from_dll(linnet HEADERS ${public_headers})

add_library(linnet_static STATIC ${linnet_objects})
# On Windows the plain name is that of the DLL's import library.
set_target_properties(linnet_static PROPERTIES OUTPUT_NAME linnet$<$<BOOL:${WIN32}>:_static>)
target_include_directories(linnet_static PUBLIC include)
target_link_libraries(linnet_static PUBLIC ${system_libraries})

# ---- What is built on it ----

# What the command and the Python module use of the lowest layers, which liblinnet.so hides.
set(utilities json ort_keys ort_options ort_settings protobuf protobuf_write text trace utf8)
list(TRANSFORM utilities REPLACE ".+" "src/base/\\0.c")
add_library(utilities STATIC ${utilities})
target_include_directories(utilities PUBLIC include src)
target_link_libraries(utilities PUBLIC platform_archive)

add_subdirectory(cli)
if(LINNET_CUDA AND NOT APPLE)
  add_subdirectory(providers/cuda cuda)
endif()
if(NOT SKBUILD)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
if(LINNET_TESTS)
  add_subdirectory(tests/unit)
endif()
if(LINNET_SANITIZE MATCHES fuzzer)
  add_subdirectory(tests/fuzz)
endif()
add_subdirectory(src/ort_abi ort_abi)
add_subdirectory(providers/plugin plugin)
add_subdirectory(ort)
add_subdirectory(providers/npu)
if(LINNET_PYTHON)
  add_subdirectory(python)
endif()
include(cmake/install.cmake)

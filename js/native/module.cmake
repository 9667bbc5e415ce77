# The WebAssembly modules. js/src loads them itself, so Emscripten writes no JavaScript.

# The microkernels are compiled for speed, what feeds them for size, and the rest for least size.
file(GLOB_RECURSE step_sources providers/cpu/*/*.c src/exec/*.c src/base/*.c)
list(FILTER step_sources EXCLUDE REGEX
  "/cpu/(matmul/(matmul|paired|unpack)|movement/copy|reduce/reduce).c$|/exec/memory_plan.c$")
set_property(SOURCE ${step_sources} APPEND PROPERTY COMPILE_OPTIONS -Os)
set_property(SOURCE ${kernel_sources} APPEND PROPERTY COMPILE_OPTIONS -O2)
set(cold_sources ${kit_sources} ${core_sources})
list(REMOVE_ITEM cold_sources ${step_sources})
set_property(SOURCE ${cold_sources} APPEND PROPERTY COMPILE_OPTIONS -Oz)

add_library(kernels_relaxed OBJECT ${kernel_sources})
target_include_directories(kernels_relaxed PRIVATE include src providers)
target_compile_definitions(kernels_relaxed PRIVATE KERNELS_SIMD128)
target_compile_options(kernels_relaxed PRIVATE -mrelaxed-simd)

set(exports status_code status_message status_free type_bits tensor_create tensor_release tensor_type
  tensor_rank tensor_dims tensor_count tensor_data tensor_resize_string tensor_string
  container_create container_count container_item session_release session_threads)
list(TRANSFORM exports PREPEND _linnet_)
list(APPEND exports _malloc _free _strlen __emscripten_stack_restore)
list(JOIN exports "," exports)

execute_process(COMMAND ${EMSCRIPTEN_ROOT_PATH}/em-config BINARYEN_ROOT
  OUTPUT_VARIABLE binaryen OUTPUT_STRIP_TRAILING_WHITESPACE)
find_program(WASM_OPT wasm-opt HINTS ${binaryen}/bin REQUIRED)

add_library(binding OBJECT js/native/binding.c)
target_include_directories(binding PRIVATE include src)
target_compile_options(binding PRIVATE -Oz -Wno-missing-prototypes)

# js/src/module.ts has the same initial size. The stack is first, so that an overflow traps.
set(memory -sSHARED_MEMORY -sIMPORTED_MEMORY -sALLOW_MEMORY_GROWTH -sINITIAL_MEMORY=4MB
  -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=2MB -sMALLOC=emmalloc LINKER:--stack-first)

add_library(kernels_fixed ALIAS kernels_simd128)
foreach(simd fixed relaxed)
  add_executable(linnet_${simd})
  target_link_libraries(linnet_${simd} PRIVATE binding core kit platform kernels_${simd})
  set_target_properties(linnet_${simd} PROPERTIES SUFFIX .bare LINKER_LANGUAGE C)
  target_link_options(linnet_${simd} PRIVATE -Os --no-entry --oformat=bare -Wno-experimental
    ${memory} -sEXPORTED_FUNCTIONS=${exports})
  # -Oz would save half a percent, and slow the integer kernels by a fifth.
  add_custom_command(TARGET linnet_${simd} POST_BUILD
    COMMAND ${WASM_OPT} -O2 --strip-debug --strip-producers --strip-target-features
      $<TARGET_FILE:linnet_${simd}> -o linnet-${simd}.wasm VERBATIM)
endforeach()

# libFuzzer's targets. They need clang, and LINNET_SANITIZE=address,undefined,fuzzer-no-link.

add_compile_definitions(_GNU_SOURCE)

add_library(fuzzed STATIC ${linnet_objects})
set_target_properties(fuzzed PROPERTIES LINKER_LANGUAGE C)
add_custom_target(fuzzers)

function(add_fuzzer name library)
  add_executable(fuzz_${name} fuzz_${name}.c ${ARGN})
  target_include_directories(fuzz_${name} PRIVATE ../../include ../../src ../../cli ../../providers
    ../../providers/npu)
  target_link_libraries(fuzz_${name} PRIVATE ${library} ${system_libraries})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endfunction()

add_fuzzer(read fuzzed)
add_fuzzer(run fuzzed mutate.c)
add_fuzzer(ort fuzzed fuzz_run.c)
add_fuzzer(adapters fuzzed)
file(GLOB command_sources CONFIGURE_DEPENDS ../../cli/*.c)
list(FILTER command_sources EXCLUDE REGEX "/main[.]c$")
add_library(fuzzed_command STATIC ${command_sources})
target_link_libraries(fuzzed_command PRIVATE linnet utilities)
add_fuzzer(arrays fuzzed_command)
add_fuzzer(caches fuzzed ../../providers/npu/cache.c)

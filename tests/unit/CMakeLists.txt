find_library(CMOCKA cmocka)
if(NOT CMOCKA)
  add_library(test_runner STATIC runner/runner.c)
  target_include_directories(test_runner PUBLIC runner)
  set(CMOCKA test_runner)
endif()
add_compile_definitions(_GNU_SOURCE _DARWIN_C_SOURCE)
if(ELF AND NOT CMAKE_SYSTEM_PROCESSOR STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  add_compile_definitions(EMULATED)
endif()

# The tests link the objects, since the libraries hide their inner functions.
add_library(test_support STATIC support.c system.c models.c writer.c ${linnet_objects})
target_include_directories(test_support PUBLIC ../../include ../../src ../../providers)
target_link_libraries(test_support PUBLIC ${CMOCKA} ${system_libraries})
target_compile_definitions(test_support PUBLIC
  DIGITS="${PROJECT_SOURCE_DIR}/examples/digits.onnx"
  MODELS="${PROJECT_SOURCE_DIR}/build/models"
  LIBRARY="$<TARGET_FILE:linnet>"
  EXAMPLE_PROVIDER="$<TARGET_FILE:linnet_example>")
add_dependencies(test_support linnet linnet_example)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
if(NOT ELF)
  # These need the linker's --wrap.
  list(FILTER tests EXCLUDE REGEX "test_(allocations|stop_anywhere)")
endif()
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

if(ELF)
  target_link_options(test_allocations PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc
    LINKER:--wrap=aligned_alloc,--wrap=linnet__os_map_pages,--wrap=linnet__os_map_file)
  target_link_options(test_stop_anywhere PRIVATE LINKER:--wrap=linnet__os_seconds)
endif()

if(TARGET linnet_cuda AND LINNET_CUDA_PREBUILT AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME test_provider_cuda COMMAND test_provider $<TARGET_FILE:linnet_cuda>)
  set_tests_properties(test_provider_cuda PROPERTIES SKIP_RETURN_CODE 77
    ENVIRONMENT "LD_LIBRARY_PATH=${LINNET_CUDA_PREBUILT}/cuda/standin;STANDIN_CHECK_EXIT=1")
endif()

add_subdirectory(../kit ${PROJECT_BINARY_DIR}/tests/kit)

add_executable(remote_engine ../ports/remote_engine.c)
target_link_libraries(remote_engine PRIVATE linnet)
if(CMAKE_CROSSCOMPILING OR NOT ELF)
  return()
endif()

add_executable(list_operators ../../tools/list_operators.c ${linnet_objects})
target_include_directories(list_operators PRIVATE ../../include ../../src)
target_link_libraries(list_operators PRIVATE ${system_libraries})

add_executable(print_needs print_needs.c)
target_link_libraries(print_needs PRIVATE test_support)
target_link_options(print_needs PRIVATE
  LINKER:--wrap=linnet__op_find,--wrap=linnet__registry_prepare)

find_library(CMOCKA cmocka REQUIRED)

# These link the objects, since the libraries hide their inner functions.
file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source} support.c ${linnet_objects})
  target_include_directories(${name} PRIVATE ../../include ../../src)
  target_compile_definitions(${name} PRIVATE DIGITS="${PROJECT_SOURCE_DIR}/examples/digits.onnx")
  target_link_libraries(${name} PRIVATE ${CMOCKA} ${system_libraries})
  add_test(NAME ${name} COMMAND ${name})
endforeach()

target_link_options(test_allocations PRIVATE
  LINKER:--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc,--wrap=mmap)

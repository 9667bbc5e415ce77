# Stand-ins for NVIDIA's libraries. They are never built with sanitizers.

add_compile_definitions(_GNU_SOURCE)

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  return()
endif()

# These are commands, not targets, so that the project stays in C and its flags stay out.
set(folder ${CMAKE_CURRENT_BINARY_DIR})
list(TRANSFORM cuda_includes PREPEND -isystem OUTPUT_VARIABLE system_includes)
file(GLOB headers CONFIGURE_DEPENDS standin/*.h ${PROJECT_SOURCE_DIR}/providers/cuda/kernels/*
  ${PROJECT_SOURCE_DIR}/providers/cuda/*/*.cuh)
set(compiler ${CMAKE_CXX_COMPILER_LAUNCHER} ${CMAKE_CXX_COMPILER} -std=c++17 -fPIC -pthread)

function(compile_standin name)
  add_custom_command(OUTPUT ${name}.o
    COMMAND ${compiler} -Wall -Wno-unknown-pragmas $<$<BOOL:${LINNET_WERROR}>:-Werror>
      -fno-strict-aliasing -fno-semantic-interposition ${ARGN} ${system_includes}
      -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/providers/cuda
      -c ${CMAKE_CURRENT_SOURCE_DIR}/standin/${name}.cpp -o ${name}.o
    DEPENDS standin/${name}.cpp ${headers} COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

function(link_standin name)
  add_custom_command(OUTPUT ${name}
    COMMAND ${compiler} -shared -Wl,-soname,${name} -Wl,-z,defs ${ARGN} -ldl -o ${name}
    DEPENDS ${ARGN} VERBATIM)
endfunction()

compile_standin(driver -O0)
compile_standin(threads -O1)
compile_standin(kernels -O1 -ftree-vectorize
  -fsanitize=alignment,bounds,signed-integer-overflow -fsanitize-undefined-trap-on-error)
compile_standin(blas -O1)
compile_standin(dnn -O1)
compile_standin(dnn_planner -O0)
link_standin(libcuda.so.1 ${folder}/driver.o ${folder}/threads.o ${folder}/kernels.o)
link_standin(libcublasLt.so.13 ${folder}/blas.o ${folder}/libcuda.so.1)
link_standin(libcudnn.so.9 ${folder}/dnn.o ${folder}/dnn_planner.o ${folder}/libcuda.so.1)
add_custom_target(cuda_standin ALL DEPENDS libcublasLt.so.13 libcudnn.so.9)

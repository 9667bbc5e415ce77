# The CUDA provider, built where nvcc and the headers of cuBLAS and cuDNN 9 are found.

set(LINNET_CUDA_ARCHITECTURES "" CACHE STRING
  "GPUs to compile for, such as 80;90. Default: each current family that nvcc knows")
set(LINNET_CUDA_PREBUILT "" CACHE PATH
  "Another build folder, whose device code and stand-in driver this one uses")

find_program(LINNET_NVCC nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
if(NOT LINNET_NVCC)
  message(STATUS "nvcc was not found, so the CUDA provider is not built")
  return()
endif()
get_filename_component(toolkit ${LINNET_NVCC} REALPATH)
get_filename_component(toolkit ${toolkit}/../.. ABSOLUTE)

# Headers that the toolkit lacks may be in NVIDIA's Python packages.
execute_process(COMMAND python3 -c "import sysconfig; print(sysconfig.get_path('purelib'))"
  OUTPUT_VARIABLE packages OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
file(GLOB wheels ${packages}/nvidia/cu*/include)
foreach(header cuda cublasLt cudnn_graph)
  find_path(LINNET_${header}_FOLDER ${header}.h
    HINTS ${toolkit}/include /usr/local/cuda/include PATHS ${wheels} NO_CMAKE_FIND_ROOT_PATH)
  if(NOT LINNET_${header}_FOLDER)
    message(WARNING "${header}.h was not found, so the CUDA provider is not built. "
      "Name its folder with -DLINNET_${header}_FOLDER=...")
    return()
  endif()
  list(APPEND cuda_includes ${LINNET_${header}_FOLDER})
endforeach()

# ---- Device code ----

# A GPU runs the code of an earlier one of its major version, but Jetson only its own. Any other
# compiles the last one's PTX when it first loads it.
if(NOT LINNET_CUDA_ARCHITECTURES)
  set(current 75 80 90 100 120)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    set(current 80 87 90 100 110 120 121)
  endif()
  execute_process(COMMAND ${LINNET_NVCC} --list-gpu-code OUTPUT_VARIABLE known)
  foreach(number ${current})
    if(known MATCHES "sm_${number}\n")
      list(APPEND LINNET_CUDA_ARCHITECTURES ${number})
    endif()
  endforeach()
endif()

if(LINNET_CUDA_PREBUILT)
  set(image ${LINNET_CUDA_PREBUILT}/cuda/kernels.fatbin)
else()
  set(image ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
  foreach(number ${LINNET_CUDA_ARCHITECTURES})
    list(APPEND targets -gencode=arch=compute_${number},code=sm_${number})
    set(portable -gencode=arch=compute_${number},code=compute_${number})
  endforeach()
  file(GLOB device_sources CONFIGURE_DEPENDS kernels/* */*.cuh)
  add_custom_command(OUTPUT ${image}
    COMMAND ${LINNET_NVCC} -std=c++17 -fatbin -Xfatbin=-compress-all --threads 0 ${targets} ${portable}
      $<$<BOOL:${LINNET_WERROR}>:-Werror=all-warnings> -I${PROJECT_SOURCE_DIR}/include
      -I${CMAKE_CURRENT_SOURCE_DIR}
      ${CMAKE_CURRENT_SOURCE_DIR}/kernels/all.cu -o ${image}
    DEPENDS ${device_sources} COMMAND_EXPAND_LISTS VERBATIM)
endif()
string(REPLACE ";" " " architectures "${LINNET_CUDA_ARCHITECTURES}")
set_source_files_properties(image.c PROPERTIES
  OBJECT_DEPENDS ${image} COMPILE_DEFINITIONS KERNEL_IMAGE="${image}")

# ---- The provider ----

file(GLOB sources CONFIGURE_DEPENDS *.c */*.c ../common/*.c)
add_library(linnet_cuda MODULE ${sources})
target_include_directories(linnet_cuda PRIVATE . ../common)
target_include_directories(linnet_cuda SYSTEM PRIVATE ${cuda_includes})
target_compile_definitions(linnet_cuda PRIVATE ARCHITECTURES="${architectures}")
target_link_libraries(linnet_cuda PRIVATE Linnet::kit)
set_target_properties(linnet_cuda PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/providers)

if(LINNET_TESTS AND ELF AND NOT LINNET_CUDA_PREBUILT AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/cuda standin)
endif()

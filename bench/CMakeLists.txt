if(NOT ELF)
  return()
endif()
add_compile_definitions(_GNU_SOURCE)

add_library(probe MODULE EXCLUDE_FROM_ALL probe.c)
add_executable(first_result EXCLUDE_FROM_ALL first_result.c)
target_link_libraries(first_result PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(probe first_result)

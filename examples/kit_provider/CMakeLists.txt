cmake_minimum_required(VERSION 3.18)
project(kit_example C)

if(NOT TARGET Linnet::kit)
  find_package(Linnet REQUIRED)
endif()
add_library(linnet_dense MODULE dense.c)
set_target_properties(linnet_dense PROPERTIES C_VISIBILITY_PRESET hidden)
target_link_libraries(linnet_dense PRIVATE Linnet::kit)

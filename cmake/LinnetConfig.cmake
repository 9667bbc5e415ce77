# find_package(Linnet) gives Linnet::linnet, Linnet::linnet_static and Linnet::kit.

include(CMakeFindDependencyMacro)
if(NOT WIN32)
  find_dependency(Threads)
endif()
include("${CMAKE_CURRENT_LIST_DIR}/LinnetTargets.cmake")

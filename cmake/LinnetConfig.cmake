# find_package(Linnet) gives Linnet::linnet, Linnet::linnet_static and Linnet::kit.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/LinnetTargets.cmake")

# find_package(Linnet) gives Linnet::linnet and Linnet::linnet_static.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/LinnetTargets.cmake")

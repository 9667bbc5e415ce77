add_compile_definitions(_GNU_SOURCE _DARWIN_C_SOURCE)

add_executable(digits digits.c)
add_executable(rank rank.c wordpiece.c)
target_link_libraries(digits PRIVATE linnet_static)
target_link_libraries(rank PRIVATE linnet ${system_libraries})

# It is kept out of providers/, so that it poses as a device only for those who ask.
add_library(linnet_example MODULE provider/compute.c provider/heap.c provider/provider.c)
target_include_directories(linnet_example PRIVATE ../include)
target_link_libraries(linnet_example PRIVATE ${system_libraries})
add_subdirectory(kit_provider)

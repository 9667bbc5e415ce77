add_executable(digits digits.c)
add_executable(rank rank.c wordpiece.c)
target_link_libraries(digits PRIVATE linnet_static)
target_link_libraries(rank PRIVATE linnet m)

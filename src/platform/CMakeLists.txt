# Every call to the operating system. The headers here are the same everywhere, and each system
# names the folders that implement them. A port adds a folder and a branch below.

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(folders posix linux)
  set(definitions _GNU_SOURCE _FILE_OFFSET_BITS=64)
elseif(APPLE)
  set(folders posix macos)
  set(definitions _DARWIN_C_SOURCE)
elseif(EMSCRIPTEN)
  set(folders wasm)
  set(definitions _GNU_SOURCE)
elseif(WIN32)
  set(folders windows)
  set(definitions WIN32_LEAN_AND_MEAN)
else()
  message(FATAL_ERROR "src/platform has no files for ${CMAKE_SYSTEM_NAME}")
endif()

list(TRANSFORM folders APPEND /*.c)
file(GLOB sources CONFIGURE_DEPENDS ${folders})
set_source_files_properties(${sources} PROPERTIES COMPILE_DEFINITIONS "${definitions}")
add_library(platform OBJECT names.c processor.c ${sources})
target_include_directories(platform PRIVATE ..)

# For programs and modules that link liblinnet, whose own copy is hidden.
add_library(platform_archive STATIC $<TARGET_OBJECTS:platform>)
target_include_directories(platform_archive INTERFACE ..)
target_link_libraries(platform_archive INTERFACE ${system_libraries})

# Cross-compiles with zig, which has every system's headers and C library:
#   cmake --toolchain cmake/zig.cmake -DLINNET_TARGET=x86_64-windows-gnu -DLINNET_ZIG=path/to/zig

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES LINNET_TARGET LINNET_ZIG)
if(NOT LINNET_TARGET MATCHES "^([a-z0-9_]+)-(linux|macos|windows)")
  message(FATAL_ERROR "LINNET_TARGET must be one of zig's targets for Linux, macOS or Windows")
endif()
set(CMAKE_SYSTEM_PROCESSOR ${CMAKE_MATCH_1})
set(system_linux Linux)
set(system_macos Darwin)
set(system_windows Windows)
set(CMAKE_SYSTEM_NAME ${system_${CMAKE_MATCH_2}})

# CMake wants each tool to be one program.
function(wrap_tool variable name)
  set(script ${CMAKE_BINARY_DIR}/zig/${name})
  list(JOIN ARGN " " words)
  if(NOT EXISTS ${script})
    file(WRITE ${script} "#!/bin/sh\nexec '${LINNET_ZIG}' ${words} \"$@\"\n")
    execute_process(COMMAND chmod +x ${script})
  endif()
  set(${variable} ${script} CACHE FILEPATH "")
endfunction()

set(flags -target ${LINNET_TARGET} -g0 -fno-sanitize=undefined)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL arm)
  list(APPEND flags -mcpu=generic+v7a+neon)
endif()
# Without it, zig adds the symbols of its own runtime.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT -s)
endforeach()
if(LINNET_TARGET MATCHES musl)
  # A static program could not load a provider.
  string(APPEND CMAKE_EXE_LINKER_FLAGS_INIT " -dynamic")
endif()
wrap_tool(CMAKE_C_COMPILER cc cc ${flags})
wrap_tool(CMAKE_CXX_COMPILER c++ c++ ${flags})
wrap_tool(CMAKE_AR ar ar)
wrap_tool(CMAKE_RANLIB ranlib ranlib)
wrap_tool(CMAKE_RC_COMPILER rc rc)
# Only installing would use it, and a path that is set at link time needs no change then.
set(CMAKE_INSTALL_NAME_TOOL true CACHE FILEPATH "")

# This machine's own libraries are of no use to the target.
set(CMAKE_FIND_ROOT_PATH ${CMAKE_BINARY_DIR}/zig)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)

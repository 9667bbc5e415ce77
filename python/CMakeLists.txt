# The extension module. Outside a wheel, build/python holds a package that can be imported.

enable_language(CXX)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3 CONFIG REQUIRED)

# The library's warnings are for C, and not for nanobind's own sources.
get_directory_property(options COMPILE_OPTIONS)
list(FILTER options EXCLUDE REGEX "-W")
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
# Most of the time goes into reading the headers, so each target is compiled in one piece.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(linnet_python NB_SUPPRESS_WARNINGS NB_DOMAIN linnet PROTECT_STACK ${sources})
target_link_libraries(linnet_python PRIVATE linnet_ort utilities Python::NumPy)
target_compile_options(linnet_python PRIVATE -Wall -Wextra -Wshadow -Wconversion
  -Wno-missing-field-initializers $<$<BOOL:${LINNET_WERROR}>:-Werror>)
set(package ${CMAKE_CURRENT_BINARY_DIR}/linnet)
set_target_properties(linnet_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)

if(SKBUILD)
  install(TARGETS linnet_python LIBRARY DESTINATION .)
  return()
endif()

file(MAKE_DIRECTORY ${package}/bin)
file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/linnet linnet/*.*)
foreach(part _shim ${parts})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/linnet/${part} ${package}/${part} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/linnet ${package}/bin/linnet SYMBOLIC)

# The extension module. Outside a wheel, build/python holds a package that can be imported.

enable_language(CXX)
# The library's warnings are for C, and Python's headers would not pass them.
get_directory_property(options COMPILE_OPTIONS)
list(FILTER options EXCLUDE REGEX "-W")
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS native/*.cpp)
add_library(python_objects OBJECT ${sources})
target_include_directories(python_objects PRIVATE .. ../include ../src)
target_compile_options(python_objects PRIVATE ${warn_all} -Wextra -Wshadow -Wconversion
  -Wno-missing-field-initializers $<$<BOOL:${LINNET_WERROR}>:-Werror>)
# Most of the time goes into reading the headers, so it is compiled in one piece.
set_target_properties(python_objects PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_library(linnet_python MODULE $<TARGET_OBJECTS:python_objects>)
target_link_libraries(linnet_python PRIVATE linnet_ort utilities)
if(LINNET_ZIG)
  include(cross/cross.cmake)
else()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
    ${SKBUILD_SABI_COMPONENT})
  set(python $<IF:$<TARGET_EXISTS:Python::SABIModule>,Python::SABIModule,Python::Module>)
  target_link_libraries(python_objects PRIVATE ${python})
  target_link_libraries(linnet_python PRIVATE ${python})
  execute_process(COMMAND ${Python_EXECUTABLE} -c
    "import sysconfig as s; print(s.get_config_var('EXT_SUFFIX') * (s.get_config_var('Py_GIL_DISABLED') or 0))"
    OUTPUT_VARIABLE free_threaded_suffix OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()

# A free-threaded Python has no stable ABI.
if(free_threaded_suffix)
  set(suffix ${free_threaded_suffix})
  target_compile_definitions(python_objects PRIVATE Py_GIL_DISABLED=1)
else()
  set(suffix .abi3.so)
  if(WIN32)
    set(suffix .pyd)
  endif()
  target_compile_definitions(python_objects PRIVATE Py_LIMITED_API=0x030A0000)
endif()
set(package ${CMAKE_CURRENT_BINARY_DIR}/linnet)
set_target_properties(linnet_python PROPERTIES LINKER_LANGUAGE CXX
  PREFIX "" OUTPUT_NAME _core SUFFIX ${suffix} LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  set_target_properties(linnet_python PROPERTIES
    INSTALL_RPATH ${origin}/lib BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS linnet_python LIBRARY DESTINATION .)
  return()
endif()

file(MAKE_DIRECTORY ${package}/bin)
file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/linnet linnet/*.*)
foreach(part _shim ${parts})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/linnet/${part} ${package}/${part} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/linnet ${package}/bin/linnet SYMBOLIC)

# The provider kit: the layers below the providers, as a static library with its headers. Our own
# providers link it as any other does.

add_library(linnet_kit STATIC $<TARGET_OBJECTS:kit> $<TARGET_OBJECTS:platform>)
add_library(Linnet::kit ALIAS linnet_kit)
set_target_properties(linnet_kit PROPERTIES EXPORT_NAME kit LINKER_LANGUAGE C)
target_include_directories(linnet_kit INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
target_compile_features(linnet_kit INTERFACE c_std_11)
target_link_libraries(linnet_kit INTERFACE ${system_libraries})
# The kit defines some public functions too. A provider must not export them in Linnet's place.
if(ELF AND LINNET_ZIG)
  # Its linker lacks --exclude-libs.
  file(CONFIGURE OUTPUT provider.map CONTENT "{ global: linnet_provider_create*; linnet_provider_wrap*; local: *; };\n")
  target_link_options(linnet_kit INTERFACE
    $<BUILD_INTERFACE:LINKER:--version-script=${PROJECT_BINARY_DIR}/provider.map>
    $<INSTALL_INTERFACE:LINKER:--exclude-libs,liblinnet_kit.a>)
elseif(ELF)
  target_link_options(linnet_kit INTERFACE LINKER:--exclude-libs,liblinnet_kit.a)
endif()

# Writes two response files into OUTPUT, with one option -Dname=linnet__name for each function and
# variable that the library's files share: all.rsp, and kit.rsp for those in the kit's headers.
# See prefix_symbols.cmake.

# Sets `names` to what `files` declare at the start of a line, without `static`. The compiler's
# -Wmissing-prototypes ensures that every shared function has such a declaration.
# A name that a macro pastes together is not found, and must start with linnet_ by itself.
function(find_names)
  set(found "")
  foreach(file ${ARGN})
    file(READ ${file} text)
    # Semicolons and square brackets have a meaning in CMake's lists.
    string(REPLACE ";" "$" text "${text}")
    string(REGEX REPLACE "\\[[A-Za-z0-9_ +]*\\]" "" text "${text}")
    string(REGEX REPLACE "[][]" "" text "${text}")
    string(REGEX MATCHALL "\n[A-Za-z][A-Za-z0-9_ *\n]*[ *\n][a-z][A-Za-z0-9_]*\\([^{}$]*\\$"
      prototypes "${text}")
    list(FILTER prototypes EXCLUDE REGEX "[\n ](static|typedef|INLINE) ")
    list(TRANSFORM prototypes REPLACE "^[^(]*[ *\n]([A-Za-z0-9_]+)\\(.*" "\\1")
    # Variables, and functions that are declared through a typedef.
    string(REGEX MATCHALL "\n[a-z][a-z0-9_]* [^(){}=/$]*(\\$| =)" declarations "${text}")
    list(FILTER declarations EXCLUDE REGEX "^\n(static|typedef|struct|enum) ")
    string(REGEX MATCHALL "[A-Za-z0-9_]+([,$]| =)" variables "${declarations}")
    list(TRANSFORM variables REPLACE "[,$ =]" "")
    list(APPEND found ${prototypes} ${variables})
  endforeach()
  list(FILTER found EXCLUDE REGEX "^(linnet|emscripten)?_")
  list(REMOVE_DUPLICATES found)
  list(SORT found)
  set(names ${found} PARENT_SCOPE)
endfunction()

# A compiler may be reading the file, so it is replaced in one step.
function(write_options name)
  find_names(${ARGN})
  list(TRANSFORM names REPLACE "(.+)" "-D\\1=linnet__\\1\n")
  file(WRITE ${OUTPUT}/${name}.part ${names})
  file(RENAME ${OUTPUT}/${name}.part ${OUTPUT}/${name})
endfunction()

file(GLOB_RECURSE files ${ROOT}/src/*.[ch] ${ROOT}/providers/cpu/*.[ch])
list(FILTER files EXCLUDE REGEX "/src/ort_abi/")
write_options(all.rsp ${files})
list(FILTER files INCLUDE REGEX "\\.h$")
list(FILTER files EXCLUDE REGEX "/(src/session|providers/cpu)/")
write_options(kit.rsp ${files})

# Writes a digest of the library's sources to OUTPUT, so that a cache can tell any two builds apart.

file(GLOB_RECURSE files ${ROOT}/src/*.[ch] ${ROOT}/providers/cpu/*.[ch])
set(all "")
foreach(file ${files} ${GENERATED})
  file(SHA1 ${file} one)
  string(APPEND all ${one})
endforeach()
string(SHA1 digest "${all}")
file(WRITE ${OUTPUT} "const char SOURCE_DIGEST[] = \"${digest}\";\n")

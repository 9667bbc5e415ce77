# cmake -DFILES=a.css;b.js -DOUTPUT=out.c -P embed.cmake makes each file a C string, such as a_css.

file(WRITE ${OUTPUT} "")
foreach(path ${FILES})
  get_filename_component(name ${path} NAME)
  string(MAKE_C_IDENTIFIER ${name} name)
  file(READ ${path} digits HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," letters ${digits})
  file(APPEND ${OUTPUT} "const char ${name}[] = {${letters} 0};\n")
endforeach()

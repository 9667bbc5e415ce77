# Writes python3.lib, which imports what OBJECTS call from python3.dll. ZIG is the tool.

set(names "")
foreach(object ${OBJECTS})
  file(STRINGS ${object} imports REGEX "__imp__?Py")
  string(REGEX MATCHALL "__imp__?Py[A-Za-z0-9_]+" imports "${imports}")
  list(APPEND names ${imports})
endforeach()
list(REMOVE_DUPLICATES names)
list(TRANSFORM names REPLACE "^__imp_(.*)" "\\1\n")
file(WRITE python3.def "LIBRARY python3.dll\nEXPORTS\n" ${names})
execute_process(COMMAND ${ZIG} dlltool -m ${MACHINE} -d python3.def -l python3.lib
  COMMAND_ERROR_IS_FATAL ANY)

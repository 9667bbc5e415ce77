add_library(probe MODULE EXCLUDE_FROM_ALL probe.c)

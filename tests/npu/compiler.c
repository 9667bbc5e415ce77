/* Stands for Intel's compiler library, which the test driver loads. Only its build matters. */
__attribute__((visibility("default"))) const char test_compiler_build[] = BUILD;

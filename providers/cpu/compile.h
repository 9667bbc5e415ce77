/* Turns a graph into something that the CPU can run. */
#ifndef LINNET_CPU_COMPILE_H
#define LINNET_CPU_COMPILE_H

#include "cpu/cpu.h"

/* The pool must outlive the executable. */
linnet_status *cpu_compile(const cpu_target *target, thread_pool *pool, const linnet_graph *source,
                           const linnet_compile_options *options, linnet_executable **out);

#endif

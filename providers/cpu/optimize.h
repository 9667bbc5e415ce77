#ifndef LINNET_CPU_OPTIMIZE_H
#define LINNET_CPU_OPTIMIZE_H

#include "cpu/cpu.h"

/* Applies the CPU's passes, in order, to a private and inferred graph. `padding` is as
 * skip_padding's note. */
linnet_status *cpu_optimize(graph *g, const cpu_target *target, const char **padding);

#endif

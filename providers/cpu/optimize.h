#ifndef LINNET_CPU_OPTIMIZE_H
#define LINNET_CPU_OPTIMIZE_H

#include "graph/graph.h"

/* Applies the CPU's passes, in order, to a private and inferred graph. */
linnet_status *cpu_optimize(graph *g);

#endif

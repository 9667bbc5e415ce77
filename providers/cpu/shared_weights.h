/* Packed weights in a pool. A node is prepared twice: it packs into blocks of its own, the pool
 * swaps them for equal ones that it has, and the node is then handed those, as the cache would. So
 * no kernel has to say what its packed form depends on. */
#ifndef LINNET_CPU_SHARED_WEIGHTS_H
#define LINNET_CPU_SHARED_WEIGHTS_H

#include "cpu/cpu.h"

/* As registry_prepare, for a compiler that has a pool. */
linnet_status *prepare_shared(compiler *cc, node *n, const kernel **chosen, const void **state);

#endif

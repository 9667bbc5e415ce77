/* Seeds for random nodes that have none of their own. */
#ifndef LINNET_BASE_SEED_H
#define LINNET_BASE_SEED_H

#include <stdint.h>

/* From the clock, and different at each call. After seed_fix it depends on the name alone. */
uint64_t seed_for(const char *name);
/* For the whole process. */
void seed_fix(uint64_t seed);

#endif

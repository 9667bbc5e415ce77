#include "base/seed.h"

#include "base/map.h"
#include "platform/clock.h"

#include <stdatomic.h>
#include <string.h>

static atomic_bool is_fixed;
static atomic_uint_least64_t fixed, calls;

uint64_t seed_for(const char *name) {
    if (is_fixed) {
        uint64_t seed = fixed;
        return hash_bytes(hash_bytes(0, &seed, sizeof seed), name, strlen(name));
    }
    /* The address tells processes apart. */
    uint64_t parts[] = {(uint64_t)os_wall_time(), calls++, (uintptr_t)name};
    return hash_bytes(0, parts, sizeof parts);
}

void seed_fix(uint64_t seed) {
    fixed = seed;
    is_fixed = true;
}

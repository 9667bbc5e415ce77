#include "base/seed.h"

#include "base/map.h"

#include <stdatomic.h>
#include <string.h>
#include <time.h>

static atomic_bool is_fixed;
static atomic_uint_least64_t fixed, calls;

uint64_t seed_for(const char *name) {
    if (is_fixed) {
        uint64_t seed = fixed;
        return hash_bytes(hash_bytes(0, &seed, sizeof seed), name, strlen(name));
    }
    struct timespec now = {0};
    (void)timespec_get(&now, TIME_UTC);
    /* The address tells processes apart. */
    uint64_t parts[] = {(uint64_t)now.tv_sec, (uint64_t)now.tv_nsec, calls++, (uintptr_t)name};
    return hash_bytes(0, parts, sizeof parts);
}

void seed_fix(uint64_t seed) {
    fixed = seed;
    is_fixed = true;
}

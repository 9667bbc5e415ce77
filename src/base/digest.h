/* The hash of all that is stored: BLAKE3, in its keyed mode. It is cryptographic, because a cache
 * key that collides would run another model's weights, and models are not trusted. */
#ifndef LINNET_BASE_DIGEST_H
#define LINNET_BASE_DIGEST_H

#include "base/util.h"

typedef struct {
    uint32_t words[8];
} digest;

/* Hashes the bytes with `so_far` as the key. Start from {0}. */
digest digest_add(digest so_far, const void *bytes, size_t size);
digest digest_text(digest so_far, const char *text);
bool digest_equal(digest a, digest b);

#endif

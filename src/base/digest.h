/* The hash for cache keys and checksums: BLAKE3, in its keyed mode. It is cryptographic because
 * models are not trusted, and a colliding key would load another model's weights. */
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

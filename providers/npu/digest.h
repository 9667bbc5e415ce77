/* A 128-bit fingerprint, on SipHash's round. A cache key that collides would run the wrong model,
 * and hash_bytes collides on as little as three flipped signs. Start from {0}. */
#ifndef LINNET_NPU_DIGEST_H
#define LINNET_NPU_DIGEST_H

#include "base/util.h"

typedef struct {
    uint64_t halves[2];
} digest;

digest digest_add(digest so_far, const void *bytes, size_t size);

#endif

/* A block's threads on the host, each with a stack of its own. A warp runs until it reaches a
 * barrier before the next one starts, so that a missing barrier shows. */
#pragma once

#include <cstdint>

struct coordinate {
    unsigned x;
};

#pragma GCC visibility push(hidden)
extern coordinate threadIdx, blockIdx, blockDim;

void wait_for_block();

/* Every thread of the warp gives its words, and gets those of all, by lane. */
typedef uint32_t lane_words[6];
const lane_words *share_in_warp(const uint32_t *words, int count);
#pragma GCC visibility pop

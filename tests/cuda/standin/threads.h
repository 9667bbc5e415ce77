/* A block's threads on the host, each with a stack of its own. A warp runs until it reaches a
 * barrier before the next one starts, so that a missing barrier shows. */
#pragma once

#include <cstdint>

struct coordinate {
    unsigned x;
};

#pragma GCC visibility push(hidden)
extern coordinate threadIdx, blockIdx, blockDim;

/* As much as the launch asked for. It starts as NaNs, and ends at a guard page. */
extern char *shared_memory;

void wait_for_block();
/* Each thread must call it, or the next kernel could overtake the previous one. */
void wait_for_previous_kernel();

/* cp.async. Its 16 bytes are NaNs until the thread waits for their group. */
void copy_async(void *to, const void *from, bool exists);
void commit_copies();
void finish_copies(unsigned pending_groups);

/* Every thread of the warp gives its words, and gets those of all, by lane. */
typedef uint32_t lane_words[12];
const lane_words *share_in_warp(const uint32_t *words, int count);
#pragma GCC visibility pop

/* An example provider: a pretend accelerator with memory of its own and a queue of copies.
 *
 * LINNET_EXAMPLE lists its devices, such as "npu,gpu": npu, gpu, igpu (an integrated GPU that works
 * on host memory) or virtual. The default is one NPU. LINNET_EXAMPLE_FAULT makes it misbehave, to
 * show what Linnet does then: version, discovery, claim, compile, execute, results or slow.
 */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include "system.h"

#include <linnet/provider.h>
#include <stdatomic.h>
#include <stdbool.h>

/* ---- heap.c: every block of the provider comes from here, and none from malloc ---- */

typedef struct {
    atomic_size_t live_blocks;
} heap;

/* Zeroed and aligned to 64 bytes, or null. */
LINNET_EXPORT void *heap_allocate(heap *h, size_t size);
/* Aborts on a block that is not this heap's. */
LINNET_EXPORT void heap_free(heap *h, void *block);

/* Device addresses are not valid on the host, so a host that touches one crashes. */
#define DEVICE_BIT ((uintptr_t)1 << (sizeof(void *) == 8 ? 54 : 31))

static inline void *flip_address(const void *address) {
    return (void *)((uintptr_t)address ^ DEVICE_BIT);
}

/* ---- provider.c ---- */

enum { MAX_DEVICES = 4, QUEUE_LENGTH = 8 };

typedef struct {
    void *to;
    const void *from;
    size_t size;
} pending_copy;

/* Copies wait here as long as they may, as on a busy device. */
typedef struct {
    bool has_memory;
    mutex lock;
    uint64_t queued, finished;
    pending_copy copies[QUEUE_LENGTH];
} example_device;

typedef struct {
    linnet_provider base; /* first, so that the two convert */
    const linnet_host *host;
    heap heap;
    char fault[16];
    example_device devices[MAX_DEVICES];
} example;

bool has_fault(const example *e, const char *name);
void finish_copies(example_device *d, uint64_t mark);

/* What Linnet has asked of all instances, for tests to read. */
typedef struct {
    atomic_size_t allocations[3]; /* by kind of memory */
    atomic_size_t copies, trims, discoveries;
} example_counters;

extern LINNET_EXPORT example_counters example_counts;

/* ---- compute.c ---- */

linnet_status *example_claim(linnet_provider *self, size_t device, const linnet_graph *graph,
                             linnet_claim_sink *answer, void *context);
linnet_status *example_compile(linnet_provider *self, size_t device, const linnet_graph *graph,
                               const linnet_compile_options *options, linnet_executable **out);

#endif

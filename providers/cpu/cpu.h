/* What the CPU provider's tuned steps share. */
#ifndef LINNET_CPU_CPU_H
#define LINNET_CPU_CPU_H

#include "base/map.h"
#include "cpu/microkernels/elementwise/elementwise.h"
#include "cpu/microkernels/movement/movement.h"
#include "device/weight_pool.h"
#include "exec/program.h"
#include "platform/processor.h"

/* cpu.skip_padding's 0, 1 and always. */
typedef enum { COMPUTES_PADDING, SKIPS_DEAD_PADDING, SKIPS_ALL_PADDING } padding_rule;

typedef struct {
    instruction_set isa;
    processor processor;
    bool rounds_to_bf16;          /* in products with constant weights */
    bool pairs_products;          /* by Winograd's inner product */
    bool keeps_float_activations; /* whatever MatMulNBits's accuracy_level allows */
    padding_rule padding;
} cpu_target;

/* Packed weights, laid end to end in a few large buffers so that they share huge pages. */
typedef struct {
    buffer **chunks;
    size_t chunk_count, used;
    size_t expected; /* bytes still to come, as a guess */
} weight_store;

/* The packed weights of one node, while they are being shared: see shared_weights.h. */
typedef struct {
    buffer **at;
    size_t count, replayed;
    bool replays;
} node_blocks;

/* A graph being compiled, and afterwards the owner of what its steps refer to. */
typedef struct {
    cpu_target target;
    graph *g;
    team threads;
    weight_store weights;
    struct weight_cache *cache; /* may be null */
    map packed;                 /* while it is compiled: weights that other nodes may share */
    weight_pool *pool;          /* may be null */
    node_blocks *blocks;        /* null unless the node at hand is sharing them */
} compiler;

/* Room for packed weights. Unless `must_pack`, they are there already and cannot be written. */
linnet_status *store_weights(compiler *cc, size_t count, float **out);
bool must_pack(const compiler *cc);
/* Whether such room is a mapped file's. */
bool maps_blocks(const compiler *cc);
/* Whether the node will be prepared again, in other room. Nothing else may then point at this. */
static inline bool is_trial(const compiler *cc) {
    return cc->blocks && !cc->blocks->replays;
}
/* The buffer that holds the latest such room, or null in a trial or if that is a mapped file. */
buffer *latest_store(const compiler *cc);
/* Once all is packed, returns the rest of the last huge page, which shows beside a small model. */
void trim_weights(const compiler *cc);
/* Says that a node has packed a constant input. */
void release_packed(const compiler *cc, node *n, size_t input);
/* Once the node has its kernel, frees the elements that it was the last to pack. */
void drop_packed(node *n);

/* While kernels are chosen, a node's mark holds the bits of the inputs that it has packed. */
static inline bool has_packed(const node *n, size_t input) {
    return input < 8 * sizeof n->mark && (n->mark >> input & 1);
}

/* For a step whose whole state is the compiler's target. */
static inline instruction_set isa_of(const op_call *c) {
    return ((const cpu_target *)c->state)->isa;
}

static inline const float *floats_of(const tensor *t) {
    return t ? t->data : NULL;
}

/* Sharing less than this many elements, or multiply-adds, costs more than it saves. */
enum { ELEMENTS_PER_TASK = 1 << 14, PRODUCTS_PER_TASK = 1 << 17 };

/* How many tasks to make of `items` that together are `work`, given the least work for a task. A
 * few for each thread let a fast one help a slow one. They can be long, so they must ask stop_due.
 */
static inline size_t long_task_count(const team *threads, size_t items, size_t work, size_t grain) {
    if (threads->size == 1 || work < 2 * grain)
        return 1;
    size_t grains = work / grain;
    if (grains > threads->size)
        grains = min_size(4 * threads->size, round_up(grains, threads->size));
    return min_size(items, grains);
}

/* The same, with enough tasks that a stop can wait for the end of one. */
static inline size_t task_count(const team *threads, size_t items, size_t work, size_t grain) {
    enum { MOST_GRAINS = 128 };
    size_t shared = long_task_count(threads, items, work, grain),
           brief = work / grain / MOST_GRAINS;
    return brief > shared ? min_size(items, round_up(brief, threads->size)) : shared;
}

/* Calls `function` on consecutive parts of `items`, from the call's threads. */
typedef void range_function(const op_call *c, range part, size_t thread);
void run_in_parts(const op_call *c, size_t items, size_t tasks, range_function *function);

/* As transpose_floats, for elements of 1 or 2 bytes. */
void transpose_narrow(void *y, size_t y_stride, const void *x, size_t x_stride, size_t rows,
                      size_t columns, size_t size);

/* The clamp that a kernel applies as it stores; any other activation is a second pass. */
static inline const activation *clamp_of(const activation *a) {
    return a->kind == ACTIVATION_CLAMP ? a : NULL;
}

/* A unary_loop for a node's own activation. It does nothing for ACTIVATION_NONE, so then `y` must
 * be `x`. */
void apply_activation(instruction_set isa, const activation *a, float *y, const float *x,
                      size_t rows, size_t columns, size_t stride);

static inline void activate_rest(instruction_set isa, const activation *a, float *y, size_t rows,
                                 size_t columns, size_t stride) {
    if (a->kind > ACTIVATION_CLAMP)
        apply_activation(isa, a, y, y, rows, columns, stride);
}

#endif

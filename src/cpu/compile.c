#include "cpu/compile.h"

#include "passes/passes.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    linnet_executable interface; /* first, so that the two convert */
    compiler cc;
    program *program;
} cpu_executable;

static linnet_status *choose_kernel(void *context, node *n, const kernel **chosen,
                                    const void **state) {
    static family_chooser *const families[] = {
        choose_conv,      choose_conv_transpose, choose_matmul,    choose_attention,
        choose_pool,      choose_elementwise,    choose_rows,      choose_copy,
        choose_quantized, choose_layers,         choose_classical, choose_extra};
    for (size_t i = 0; !*chosen && i < COUNT_OF(families); i++)
        TRY(families[i](context, n, chosen, state));
    return NULL;
}

static linnet_status *optimise(graph *g) {
    static linnet_status *(*const passes[])(graph *) = {
        collapse_shape_arithmetic, lower_layers,           fuse_quantized, widen_products,
        fuse_normalizations,       fuse_gated_activations, fuse_attention, split_batch_norms,
        move_channels_last,        merge_transposes,       fuse_epilogues};
    for (size_t i = 0; i < COUNT_OF(passes); i++)
        TRY(passes[i](g));
    return NULL;
}

/* A guess at the room for packed weights, which only saves on mappings. */
static size_t expected_weights(const graph *g) {
    size_t bytes = 0;
    FOR_EACH_NODE (n, g) {
        const value *w =
            n->op == &fused_conv_op || n->op == &fused_matmul_op ? n->inputs[LINEAR_WEIGHTS] : NULL;
        bytes += w && w->t.known ? tensor_bytes(&w->t) + tensor_bytes(&w->t) / 8 : 0;
    }
    return bytes;
}

static bool is_table(const value *v) {
    for (const use *u = v->uses; u; u = u->next) {
        size_t slot = (size_t)(u - u->reader->input_uses);
        bool gathers = node_is(u->reader, "Gather") ||
                       node_is_in(u->reader, "com.microsoft", "GatherBlockQuantized");
        if (!(gathers && slot == 0) && !has_packed(u->reader, slot))
            return false;
    }
    return true;
}

/* Tuned kernels need aligned numbers, apart from packing and gathering, so tables stay in the
 * file's pages. What else is left unpacked is small, and a copy frees those pages. */
static linnet_status *settle_constant(value *v) {
    if (is_table(v) || (v->memory && v->memory->kind != BUFFER_FILE) ||
        (!v->memory && (uintptr_t)v->t.data % max_size(linnet_type_size(v->t.type), 1) == 0))
        return NULL;
    value old = *v;
    linnet_status *status = value_allocate(v);
    if (!status) {
        memcpy(v->t.data, old.t.data, tensor_bytes(&v->t));
        buffer_evict(old.memory, old.t.data, tensor_bytes(&v->t));
    }
    buffer_release(old.memory);
    return status;
}

/* Vectors, and constants up to this size, are settled before kernels are chosen, which may keep
 * pointers to them. */
enum { SMALL_CONSTANT_BYTES = 4096 };

static linnet_status *settle_constants(graph *g, size_t largest) {
    for (size_t i = 0; i < g->value_count; i++) {
        value *v = g->values[i];
        if (v->t.known && (v->t.rank < 2 || tensor_bytes(&v->t) <= largest))
            TRY(settle_constant(v));
    }
    return NULL;
}

/* Reading one page of a file maps its neighbours too, so the packed ranges are not all there is. */
static void evict_files(const graph *source) {
    const buffer *latest = NULL;
    for (size_t i = 0; i < source->value_count; i++) {
        const buffer *b = source->values[i]->memory;
        if (!b || b == latest || b->kind != BUFFER_FILE)
            continue;
        buffer_evict(b, b->data, b->size);
        latest = b;
    }
}

static linnet_status *build(cpu_executable *e, const graph_part *source,
                            const linnet_compile_options *options) {
    compiler *cc = &e->cc;
    team threads = cc->threads;
    TRY(graph_clone_part(source, &cc->g));
    TRY(infer_graph(cc->g));
    linnet_allocator *scratch = options->allocators[LINNET_HOST_MEMORY];
    if (options->plain)
        return program_create(cc->g, NULL, NULL, threads, scratch, &e->program);
    TRY(optimise(cc->g));
    FOR_EACH_NODE (n, cc->g)
        n->mark = 0;
    cc->weights.expected = expected_weights(cc->g);
    TRY(settle_constants(cc->g, SMALL_CONSTANT_BYTES));
    TRY(program_create(cc->g, choose_kernel, cc, threads, scratch, &e->program));
    TRY(settle_constants(cc->g, SIZE_MAX));
    evict_files(source->whole);
    return NULL;
}

static linnet_status *execute(linnet_executable *self, const linnet_execution *execution) {
    return program_run(((cpu_executable *)self)->program, execution);
}

static void trim(linnet_executable *self) {
    program_trim(((cpu_executable *)self)->program);
}

static void destroy(linnet_executable *self) {
    cpu_executable *e = (cpu_executable *)self;
    program_destroy(e->program);
    for (size_t i = 0; i < e->cc.weights.chunk_count; i++)
        buffer_release(e->cc.weights.chunks[i]);
    graph_destroy(e->cc.g);
    free(e);
}

linnet_status *cpu_compile(const cpu_target *target, thread_pool *pool, const graph_part *source,
                           const linnet_compile_options *options, linnet_executable **out) {
    cpu_executable *e = calloc(1, sizeof *e);
    NEED(e);
    e->interface = (linnet_executable){sizeof e->interface, destroy, execute, trim};
    e->cc = (compiler){*target, .threads = {pool, (size_t)options->threads}};
    thread_pool_reserve(pool, e->cc.threads.size);
    linnet_status *status = build(e, source, options);
    team_finish(&e->cc.threads);
    if (status)
        destroy(&e->interface);
    *out = status ? NULL : &e->interface;
    return status;
}

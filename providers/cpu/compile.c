#include "cpu/compile.h"

#include "cpu/elementwise/elementwise.h"
#include "cpu/registry.h"
#include "cpu/settings.h"
#include "cpu/weight_cache.h"
#include "exec/body.h"
#include "passes/passes.h"

#include <stdlib.h>
#include <string.h>

typedef struct cpu_executable {
    linnet_executable interface; /* first, so that the two convert */
    compiler cc;
    const linnet_compile_options *options; /* while it is compiled */
    bool is_last;                          /* as in graph_part */
    program *program;
    buffer *cached_weights;
    struct cpu_executable *first_body, *next_body;
} cpu_executable;

static linnet_status *create(const compiler *like, const graph_part *source,
                             const linnet_compile_options *options, cpu_executable **out);

static linnet_status *compile_bodies(cpu_executable *e, const node *n, const void **state) {
    region *memory = &e->cc.g->memory;
    const compiled_body **bodies = REGION_NEW(memory, const compiled_body *, n->attribute_count);
    NEED(*state = bodies);
    for (size_t i = 0; i < n->attribute_count; i++) {
        const attribute *a = &n->attributes[i];
        if (!a->body)
            continue;
        graph_part whole;
        cpu_executable *inner;
        TRY(graph_as_part(a->body, memory, &whole));
        whole.is_last = e->is_last;
        TRY(create(&e->cc, &whole, e->options, &inner));
        inner->next_body = e->first_body;
        e->first_body = inner;
        NEED(bodies[i] = body_create(memory, inner->program, a));
    }
    return NULL;
}

/* If a cached block turns out to be damaged, this node and the later ones pack for themselves. */
static linnet_status *choose_tuned(compiler *cc, node *n, const kernel **chosen,
                                   const void **state) {
    if (must_pack(cc))
        return registry_prepare(cc, n, chosen, state);
    size_t blocks = cc->cache->block_count, shared = cc->packed.count;
    linnet_status *status = registry_prepare(cc, n, chosen, state);
    if (!must_pack(cc) || stop_due())
        return status;
    linnet_status_free(status);
    cc->cache->block_count = blocks;
    cc->cache->is_spoilt = cc->packed.count != shared;
    n->mark = 0;
    *chosen = NULL;
    *state = NULL;
    return registry_prepare(cc, n, chosen, state);
}

static linnet_status *choose_kernel(void *context, node *n, const kernel **chosen,
                                    const void **state) {
    cpu_executable *e = context;
    if (n->op->flags & OP_BODIES)
        return compile_bodies(e, n, state);
    if (n->op->compile)
        return n->op->compile(e->cc.g, n, state);
    if (e->options->plain || !n->input_count || !n->inputs[0])
        return NULL;
    TRY(choose_tuned(&e->cc, n, chosen, state));
    drop_packed(n);
    return NULL;
}

static linnet_status *optimise(graph *g) {
    static linnet_status *(*const passes[])(graph *) = {collapse_shape_arithmetic,
                                                        keep_shape_checks,
                                                        lower_layers,
                                                        fuse_quantized,
                                                        widen_halves,
                                                        lower_rare_forms,
                                                        fuse_normalizations,
                                                        fuse_gated_activations,
                                                        fuse_attention,
                                                        split_batch_norms,
                                                        split_group_norms,
                                                        skip_expands,
                                                        absorb_pads,
                                                        move_channels_last,
                                                        merge_transposes,
                                                        regroup_transposes,
                                                        repeat_channels,
                                                        fuse_epilogues,
                                                        fuse_byte_residuals,
                                                        fuse_depthwise_blocks,
                                                        fuse_chains};
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        TRY(check_stop());
        TRY(passes[i](g));
    }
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
 * pages of the file or its copy. What else is left unpacked is small, and a copy frees those pages.
 */
static linnet_status *settle_constant(value *v) {
    if (is_table(v) || (v->memory && !buffer_is_of_file(v->memory)) ||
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
    if ((e->is_last = source->is_last))
        graph_release_weights((graph *)source->whole);
    linnet_allocator *scratch = options->allocators[LINNET_HOST_MEMORY];
    if (options->plain)
        return program_create(cc->g, choose_kernel, e, threads, scratch, &e->program);
    TRY(optimise(cc->g));
    FOR_EACH_NODE (n, cc->g)
        n->mark = 0;
    cc->weights.expected = expected_weights(cc->g);
    TRY(settle_constants(cc->g, SMALL_CONSTANT_BYTES));
    TRY(program_create(cc->g, choose_kernel, e, threads, scratch, &e->program));
    TRY(settle_constants(cc->g, SIZE_MAX));
    evict_files(source->whole);
    return NULL;
}

static linnet_status *execute(linnet_executable *self, const linnet_execution *execution) {
    return program_run(((cpu_executable *)self)->program, execution);
}

static void trim(linnet_executable *self) {
    cpu_executable *e = (cpu_executable *)self;
    program_trim(e->program);
    for (cpu_executable *body = e->first_body; body; body = body->next_body)
        trim(&body->interface);
}

static void destroy(linnet_executable *self) {
    cpu_executable *e = (cpu_executable *)self;
    program_destroy(e->program);
    for (cpu_executable *body = e->first_body, *next; body; body = next) {
        next = body->next_body;
        destroy(&body->interface);
    }
    for (size_t i = 0; i < e->cc.weights.chunk_count; i++)
        buffer_release(e->cc.weights.chunks[i]);
    buffer_release(e->cached_weights);
    graph_destroy(e->cc.g);
    thread_pool_release(e->cc.threads.pool);
    free(e);
}

static linnet_status *create(const compiler *like, const graph_part *source,
                             const linnet_compile_options *options, cpu_executable **out) {
    cpu_executable *e = calloc(1, sizeof *e);
    NEED(e);
    e->interface = (linnet_executable){sizeof e->interface, destroy, execute, trim};
    e->cc = (compiler){like->target, .threads = {like->threads.pool, like->threads.size},
                       .cache = like->cache};
    e->options = options;
    thread_pool_reserve(like->threads.pool, like->threads.size);
    linnet_status *status = build(e, source, options);
    team_finish(&e->cc.threads);
    map_free(&e->cc.packed);
    e->cc.cache = NULL;
    if (status)
        destroy(&e->interface);
    *out = status ? NULL : e;
    return status;
}

static linnet_status *create_with_cache(compiler *like, const graph_part *source,
                                        const linnet_compile_options *options,
                                        cpu_executable **out) {
    weight_cache *cache = like->cache;
    TRY(weight_cache_locate(cache, (cache_folder){options->cache_folder, options->cache_limit},
                            options->model_path, source, describe_target(&like->target).text,
                            &like->threads));
    weight_cache_open(cache, options->maps_files);
    TRY(create(like, source, options, out));
    if (!stop_due())
        weight_cache_write(cache, &like->threads);
    (*out)->cached_weights = buffer_retain(cache->mapping);
    return NULL;
}

linnet_status *cpu_compile(const cpu_target *target, thread_pool *pool, const graph_part *source,
                           const linnet_compile_options *options, linnet_executable **out) {
    weight_cache cache = {0};
    compiler like = {*target, .threads = {pool, (size_t)options->threads}};
    bool caches;
    TRY(read_cpu_settings(options, &like.target, &caches));
    thread_pool_reserve(pool, (size_t)options->threads);
    like.cache = caches ? &cache : NULL;
    cpu_executable *e;
    linnet_status *status =
        caches ? create_with_cache(&like, source, options, &e) : create(&like, source, options, &e);
    team_finish(&like.threads);
    thread_pool_release(pool);
    weight_cache_free(&cache);
    if (!status)
        *out = &e->interface;
    return status;
}

const program *cpu_program(const linnet_executable *executable) {
    return ((const cpu_executable *)executable)->program;
}

#include "cpu/compile.h"

#include "cpu/optimize.h"
#include "cpu/registry.h"
#include "cpu/settings.h"
#include "cpu/shared_weights.h"
#include "cpu/weight_cache.h"
#include "exec/body.h"
#include "kit/kit.h"
#include "ops/built.h"
#include "passes/generation/share_cross_caches.h"
#include "passes/passes.h"

#include <stdlib.h>
#include <string.h>

/* Where a subgraph comes from. All null for a part's own graph. */
typedef struct {
    const node *owner;
    const attribute *attribute;
} origin;

typedef struct cpu_executable {
    linnet_executable interface; /* first, so that the two convert */
    compiler cc;
    const linnet_compile_options *options; /* while it is compiled */
    bool owns_weights;                     /* see kit_owns_weights */
    program *program;
    allotment allotted;
    buffer *cached_weights;
    struct cpu_executable *first_body, *next_body;
} cpu_executable;

/* Takes over `g`, which is inferred, even on failure. */
static linnet_status *create(const compiler *like, graph *g, origin from, bool owns_weights,
                             const linnet_compile_options *options, cpu_executable **out);

static linnet_status *compile_body(cpu_executable *e, origin from, cpu_executable **out) {
    graph *body = from.attribute->body, *g;
    TRY(graph_clone(body, &g));
    linnet_status *status = infer_graph(g);
    if (status) {
        graph_destroy(g);
        return status;
    }
    if (e->owns_weights)
        graph_release_weights(body);
    TRY(create(&e->cc, g, from, e->owns_weights, e->options, out));
    if (!e->options->plain)
        graph_evict_files(body);
    return NULL;
}

static linnet_status *compile_bodies(cpu_executable *e, const node *n, const void **state) {
    region *memory = &e->cc.g->memory;
    const compiled_body **bodies = REGION_NEW(memory, const compiled_body *, n->attribute_count);
    NEED(*state = bodies);
    for (size_t i = 0; i < n->attribute_count; i++) {
        const attribute *a = &n->attributes[i];
        if (!a->body)
            continue;
        cpu_executable *inner;
        TRY(compile_body(e, (origin){n, a}, &inner));
        inner->next_body = e->first_body;
        e->first_body = inner;
        NEED(bodies[i] = body_create(memory, inner->program, a));
    }
    return NULL;
}

/* The system shares the pages of a mapped cache. */
static linnet_status *prepare(compiler *cc, node *n, const kernel **chosen, const void **state) {
    return SHARES_WEIGHTS && cc->pool && !weight_pool_defers(cc->pool) && !maps_blocks(cc)
               ? prepare_shared(cc, n, chosen, state)
               : registry_prepare(cc, n, chosen, state);
}

/* If a cached block turns out to be damaged, this node and the later ones pack for themselves. */
static linnet_status *choose_tuned(compiler *cc, node *n, const kernel **chosen,
                                   const void **state) {
    if (must_pack(cc))
        return prepare(cc, n, chosen, state);
    size_t blocks = cc->cache->block_count, shared = cc->packed.count;
    linnet_status *status = prepare(cc, n, chosen, state);
    if (!must_pack(cc) || stop_due())
        return status;
    linnet_status_free(status);
    cc->cache->block_count = blocks;
    cc->cache->is_spoilt = cc->packed.count != shared;
    n->mark = 0;
    *chosen = NULL;
    *state = NULL;
    return prepare(cc, n, chosen, state);
}

static linnet_status *choose_kernel(void *context, node *n, const kernel **chosen,
                                    const void **state) {
    cpu_executable *e = context;
    if (n->op->flags & OP_BODIES) {
        TRY(e->options->plain ? NULL : registry_prepare(&e->cc, n, chosen, state));
        return compile_bodies(e, n, state);
    }
    if (n->op->compile)
        return n->op->compile(e->cc.g, n, state);
    if (e->options->plain || !n->input_count || !n->inputs[0])
        return NULL;
    TRY(choose_tuned(&e->cc, n, chosen, state));
    drop_packed(n);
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

static linnet_status *settle_constants(compiler *cc, size_t largest) {
    for (size_t i = 0; i < cc->g->value_count; i++) {
        value *v = cc->g->values[i];
        if (!v->t.known || (v->t.rank >= 2 && tensor_bytes(&v->t) > largest))
            continue;
        TRY(settle_constant(v));
        if (SHARES_WEIGHTS && cc->pool && value_is_large_weight(v))
            TRY(weight_pool_share_constant(cc->pool, &cc->threads, tensor_bytes(&v->t), &v->memory,
                                           &v->t.data));
    }
    return NULL;
}

static linnet_status *build(cpu_executable *e, origin from, const linnet_compile_options *options) {
    compiler *cc = &e->cc;
    team threads = {cc->threads.pool, cc->threads.size,
                    options->threads_were_chosen && !options->workers ? &e->allotted : NULL};
    if (options->plain)
        return program_create(cc->g, choose_kernel, e, threads, options, &e->program);
    TRY(cpu_optimize(cc->g, &cc->target, &e->interface.padding));
    if (IS_BUILT(pass_share_cross_caches) && from.owner)
        TRY(share_cross_caches(cc->g, from.owner, from.attribute));
    FOR_EACH_NODE (n, cc->g)
        n->mark = 0;
    cc->weights.expected = expected_weights(cc->g);
    TRY(settle_constants(cc, SMALL_CONSTANT_BYTES));
    TRY(program_create(cc->g, choose_kernel, e, threads, options, &e->program));
    trim_weights(cc);
    return settle_constants(cc, SIZE_MAX);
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

static linnet_status *create(const compiler *like, graph *g, origin from, bool owns_weights,
                             const linnet_compile_options *options, cpu_executable **out) {
    cpu_executable *e = calloc(1, sizeof *e);
    if (!e) {
        graph_destroy(g);
        return status_no_memory();
    }
    e->interface = (linnet_executable){sizeof e->interface, destroy, execute, trim};
    e->cc = (compiler){like->target, .g = g, .threads = {like->threads.pool, like->threads.size},
                       .cache = like->cache, .pool = like->pool};
    e->options = options;
    /* What a subgraph returns goes on into the model. */
    if (from.owner && e->cc.target.padding == SKIPS_ALL_PADDING)
        e->cc.target.padding = SKIPS_DEAD_PADDING;
    e->owns_weights = owns_weights;
    thread_pool_reserve(like->threads.pool, like->threads.size);
    linnet_status *status = build(e, from, options);
    team_finish(&e->cc.threads);
    map_free(&e->cc.packed);
    e->cc.cache = NULL;
    if (status)
        destroy(&e->interface);
    *out = status ? NULL : e;
    return status;
}

static linnet_status *open_cache(compiler *like, const graph *g,
                                 const linnet_compile_options *options) {
    graph_part all;
    TRY(graph_as_part(g, &like->cache->memory, &all));
    TRY(weight_cache_locate(
        like->cache, (cache_folder){options->cache_folder, options->cache_limit},
        options->model_path, &all, describe_target(&like->target).text, &like->threads));
    weight_cache_open(like->cache, options->maps_files);
    return NULL;
}

static linnet_status *compile_part(compiler *like, const linnet_graph *source,
                                   const linnet_compile_options *options, linnet_executable **out) {
    graph *g;
    TRY(kit_open_graph(source, &g));
    like->pool = g->pool;
    linnet_status *status = HAS_FILES && like->cache ? open_cache(like, g, options) : NULL;
    if (status) {
        graph_destroy(g);
        return status;
    }
    cpu_executable *e;
    TRY(create(like, g, (origin){0}, kit_owns_weights(source), options, &e));
    if (!options->plain)
        kit_evict_files(source);
    if (HAS_FILES && like->cache && !stop_due())
        weight_cache_write(like->cache, &like->threads);
    e->cached_weights = like->cache ? buffer_retain(like->cache->mapping) : NULL;
    kit_show_program(&e->interface, e->program);
    *out = &e->interface;
    return NULL;
}

linnet_status *cpu_compile(const cpu_target *target, thread_pool *pool, const linnet_graph *source,
                           const linnet_compile_options *options, linnet_executable **out) {
    weight_cache cache = {0};
    compiler like = {*target, .threads = {pool, (size_t)options->threads}};
    bool caches;
    TRY(read_cpu_settings(options, &like.target, &caches));
    kit_scope outer = kit_enter(source);
    thread_pool_reserve(pool, (size_t)options->threads);
    like.cache = caches ? &cache : NULL;
    linnet_status *status = compile_part(&like, source, options, out);
    team_finish(&like.threads);
    thread_pool_release(pool);
    if (HAS_FILES)
        weight_cache_free(&cache);
    kit_leave(outer);
    return status;
}

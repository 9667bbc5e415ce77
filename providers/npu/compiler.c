#include "compiler.h"

#include "identity.h"

#include <stdlib.h>
#include <string.h>

/* Of a compiler's log, which ends with the cause. */
enum { LOG_SHOWN = 600 };

static char *put(char *at, const void *bytes, size_t size) {
    memcpy(at, bytes, size);
    return at + size;
}

/* The compiler's version, the number of sections, and then the XML and the weights, each after its
 * size. The caller frees the bytes. */
static linnet_status *pack(const npu_driver *d, const ir_model *m, ze_graph_source *source) {
    const uint16_t version[] = {d->compiler.major, d->compiler.minor};
    const uint32_t sections = 2;
    const uint64_t xml_size = m->xml.size, weights_size = m->weights_size;
    size_t size = sizeof version + sizeof sections + 2 * sizeof(uint64_t) + xml_size + weights_size;
    char *at = calloc(1, size);
    NEED(at);
    *source = (ze_graph_source){ZE_TAG_GRAPH_SOURCE, NULL, ZE_FORMAT_IR, size, at, ""};
    at = put(put(at, version, sizeof version), &sections, sizeof sections);
    at = put(put(at, &xml_size, sizeof xml_size), m->xml.text, xml_size);
    ir_copy_weights(m, put(at, &weights_size, sizeof weights_size));
    return NULL;
}

/* ---- Asking ---- */

static linnet_status *read_answer(npu_context *c, ze_query *query, const ir_model *m,
                                  bool *supported) {
    size_t size = 0;
    TRY(CALL(c, graph.QueryNetworkGetSupportedLayers, query, &size, NULL));
    char *names = size < SIZE_CEILING ? calloc(size + 1, 1) : NULL;
    NEED(names);
    linnet_status *status =
        size ? CALL(c, graph.QueryNetworkGetSupportedLayers, query, &size, names) : NULL;
    /* The answer is "<name><name>". */
    for (char *name = names, *end; *(name += strspn(name, "<>")); name = end) {
        end = name + strcspn(name, "<>");
        if (*end)
            *end++ = 0;
        size_t layer = ir_layer_named(m, name);
        if (layer < m->layer_count)
            supported[layer] = true;
    }
    free(names);
    return status;
}

linnet_status *compiler_query(npu_context *c, const ir_model *m, bool *supported) {
    ze_graph_source source;
    ze_query *query = NULL;
    TRY(pack(&c->driver, m, &source));
    linnet_status *status =
        CALL(c, graph.QueryNetworkCreate2, c->handle, c->driver.device, &source, &query);
    if (!status) {
        status = read_answer(c, query, m, supported);
        (void)ZE(&c->driver, graph.QueryNetworkDestroy, query);
    }
    free((void *)source.bytes);
    return status;
}

/* ---- Compiling ---- */

static void add_flags(ir_text *flags, const char *side, const ir_ports *ports) {
    static const char *const layouts[] = {"**SCALAR**", "C", "NC", "CHW", "NCHW", "NCDHW"};
    for (int list = 0; list < 2; list++) {
        ir_print(flags, "%s--%s_%s=\"", flags->size ? " " : "", side,
                 list ? "layouts" : "precisions");
        for (size_t i = 0; i < ports->count; i++) {
            const tensor *t = &ports->at[i].t;
            ir_print(flags, "%s%zu:%s", i ? " " : "", i,
                     list ? layouts[t->rank] : ir_precision(t->type));
        }
        ir_print(flags, "\"");
    }
}

/* The log is the calling thread's. */
static linnet_status *with_log(npu_context *c, linnet_status *status) {
    uint32_t size = 0;
    if (c->is_lost || ZE(&c->driver, graph.GraphBuildLogGetString, NULL, &size, NULL) != ZE_OK)
        return status;
    char *log = calloc((size_t)size + 1, 1);
    if (log && size && ZE(&c->driver, graph.GraphBuildLogGetString, NULL, &size, log) == ZE_OK &&
        *log) {
        for (char *line_end = log; (line_end = strpbrk(line_end, "\r\n\t"));)
            *line_end = ' ';
        size_t length = strlen(log);
        status = status_within(status, "the compiler says \"%s\"",
                               log + length - min_size(length, LOG_SHOWN));
    }
    free(log);
    return status;
}

static linnet_status *create(npu_context *c, const ze_graph_source *source, npu_graph *g) {
    ze_graph *made = NULL;
    guard_begin_compile();
    linnet_status *status = CALL(c, graph.GraphCreate2, c->handle, c->driver.device, source, &made);
    guard_end_compile();
    TRY(status);
    g->handle = made;
    return NULL;
}

static linnet_status *compile(npu_context *c, const ir_model *m, uint32_t options, npu_graph *g) {
    ze_graph_source source;
    TRY(pack(&c->driver, m, &source));
    ir_text flags = {0};
    add_flags(&flags, "inputs", &m->inputs);
    add_flags(&flags, "outputs", &m->outputs);
    source.build_flags = flags.text;
    source.flags = options;
    linnet_status *status = flags.failed ? status_no_memory() : create(c, &source, g);
    if (status && !flags.failed)
        status = with_log(c, status);
    free(flags.text);
    free((void *)source.bytes);
    return status;
}

linnet_status *compiler_try(npu_context *c, const ir_model *m) {
    npu_graph g = {0};
    linnet_status *status = compile(c, m, ZE_SKIP_DRIVER_CACHE, &g);
    graph_unload(c, &g);
    return status;
}

/* ---- The cache ---- */

digest compiler_key(const npu_driver *d, const ir_model *m) {
    const uint32_t maker[] = {d->facts.vendor, d->facts.id,       d->facts.stepping, d->facts.tiles,
                              d->version,      d->compiler.major, d->compiler.minor};
    digest key = digest_add((digest){0}, maker, sizeof maker);
    return ir_digest(add_compiler_identity(key, d), m, SIZE_MAX);
}

static void import(npu_context *c, size_t size, uint32_t flags, npu_graph *g) {
    ze_graph_source source = {ZE_TAG_GRAPH_SOURCE, NULL, ZE_FORMAT_BLOB, size,
                              g->blob.bytes,       "",   flags};
    linnet_status_free(create(c, &source, g));
}

/* From graph extension 1.13 on, the driver can run a blob of whole pages where it lies. Otherwise
 * it makes a copy. */
static bool recall(npu_context *c, cache_folder folder, digest key, npu_graph *g) {
    enum { PAGE = 4096, FIRST_PERSISTENT = 1 << 16 | 13 };
    g->blob = cache_read(folder, key);
    if (g->blob.bytes && c->driver.graph_version >= FIRST_PERSISTENT)
        import(c, round_up(g->blob.size, PAGE), ZE_PERSISTENT_BLOB, g);
    if (g->blob.bytes && !g->handle)
        import(c, g->blob.size, 0, g);
    if (!g->handle)
        cache_close(&g->blob);
    return g->handle;
}

linnet_status *graph_load(npu_context *c, const ir_model *m, cache_folder caches, digest key,
                          npu_graph *g) {
    if (!*caches.path)
        return compile(c, m, 0, g);
    if (recall(c, caches, key, g))
        return NULL;
    /* One copy on disk is enough. */
    TRY(compile(c, m, ZE_SKIP_DRIVER_CACHE, g));
    const uint8_t *blob = NULL;
    size_t size = 0;
    if (ZE(&c->driver, graph.GraphGetNativeBinary2, g->handle, &size, &blob) == ZE_OK && blob)
        cache_write(caches, key, blob, size);
    return NULL;
}

void graph_unload(npu_context *c, npu_graph *g) {
    if (g->handle)
        (void)ZE(&c->driver, graph.GraphDestroy, g->handle);
    cache_close(&g->blob);
}

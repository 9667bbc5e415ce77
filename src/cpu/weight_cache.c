/* The file is a header, each block's size, and the blocks, all padded to whole cache lines. */
#include "cpu/weight_cache.h"

#include <inttypes.h>
#include <string.h>

extern const char SOURCE_DIGEST[];

enum { FORMAT_VERSION = 1, SUMMED_TOGETHER = 1 << 20, FETCHED_AHEAD = 2048 };

typedef struct {
    char magic[20];
    uint32_t version;
    uint64_t key, block_count, checksum;
    char spare[16];
} header;

_Static_assert(sizeof(header) == CACHE_LINE, "blocks are aligned");

/* ---- The key ---- */

typedef struct {
    uint64_t structure, contents;
    region *memory;
} hashes;

static uint64_t hash_text(uint64_t hash, const char *text) {
    return hash_bytes(hash, text, strlen(text));
}

/* A file's stamp spares reading the weights that are in it. */
static void hash_value(hashes *h, const value *v) {
    const tensor *t = v ? &v->t : &(tensor){0};
    h->structure = hash_bytes(h->structure,
                              (size_t[]){v ? v->id : SIZE_MAX, t->type, (size_t)t->rank, t->known},
                              4 * sizeof(size_t));
    h->structure = hash_bytes(h->structure, t->dims, (size_t)max_int(t->rank, 0) * sizeof(dim));
    if (!t->known || type_in(t->type, TYPES_OBJECT))
        return;
    const buffer *b = v->memory;
    h->contents = b && b->stamp ? hash_bytes(h->contents + b->stamp,
                                             &(uintptr_t){(uintptr_t)t->data - (uintptr_t)b->data},
                                             sizeof(uintptr_t))
                                : hash_bytes(h->contents, t->data, tensor_bytes(t));
}

static linnet_status *hash_part(hashes *h, const graph_part *part) {
    for (node *const *at = part->nodes; at < part->nodes + part->node_count; at++) {
        const node *n = *at;
        h->structure =
            hash_text(hash_text(h->structure + (uint64_t)n->opset, n->domain), n->op_type);
        for (size_t i = 0; i < n->input_count + n->output_count; i++)
            hash_value(h, i < n->input_count ? n->inputs[i] : n->outputs[i - n->input_count]);
        for (const attribute *a = n->attributes; a < n->attributes + n->attribute_count; a++) {
            graph_part body;
            h->structure = hash_bytes(hash_text(h->structure, a->name), a->items,
                                      type_bytes(a->type, a->count));
            if (!a->body)
                continue;
            TRY(graph_as_part(a->body, h->memory, &body));
            TRY(hash_part(h, &body));
        }
    }
    for (size_t i = 0; i < part->output_count; i++)
        hash_value(h, part->outputs[i]);
    return NULL;
}

/* The name leaves out a file's weights and Linnet's build, so that a stale entry is replaced. */
linnet_status *weight_cache_locate(weight_cache *c, const char *folder, const char *model_path,
                                   const graph_part *source, const char *variant) {
    hashes h = {hash_text(0, variant), hash_text(0, SOURCE_DIGEST), &c->memory};
    TRY(hash_part(&h, source));
    c->key = hash_bytes(h.structure, &h.contents, sizeof h.contents);
    NEED(c->path = region_format(&c->memory, "%s/weights/%016" PRIx64, folder,
                                 *model_path ? hash_text(h.structure, model_path) : c->key));
    return NULL;
}

/* ---- The checksum: Fletcher's, in several lanes, which keeps up with memory ---- */

typedef uint64_t pair __attribute__((vector_size(16)));

typedef struct {
    os_piece *pieces;
    _Atomic uint64_t total;
} sum_job;

static void sum_piece(void *context, size_t index, size_t thread) {
    enum { PAIRS = CACHE_LINE / sizeof(pair) };
    sum_job *job = context;
    const pair *at = job->pieces[index].data, *end = at + job->pieces[index].size / sizeof *at;
    pair sums[2 * PAIRS] = {0};
    (void)thread;
    for (; at < end; at += PAIRS) {
        /* The processor does not look ahead past a page's end by itself. */
        __builtin_prefetch((const void *)((uintptr_t)at + FETCHED_AHEAD));
#pragma GCC unroll 4
        for (size_t i = 0; i < PAIRS; i++) {
            sums[i] += at[i] ^ at[i] >> 31;
            sums[PAIRS + i] += sums[i];
        }
    }
    atomic_fetch_add(&job->total, hash_bytes(index, sums, sizeof sums));
}

static bool sum_blocks(weight_cache *c, team *threads, uint64_t *out) {
    sum_job job = {0};
    size_t count = 0;
    for (const os_piece *b = c->blocks; b < c->blocks + c->block_count; b++) {
        for (size_t at = 0; at < max_size(b->size, 1); at += SUMMED_TOGETHER) {
            if (!region_grow(&c->memory, &job.pieces, count, sizeof *job.pieces))
                return false;
            job.pieces[count++] =
                (os_piece){(const char *)b->data + at, min_size(SUMMED_TOGETHER, b->size - at)};
        }
    }
    team_run(threads, count, sum_piece, &job);
    *out = job.total;
    return true;
}

/* ---- The file ---- */

static header header_for(const weight_cache *c) {
    return (header){"linnet-weights", FORMAT_VERSION, c->key, c->block_count};
}

static size_t table_bytes(size_t block_count) {
    return round_up(block_count * sizeof(uint64_t), CACHE_LINE);
}

static bool find_blocks(weight_cache *c, team *threads) {
    const header *found = c->file->data;
    size_t size = c->file->size;
    if (size < sizeof *found || found->block_count > (size - sizeof *found) / sizeof(uint64_t))
        return false;
    c->block_count = found->block_count;
    header expected = header_for(c);
    if (memcmp(found, &expected, offsetof(header, checksum)) != 0 ||
        !(c->blocks = REGION_NEW(&c->memory, os_piece, c->block_count + 1)))
        return false;
    const uint64_t *sizes = (const uint64_t *)(found + 1);
    size_t at = sizeof *found + table_bytes(c->block_count);
    for (size_t i = 0; i < c->block_count; at += sizes[i++]) {
        if (at > size || sizes[i] > size - at || sizes[i] % CACHE_LINE)
            return false;
        c->blocks[i] = (os_piece){(const char *)found + at, sizes[i]};
    }
    return at == size && sum_blocks(c, threads, &expected.checksum) &&
           expected.checksum == found->checksum;
}

void weight_cache_read(weight_cache *c, team *threads) {
    linnet_status_free(buffer_map(c->path, &c->file));
    if (c->file && find_blocks(c, threads))
        return;
    buffer_release(c->file);
    *c = (weight_cache){c->memory, c->path, c->key};
}

void weight_cache_write(weight_cache *c, team *threads) {
    header start = header_for(c);
    uint64_t *sizes = region_alloc(&c->memory, table_bytes(c->block_count), 1);
    os_piece *pieces = REGION_NEW(&c->memory, os_piece, c->block_count + 2);
    if (!c->block_count || !sizes || !pieces || !sum_blocks(c, threads, &start.checksum))
        return;
    pieces[0] = (os_piece){&start, sizeof start};
    pieces[1] = (os_piece){sizes, table_bytes(c->block_count)};
    for (size_t i = 0; i < c->block_count; i++) {
        pieces[i + 2] = c->blocks[i];
        sizes[i] = c->blocks[i].size;
    }
    os_replace_with_pieces(c->path, pieces, c->block_count + 2);
}

void weight_cache_free(weight_cache *c) {
    buffer_release(c->file);
    region_free(&c->memory);
    *c = (weight_cache){0};
}

#include "ops/movement/stored_gather.h"

#include "device/data_file.h"
#include "ops/common.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A row costs the reading of the blocks that it lies in, and a block costs a checksum in memory. */
enum { BLOCK = 16 << 10, BLOCKS_PER_TASK = 64 };

typedef struct {
    buffer self; /* first, so that the two convert */
    buffer *unread, *sums;
    tensor shape;
} stored_table;

static const stored_table *table_of(const node *n) {
    return (const stored_table *)n->attributes->memory;
}

static linnet_type type_of_rows(const node *n) {
    return table_of(n)->shape.type;
}

static linnet_status *infer_rows(op_call *c) {
    const tensor *table = &table_of(c->node)->shape;
    tensor_copy_shape(c->out[0], c->in[0]);
    return op_append_dims(c->out[0], table, 1, table->rank);
}

static range bytes_of_block(const stored_table *t, size_t block) {
    return (range){block * BLOCK, min_size((block + 1) * BLOCK, t->unread->size)};
}

typedef struct {
    size_t number;
    char bytes[BLOCK];
} latest_block;

static linnet_status *fetch_bytes(const stored_table *t, latest_block *latest, range wanted,
                                  char *to) {
    for (size_t at = wanted.begin, size; at < wanted.end; at += size, to += size) {
        size_t number = at / BLOCK;
        if (latest->number != number)
            TRY(unread_refetch(t->unread, &(team){.size = 1}, bytes_of_block(t, number),
                               latest->bytes, ((const digest *)t->sums->data)[number]));
        latest->number = number;
        size = min_size(wanted.end - at, BLOCK - at % BLOCK);
        memcpy(to, latest->bytes + at % BLOCK, size);
    }
    return NULL;
}

static linnet_status *run_rows(const op_call *c) {
    const stored_table *t = table_of(c->node);
    int64_t rows = t->shape.dims[0];
    size_t size = t->unread->size / (size_t)rows;
    latest_block latest = {SIZE_MAX};
    for (size_t i = 0, count = tensor_count(c->in[0]); i < count; i++) {
        int64_t given = int_at(c->in[0], i);
        if (given < -rows || given >= rows)
            return INVALID("index %" PRId64 " is out of range for an axis of size %" PRId64, given,
                           rows);
        size_t at = (size_t)(given < 0 ? given + rows : given) * size;
        TRY(fetch_bytes(t, &latest, (range){at, at + size}, (char *)c->out[0]->data + i * size));
    }
    return NULL;
}

const op stored_gather_op = {"Gather",
                             1,
                             "i>R",
                             TYPES_TENSOR,
                             infer_rows,
                             run_rows,
                             .attributes = (const attribute_spec[]){IGNORED(checksums), {0}},
                             .result_type = type_of_rows,
                             .domain = "linnet"};

static bool gathers_rows(const node *n, int rank) {
    const attribute *a = n->attributes;
    if (!node_is(n, "Gather") || !n->attribute_count)
        return node_is(n, "Gather");
    return n->attribute_count == 1 && a->kind == ATTRIBUTE_INT &&
           (*(const int64_t *)a->items == 0 || *(const int64_t *)a->items == -rank);
}

bool is_gathered_by_rows(const value *v) {
    for (const use *u = v->uses; u; u = u->next)
        if (u != u->reader->input_uses || !gathers_rows(u->reader, v->t.rank))
            return false;
    return v->uses && v->t.rank && !type_in(v->t.type, TYPES_PACKED);
}

/* ---- Making one ---- */

typedef struct {
    const stored_table *table;
    size_t block_count;
    _Atomic(linnet_status *) failure;
} survey;

static void sum_blocks(void *context, size_t task, size_t thread) {
    survey *s = context;
    char bytes[BLOCK];
    size_t end = min_size((task + 1) * BLOCKS_PER_TASK, s->block_count);
    for (size_t i = task * BLOCKS_PER_TASK; i < end && !atomic_load(&s->failure); i++) {
        linnet_status *status =
            unread_fetch(s->table->unread, &(team){.size = 1}, bytes_of_block(s->table, i), bytes,
                         (digest *)s->table->sums->data + i);
        if (status)
            linnet_status_free(atomic_exchange(&s->failure, status));
    }
    (void)thread;
}

static void destroy(buffer *b) {
    stored_table *t = (stored_table *)b;
    buffer_release(t->unread);
    buffer_release(t->sums);
    free(t);
}

/* The checksums are the attribute's items, so that the key of a cache covers the table. */
static linnet_status *redirect(graph *g, node *n, stored_table *t) {
    attribute sums = {"checksums",   ATTRIBUTE_TENSOR, LINNET_UINT8,
                      t->sums->size, t->sums->data,    &t->self};
    NEED(n->attributes = region_copy(&g->memory, &sums, 1, sizeof sums));
    value *indices = n->inputs[1];
    node_set_input(n, 1, NULL);
    node_set_input(n, 0, indices);
    n->input_count = n->attribute_count = 1;
    n->domain = stored_gather_op.domain;
    return NULL;
}

linnet_status *leave_table_in_file(graph *g, value *table, team *threads) {
    stored_table *t = malloc(sizeof *t);
    NEED(t);
    *t = (stored_table){
        {1, BUFFER_TABLE, NULL, 0, destroy}, buffer_retain(table->memory), NULL, table->t};
    NEED(graph_own_buffer(g, &t->self));
    survey s = {t, divide_up(t->unread->size, BLOCK)};
    TRY(unread_failure(t->unread,
                       buffer_create_persistent(s.block_count * sizeof(digest), &t->sums)));
    team_run(threads, divide_up(s.block_count, BLOCKS_PER_TASK), sum_blocks, &s);
    TRY(atomic_load(&s.failure));
    TRY(check_stop());
    while (table->uses)
        TRY(redirect(g, table->uses->reader, t));
    value_drop_elements(table);
    return NULL;
}

/* Gets a model's weights into the graph that a session compiles, so that each can be freed as soon
 * as it is packed. */
#include "session/session.h"

#include "device/data_file.h"
#include "device/kept_weight.h"
#include "device/slices.h"
#include "ops/movement/stored_gather.h"

/* Tables of external data are read into memory up to this many bytes in all, and small ones always.
 */
enum { TABLE_BUDGET = 256 << 20, SMALL_TABLE = 1 << 20, BYTES_PER_THREAD = 4 << 20 };

static bool is_of_kind(const value *v, buffer_kind kind) {
    return v->memory && v->memory->kind == kind;
}

linnet_status *leave_large_tables(graph *g, const linnet_options *options) {
    size_t budget = TABLE_BUDGET;
    if (options->memory_limit)
        budget = min_size(budget, options->memory_limit / 4);
    for (size_t i = 0; i < g->value_count; i++) {
        value *v = g->values[i];
        if (!is_of_kind(v, BUFFER_UNREAD) || v->is_input || !is_gathered_by_rows(v))
            continue;
        if (v->memory->size <= max_size(budget, SMALL_TABLE)) {
            budget -= min_size(budget, v->memory->size);
            continue;
        }
        team threads;
        team_create(&threads, (size_t)options->threads);
        linnet_status *status = leave_table_in_file(g, v, &threads);
        team_destroy(&threads);
        TRY(status);
    }
    return NULL;
}

static void hold_in(value *v, buffer *memory) {
    buffer_release(v->memory);
    v->memory = memory;
    v->t.data = memory->data;
}

linnet_status *keep_weights(graph *g) {
    for (size_t i = 0; i < g->value_count; i++) {
        value *v = g->values[i];
        buffer *kept;
        if (!value_is_large_weight(v))
            continue;
        TRY(kept_weight_create(v->memory, v->t.data, tensor_bytes(&v->t), &kept));
        hold_in(v, kept);
    }
    return NULL;
}

static size_t room_for(const value *v) {
    bool is_absent = is_of_kind(v, BUFFER_UNREAD) ||
                     (is_of_kind(v, BUFFER_KEPT_WEIGHT) && kept_weight_is_empty(v->memory));
    return is_absent ? round_up(v->memory->size, CACHE_LINE) : 0;
}

static linnet_status *fetch_weight(value *v, team *threads, buffer *room) {
    buffer *view;
    if (room && is_of_kind(v, BUFFER_UNREAD)) {
        TRY(unread_fetch(v->memory, threads, (range){0, room->size}, room->data, NULL));
        hold_in(v, buffer_retain(room));
    } else if (is_of_kind(v, BUFFER_KEPT_WEIGHT)) {
        TRY(kept_weight_view(v->memory, threads, room, &view));
        hold_in(v, view);
    }
    return NULL;
}

static linnet_status *fetch_into(const buffer *all, value *const *values, size_t count,
                                 team *threads) {
    for (size_t i = 0, at = 0; i < count; i++) {
        size_t size = room_for(values[i]);
        buffer *room = NULL;
        if (size)
            TRY(slice_subrange(all, (char *)all->data + at, values[i]->memory->size, &room));
        linnet_status *status = fetch_weight(values[i], threads, room);
        buffer_release(room);
        TRY(status);
        at += size;
    }
    return NULL;
}

linnet_status *fetch_weights(graph *g, int thread_count) {
    value *const *values = g->values;
    size_t total = 0, count = g->value_count;
    const buffer *unread = NULL;
    for (size_t i = 0; i < count; i++) {
        total = min_size(total + room_for(values[i]), SIZE_CEILING);
        const buffer *b = values[i]->memory;
        b = is_of_kind(values[i], BUFFER_KEPT_WEIGHT) ? kept_weight_origin_memory(b) : b;
        if (b && b->kind == BUFFER_UNREAD && (!unread || b->size > unread->size))
            unread = b;
    }
    buffer *all = NULL;
    linnet_status *status = total ? slice_create(total, &all) : NULL;
    if (status)
        return unread ? unread_failure(unread, status) : status;
    team threads;
    team_create(&threads, min_size((size_t)thread_count, total / BYTES_PER_THREAD));
    status = fetch_into(all, values, count, &threads);
    team_destroy(&threads);
    buffer_release(all);
    return status;
}

linnet_status *compact_kept_weights(const graph *kept) {
    size_t left = 0, freed = 0;
    for (size_t i = 0; i < kept->value_count; i++) {
        const value *v = kept->values[i];
        if (!is_of_kind(v, BUFFER_KEPT_WEIGHT))
            continue;
        left += kept_weight_is_idle_slice(v->memory) ? v->memory->size : 0;
        freed += kept_weight_is_empty(v->memory) ? v->memory->size : 0;
    }
    for (size_t i = 0; left <= freed / 2 && i < kept->value_count; i++) {
        const value *v = kept->values[i];
        if (is_of_kind(v, BUFFER_KEPT_WEIGHT) && kept_weight_is_idle_slice(v->memory))
            TRY(kept_weight_copy_out(v->memory));
    }
    return NULL;
}

static linnet_status *share_all(const graph *g, weight_pool *pool, team *threads, bool bodies_too) {
    for (size_t i = 0; i < g->value_count; i++) {
        value *v = g->values[i];
        if (is_of_kind(v, BUFFER_KEPT_WEIGHT))
            TRY(kept_weight_share(v->memory, pool, threads));
        else if (value_is_large_weight(v) && v->t.data)
            TRY(weight_pool_share_constant(pool, threads, tensor_bytes(&v->t), &v->memory,
                                           &v->t.data));
    }
    FOR_EACH_NODE (n, g)
        for (size_t i = 0; bodies_too && i < n->attribute_count; i++)
            if (n->attributes[i].body)
                TRY(share_all(n->attributes[i].body, pool, threads, true));
    return NULL;
}

linnet_status *share_kept_weights(const linnet_session *session, bool owns_bodies) {
    team threads;
    team_create(&threads,
                min_size((size_t)session->threads, session->info->weight_bytes / BYTES_PER_THREAD));
    linnet_status *status = share_all(session->kept, session->pool, &threads, owns_bodies);
    team_destroy(&threads);
    return status;
}

static void free_bodies_to_spend(const graph *g) {
    FOR_EACH_NODE (n, g) {
        for (size_t i = 0; i < n->attribute_count; i++) {
            graph *body = n->attributes[i].body;
            if (!body)
                continue;
            body->keeps_weights = false;
            free_bodies_to_spend(body);
        }
    }
}

/* The session has yet to copy the subgraphs, so their weights go with its own. */
void spend_model(linnet_model *model, bool has_variants) {
    graph *g = model->file.g;
    g->keeps_weights = false;
    graph_release_weights(g);
    if (!has_variants)
        free_bodies_to_spend(g);
}

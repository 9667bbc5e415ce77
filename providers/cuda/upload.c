/* Moves the constants to the device, one at a time, and follows their recipes there. */
#include "steps.h"

#include <string.h>

static bool device_reads(const executable *e, const value *v) {
    for (const use *u = e->values[v->id].is_constant ? v->uses : NULL; u; u = u->next)
        if (u->reader == e->g->results ||
            !is_host_input(gpu_operator_of(u->reader), (size_t)(u - u->reader->input_uses)))
            return true;
    return false;
}

static size_t room_for(size_t bytes) {
    return round_up(bytes + 1, PLACEMENT_UNIT);
}

/* The driver stages pageable memory in pieces of its own. */
static linnet_status *upload(executable *e, uintptr_t to, const void *from, size_t bytes) {
    if (bytes)
        TRY(gpu_copy(e->gpu, LINNET_TO_DEVICE, (void *)to, from, bytes));
    return gpu_wait(e->gpu, e->gpu->queued);
}

static bool needs_kernel(const recipe *r, const struct weight_source *part) {
    return part->t.type != r->result->t.type || part->scale || r->aligned != r->channels ||
           (r->rows > 1 && r->columns > 1);
}

static size_t staging_bytes(const recipe *r) {
    size_t most = 0;
    for (const struct weight_source *p = r->parts; p < r->parts + r->part_count; p++)
        if (needs_kernel(r, p))
            most = max_size(most, room_for(tensor_bytes(&p->t)) + r->scale_count * sizeof(float));
    return most;
}

static linnet_status *arrange(executable *e, const recipe *r, const struct weight_source *part,
                              uintptr_t to, uintptr_t stage) {
    size_t count = tensor_count(&r->result->t) / r->part_count;
    uintptr_t scale = part->scale ? stage + room_for(tensor_bytes(&part->t)) : 0;
    if (count > INT32_MAX)
        return UNSUPPORTED("shape %s has more than 2^31 elements", shape_text(&r->result->t).text);
    TRY(upload(e, stage, part->t.data, tensor_bytes(&part->t)));
    TRY(upload(e, scale, part->scale, scale ? r->scale_count * sizeof(float) : 0));
    const arrange_args a = {(void *)to,
                            (void *)stage,
                            (float *)scale,
                            (int)r->result->t.type,
                            (int)part->t.type,
                            (uint32_t)count,
                            (uint32_t)r->channels,
                            divisor_of(r->aligned),
                            divisor_of(r->rows),
                            divisor_of(r->columns),
                            divisor_of(r->scale_run),
                            divisor_of(r->scale_count)};
    launch_shape shape = {divide_up(count, (size_t)ARRANGED_EACH * BLOCK_THREADS), BLOCK_THREADS};
    e->launching_on = e->gpu->streams[COMPUTING];
    TRY(gpu_begin_work(e->gpu, e->launching_on, COMPUTING));
    TRY(gpu_end_work(e->gpu, e->launching_on, COMPUTING,
                     count ? queue_kernel(e, KERNEL_arrange, shape, &a) : NULL));
    return gpu_wait(e->gpu, e->gpu->queued);
}

static linnet_status *follow_recipe(executable *e, const recipe *r, uintptr_t to, uintptr_t stage) {
    for (const struct weight_source *part = r->parts; part < r->parts + r->part_count; part++) {
        TRY(needs_kernel(r, part) ? arrange(e, r, part, to, stage)
                                  : upload(e, to, part->t.data, tensor_bytes(&part->t)));
        if (part->memory)
            buffer_evict(part->memory, part->t.data, tensor_bytes(&part->t));
        to += tensor_bytes(&r->result->t) / r->part_count;
    }
    return NULL;
}

/* A small constant is copied, so that it does not keep the model's file in memory. */
static linnet_status *keep_on_host(value *v) {
    const value old = *v;
    if (old.memory && !buffer_is_of_file(old.memory))
        return NULL;
    linnet_status *status = value_allocate(v);
    if (!status)
        memcpy(v->t.data, old.t.data, tensor_bytes(&v->t));
    buffer_release(old.memory);
    return status;
}

static linnet_status *settle_known(executable *e, value *v) {
    const value_facts *facts = &e->values[v->id];
    size_t bytes = tensor_bytes(&v->t);
    TRY(facts->address ? upload(e, facts->address, v->t.data, bytes) : NULL);
    if (v->uses && (bytes <= PLANNED_BYTES || facts->host_needs))
        return keep_on_host(v);
    if (v->memory)
        buffer_evict(v->memory, v->t.data, bytes);
    value_drop_elements(v);
    return NULL;
}

/* The counters of split sums come first. */
static linnet_status *upload_each(executable *e, const recipe_book *book, uintptr_t stage) {
    static const uint32_t zeros[MOST_ARRIVALS];
    uintptr_t next = e->weights.start + sizeof zeros;
    e->arrivals = (uint32_t *)e->weights.start;
    TRY(upload(e, e->weights.start, zeros, sizeof zeros));
    for (size_t i = 0; i < e->g->value_count; i++) {
        value *v = e->g->values[i];
        if (device_reads(e, v)) {
            e->values[i].address = next;
            next += room_for(tensor_bytes(&v->t));
        }
        if (v->t.known)
            TRY(settle_known(e, v));
        else if (e->values[i].address)
            TRY(follow_recipe(e, recipe_for(book, v), e->values[i].address, stage));
    }
    return NULL;
}

linnet_status *upload_constants(executable *e, const recipe_book *book) {
    size_t total = MOST_ARRIVALS * sizeof *e->arrivals, staged = 0;
    reservation stage = {0};
    for (size_t i = 0; i < e->g->value_count; i++) {
        const value *v = e->g->values[i];
        if (!device_reads(e, v))
            continue;
        total += room_for(tensor_bytes(&v->t));
        staged = max_size(staged, v->t.known ? 0 : staging_bytes(recipe_for(book, v)));
    }
    TRY(reserve(e, total, &e->weights));
    TRY(staged ? reserve(e, staged, &stage) : NULL);
    linnet_status *status = upload_each(e, book, stage.start);
    unreserve(e, &stage);
    return status;
}

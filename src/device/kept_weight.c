#include "device/deposit.h"

#include "device/data_file.h"

#include <stdlib.h>

typedef struct {
    buffer self;    /* first, so that the two convert */
    buffer *memory; /* null while it is empty */
    const void *data;
    weight_origin *origin; /* may be null */
    buffer *loan;          /* not counted; null if there is none */
} deposit;

typedef struct {
    buffer self;
    deposit *from;
} loan;

typedef struct {
    weight_origin base;
    bool was_read;
    digest sum;
} file_origin;

static linnet_status *read_again(weight_origin *self, team *threads, void *data) {
    file_origin *o = (file_origin *)self;
    range all = {0, self->held->size};
    if (o->was_read)
        return unread_refetch(self->held, threads, all, data, o->sum);
    TRY(unread_fetch(self->held, threads, all, data, &o->sum));
    o->was_read = true;
    return NULL;
}

static void destroy(buffer *b) {
    deposit *d = (deposit *)b;
    if (d->origin)
        buffer_release(d->origin->held);
    free(d->origin);
    buffer_release(d->memory);
    free(d);
}

linnet_status *deposit_create(buffer *memory, const void *data, size_t size, buffer **out) {
    bool is_unread = memory->kind == BUFFER_UNREAD;
    deposit *d = malloc(sizeof *d);
    file_origin *origin = d && is_unread ? malloc(sizeof *origin) : NULL;
    if (!d || (is_unread && !origin)) {
        free(d);
        return status_no_memory();
    }
    buffer_retain(memory);
    if (origin)
        *origin = (file_origin){{read_again, memory}};
    *d = (deposit){{1, BUFFER_DEPOSIT, NULL, size, destroy},
                   origin ? NULL : memory,
                   data,
                   (weight_origin *)origin};
    *out = &d->self;
    return NULL;
}

const buffer *deposit_origin_memory(const buffer *b) {
    const weight_origin *origin = ((const deposit *)b)->origin;
    return origin ? origin->held : NULL;
}

bool deposit_is_empty(const buffer *b) {
    return !((const deposit *)b)->memory;
}

static void end_loan(buffer *b) {
    deposit *d = ((loan *)b)->from;
    d->loan = NULL;
    if (d->origin) {
        buffer_release(d->memory);
        d->memory = NULL;
    }
    buffer_release(&d->self);
    free(b);
}

linnet_status *deposit_lend(buffer *b, team *threads, buffer *room, buffer **out) {
    deposit *d = (deposit *)b;
    if (d->loan) {
        *out = buffer_retain(d->loan);
        return NULL;
    }
    if (room)
        TRY(d->origin->remake(d->origin, threads, room->data));
    loan *l = malloc(sizeof *l);
    NEED(l);
    if (room) {
        d->memory = buffer_retain(room);
        d->data = room->data;
    }
    *l = (loan){{1, BUFFER_LOAN, (void *)d->data, b->size, end_loan}, (deposit *)buffer_retain(b)};
    *out = d->loan = &l->self;
    return NULL;
}

bool loan_lacks_origin(const buffer *memory, const void *data, size_t size) {
    return memory && memory->kind == BUFFER_LOAN && memory->data == data && memory->size == size &&
           !((const loan *)memory)->from->origin;
}

void loan_set_origin(buffer *b, weight_origin *origin) {
    ((loan *)b)->from->origin = origin;
}

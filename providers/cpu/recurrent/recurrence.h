/* Steps a float32 recurrent layer through time. The caller supplies the products, so its weights
 * may be in any form. */
#ifndef LINNET_CPU_RECURRENT_RECURRENCE_H
#define LINNET_CPU_RECURRENT_RECURRENCE_H

#include "cpu/cpu.h"
#include "ops/recurrent/recurrent.h"

typedef struct {
    recurrent_sizes sizes;
    size_t batch_parts;
    bool side_by_side; /* each part of each direction is a task; else each product is shared */
    size_t floats;     /* of the memory that it needs */
} recurrence_plan;

/* `mr` is the height of the products' register tile. With `whole_batch`, every product has all the
 * batch's rows, as is needed if they share a scale.
 */
void plan_recurrence(const op_call *c, size_t mr, bool whole_batch, recurrence_plan *plan);

/* y = x R + bias, for some columns of one direction's R. */
typedef struct {
    size_t direction, step, rows;
    const float *x;    /* rows of `sizes.hidden` */
    range columns;     /* all; for a GRU that resets first, two gates and then the third */
    const float *bias; /* from column 0; may be null */
    float *y;          /* from column 0, in rows of `sizes.columns` */
    team *threads;     /* that it may use */
    size_t thread;     /* of the call's team, that it is on */
} feedback_product;

typedef struct recurrence recurrence;
struct recurrence {
    instruction_set isa;
    const op_call *call;
    const recurrence_plan *plan;
    float *memory;
    void (*feed_back)(const recurrence *r, const feedback_product *product);
};

/* Before run_recurrence, the caller writes X W + input_bias here, a row for each of X's. */
static inline float *input_products(const recurrence *r, size_t direction) {
    const recurrent_sizes *s = &r->plan->sizes;
    return r->memory + direction * s->steps * s->batch * s->columns;
}

/* May be null. */
static inline const float *input_bias(const recurrence *r, size_t direction) {
    const float *bias = floats_of(r->call->in[RECURRENT_BIAS]);
    return bias ? bias + 2 * direction * r->plan->sizes.columns : NULL;
}

linnet_status *run_recurrence(recurrence *r);

#endif

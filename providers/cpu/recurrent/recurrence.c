#include "cpu/recurrent/recurrence.h"

#include "cpu/microkernels/recurrent/recurrent.h"

#include <string.h>

/* Some items of one direction, with their memory. */
typedef struct {
    const recurrence *r;
    size_t direction;
    range items;
    float *hidden, *cell;
    feedback_product product;
} track;

/* Whole lines, so that no two tracks share one. */
static size_t track_floats(const recurrence_plan *p) {
    size_t items = divide_up(p->sizes.batch, p->batch_parts);
    return round_up(size_product(items, p->sizes.columns + 2 * p->sizes.hidden), LINE_FLOATS);
}

static size_t input_floats(const recurrent_sizes *s) {
    return round_up(size_product(s->directions * s->steps * s->batch, s->columns), LINE_FLOATS);
}

void plan_recurrence(const op_call *c, size_t mr, bool whole_batch, recurrence_plan *p) {
    const recurrent_sizes *s = &p->sizes;
    p->sizes = recurrent_sizes_of(c);
    /* Reading a weight costs as much as using it on a few rows. */
    size_t threads = c->team->size,
           step_work = size_product(max_size(s->batch, mr), size_product(s->columns, s->hidden));
    size_t parts =
        whole_batch ? 1 : min_size(divide_up(s->batch, mr), divide_up(threads, s->directions));
    size_t tracks = parts * s->directions, sharers = step_work / PRODUCTS_PER_TASK / mr;
    p->side_by_side = threads > 1 && tracks > 1 && 2 * tracks > min_size(threads, sharers) &&
                      size_product(step_work, s->steps) >= PRODUCTS_PER_TASK;
    p->batch_parts = p->side_by_side ? parts : 1;
    p->floats = input_floats(s) + size_product(s->directions * p->batch_parts, track_floats(p));
}

static void load_state(const track *t, const tensor *first, float *state) {
    const recurrent_sizes *s = &t->r->plan->sizes;
    for (size_t item = t->items.begin; item < t->items.end; item++, state += s->hidden) {
        if (first && sequence_length(t->r->call, s, item))
            memcpy(state, floats_of(first) + state_row(s, t->direction, item) * s->hidden,
                   s->hidden * sizeof(float));
        else
            memset(state, 0, s->hidden * sizeof(float));
    }
}

static void store_state(const track *t, const tensor *last, const float *state) {
    const recurrent_sizes *s = &t->r->plan->sizes;
    for (size_t item = t->items.begin; last && item < t->items.end; item++, state += s->hidden)
        memcpy((float *)last->data + state_row(s, t->direction, item) * s->hidden, state,
               s->hidden * sizeof(float));
}

/* Runs a cell kernel on the items that have not ended. */
static void run_cells(const track *t, size_t step, void (*cell_kernel)(const cell_step *)) {
    const op_call *c = t->r->call;
    const recurrent_params *p = c->params;
    const recurrent_sizes *s = &t->r->plan->sizes;
    const float *peepholes = floats_of(lstm_only(c, c->in, RECURRENT_PEEPHOLES));
    for (size_t item = t->items.begin, row = 0; item < t->items.end; item++, row++) {
        size_t length = sequence_length(c, s, item),
               time = time_of_step(p, t->direction, length, step);
        if (step < length)
            cell_kernel(&(cell_step){p, p->functions[t->direction], s->hidden,
                                     input_products(t->r, t->direction) +
                                         input_row(s, time, item) * s->columns,
                                     t->product.y + row * s->columns,
                                     peepholes ? peepholes + 3 * t->direction * s->hidden : NULL,
                                     t->hidden + row * s->hidden, t->cell + row * s->hidden});
    }
}

static void write_step(const track *t, size_t step) {
    const op_call *c = t->r->call;
    const recurrent_sizes *s = &t->r->plan->sizes;
    const float *hidden = t->hidden;
    for (size_t item = t->items.begin; item < t->items.end; item++, hidden += s->hidden) {
        size_t length = sequence_length(c, s, item),
               time = time_of_step(c->params, t->direction, length, step);
        float *y = (float *)c->out[RECURRENT_SEQUENCE]->data +
                   sequence_row(s, time, t->direction, item) * s->hidden;
        if (step < length)
            memcpy(y, hidden, s->hidden * sizeof(float));
        else
            memset(y, 0, s->hidden * sizeof(float));
    }
}

static void feed_back(track *t, const float *x, size_t first, size_t end) {
    t->product.x = x;
    t->product.columns = (range){first, end};
    t->r->feed_back(t->r, &t->product);
}

static void take_steps(track *t) {
    const recurrent_params *p = t->r->call->params;
    const recurrent_sizes *s = &t->r->plan->sizes;
    const cell_config *kernels = cell_config_for(t->r->isa);
    size_t longest = 0;
    for (size_t item = t->items.begin; item < t->items.end; item++)
        longest = max_size(longest, sequence_length(t->r->call, s, item));
    for (size_t step = 0; step < longest && !stop_due(); step++) {
        t->product.step = step;
        if (p->cell == CELL_GRU && !p->linear_before_reset) {
            feed_back(t, t->hidden, 0, 2 * s->hidden);
            run_cells(t, step, kernels->reset);
            feed_back(t, t->cell, 2 * s->hidden, s->columns);
        } else {
            feed_back(t, t->hidden, 0, s->columns);
        }
        run_cells(t, step, kernels->advance);
        write_step(t, step);
    }
    for (size_t step = longest; step < s->steps; step++)
        write_step(t, step);
}

static void run_track(void *context, size_t task, size_t thread) {
    const recurrence *r = context;
    const op_call *c = r->call;
    const recurrence_plan *p = r->plan;
    const recurrent_sizes *s = &p->sizes;
    track t = {r, task / p->batch_parts, share_of(s->batch, p->batch_parts, task % p->batch_parts),
               r->memory + input_floats(s) + task * track_floats(p)};
    size_t rows = t.items.end - t.items.begin;
    const float *bias = input_bias(r, t.direction);
    team alone = {.size = 1};
    t.cell = t.hidden + rows * s->hidden;
    t.product = (feedback_product){t.direction,
                                   .rows = rows,
                                   .bias = bias ? bias + s->columns : NULL,
                                   .y = t.cell + rows * s->hidden,
                                   .threads = p->side_by_side ? &alone : c->team,
                                   .thread = thread};
    load_state(&t, c->in[RECURRENT_HIDDEN], t.hidden);
    load_state(&t, lstm_only(c, c->in, RECURRENT_CELL), t.cell);
    take_steps(&t);
    store_state(&t, c->out[RECURRENT_LAST_HIDDEN], t.hidden);
    store_state(&t, lstm_only(c, c->out, RECURRENT_LAST_CELL), t.cell);
}

linnet_status *run_recurrence(recurrence *r) {
    const recurrence_plan *p = r->plan;
    TRY(check_sequence_lengths(r->call, &p->sizes));
    team alone = {.size = 1};
    team_run(p->side_by_side ? r->call->team : &alone, p->sizes.directions * p->batch_parts,
             run_track, r);
    return NULL;
}

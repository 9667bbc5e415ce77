/* Pools over a sliding window. */
#include "ops/common.h"
#include "ops/window.h"

linnet_status *infer_pool(op_call *c) {
    window w;
    TRY(window_of(c, NULL, &w));
    for (size_t i = 0; i < c->node->output_count; i++)
        if (c->out[i])
            window_result(c, &w, w.channels, c->out[i]);
    return NULL;
}

static size_t column_major(const window *w, size_t position) {
    size_t flipped = 0;
    for (int axis = WINDOW_AXES - 1; axis >= 0; axis--) {
        size_t size = max_size((size_t)w->axes[axis].in, 1);
        flipped = flipped * size + position % size;
        position /= size;
    }
    return flipped;
}

/* Windows of one shape go together, since finding a window costs more than reading it. They are
 * those of several planes, or of one row. */
enum { TOGETHER = 16 };

typedef struct {
    size_t plane, position, count;
    size_t in_step, out_step;
} window_set;

typedef struct pooling pooling;
struct pooling {
    const op_call *call;
    void (*take)(const pooling *job, window_set s);
    window window;
    window_volumes volumes;
};

static void take_largest(const pooling *job, window_set s) {
    const op_call *c = job->call;
    const tensor x = *c->in[0];
    window_volumes v = job->volumes;
    double best[TOGETHER];
    size_t places[TOGETHER], first = s.plane * v.in;
    window_cursor at;
    window_seek(&job->window, s.position, &at);
    bool any = window_next(&job->window, &at);
    for (size_t i = 0; i < s.count; i++) {
        places[i] = any ? at.input : 0;
        best[i] = any ? number_at(&x, first + i * s.in_step + at.input) : -INFINITY;
    }
    while (window_next(&job->window, &at)) {
        for (size_t i = 0; i < s.count; i++) {
            double next = number_at(&x, first + i * s.in_step + at.input);
            places[i] += (at.input - places[i]) & -(size_t)((next > best[i]) | isnan(next));
            best[i] = isnan(next) ? next : (next > best[i] ? next : best[i]);
        }
    }
    bool flipped = ((const window_params *)c->params)->storage_order && any;
    for (size_t i = 0, to = s.plane * v.out + s.position; i < s.count; i++, to += s.out_step) {
        /* A window that is all padding points at the start of its plane. */
        size_t place = any ? first + i * s.in_step + places[i] : to / v.out * v.in;
        set_number(c->out[0], to, best[i]);
        if (c->out[1])
            ((int64_t *)c->out[1]->data)[to] =
                (int64_t)(flipped ? place - place % v.in + column_major(&job->window, place % v.in)
                                  : place);
    }
}

/* An average is the sum of first powers, with their signs. */
static void take_sum(const pooling *job, window_set s) {
    const window_params *p = job->call->params;
    const tensor x = *job->call->in[0];
    double totals[TOGETHER] = {0};
    window_cursor at;
    for (window_seek(&job->window, s.position, &at); window_next(&job->window, &at);) {
        for (size_t i = 0; i < s.count; i++) {
            double next = number_at(&x, s.plane * job->volumes.in + i * s.in_step + at.input);
            totals[i] += p->p ? norm_term(next, p->p) : next;
        }
    }
    double divisor = (double)window_divisor(&job->window, &at, p->count_include_pad);
    for (size_t i = 0; i < s.count; i++)
        set_number(job->call->out[0], s.plane * job->volumes.out + s.position + i * s.out_step,
                   p->p ? norm_root(totals[i], p->p) : totals[i] / divisor);
}

/* Takes some planes at this position, and at more if those outnumber them. Gives how many. */
static size_t take_windows(const pooling *job, range planes, size_t position) {
    const window_axis *a = &job->window.axes[2];
    size_t count = planes.end - planes.begin,
           run = min_size(window_run_at(a, (int64_t)(position % (size_t)a->out)), TOGETHER);
    if (run <= count) {
        job->take(job,
                  (window_set){planes.begin, position, count, job->volumes.in, job->volumes.out});
        return 1;
    }
    for (size_t plane = planes.begin; plane < planes.end; plane++)
        job->take(job, (window_set){plane, position, run, (size_t)a->stride, 1});
    return run;
}

static void pool_planes(void *context, range planes, size_t task) {
    const pooling *job = context;
    for (size_t first = planes.begin; first < planes.end && !stop_due(); first += TOGETHER)
        for (size_t position = 0, round = 0;
             position < job->volumes.out &&
             !stop_due_at(round++, (size_t)TOGETHER * TOGETHER * job->volumes.kernel);)
            position +=
                take_windows(job, (range){first, min_size(first + TOGETHER, planes.end)}, position);
    (void)task;
}

static linnet_status *run_pool(const op_call *c) {
    pooling job = {c, node_is(c->node, "MaxPool") ? take_largest : take_sum};
    TRY(window_of(c, NULL, &job.window));
    job.volumes = window_volumes_of(&job.window);
    size_t planes = tensor_span(c->in[0], 0, 2);
    op_share(c, op_tasks(c, planes, tensor_count(c->in[0])), planes, pool_planes, &job);
    return NULL;
}

static linnet_status *check_power(const node *n) {
    return ((const window_params *)n->params)->p > 0 ? window_check(n)
                                                     : BAD_MODEL("p must be positive");
}

static linnet_status *infer_global_norm(op_call *c) {
    TRY(op_expect_rank(c->in[0], 2, MAX_RANK));
    tensor_copy_shape(c->out[0], c->in[0]);
    for (int axis = 2; axis < c->in[0]->rank; axis++)
        c->out[0]->dims[axis] = 1;
    return NULL;
}

static linnet_status *run_global_norm(const op_call *c) {
    const tensor x = *c->in[0];
    int64_t power = ((const window_params *)c->params)->p;
    lanes l = lanes_of(&x, 2, x.rank);
    for (size_t plane = 0; plane < l.outer && !stop_due_at(plane, l.size); plane++) {
        double total = 0;
        for (size_t i = 0; i < l.size && !stop_due_at(i, 1); i++)
            total += norm_term(number_at(&x, plane * l.size + i), power);
        set_number(c->out[0], plane, norm_root(total, power));
    }
    return NULL;
}

static linnet_status *infer_unpool(op_call *c) {
    tensor *y = c->out[0];
    const window_params *p = c->params;
    int axes = (int)min_size(p->kernel_shape.count, MAX_RANK);
    TRY(op_expect_rank(c->in[0], axes + 2, axes + 2));
    TRY(expect_shape(c->in[1], c->in[0], "the indices"));
    TRY(window_expect_axes(p, axes));
    tensor_copy_shape(y, c->in[0]);
    for (int i = 0; i < axes; i++) {
        window_axis a = window_given_axis(p, axes, i);
        y->dims[2 + i] = dim_add(c->dims, dim_mul(c->dims, y->dims[2 + i], a.stride),
                                 a.kernel - a.stride - a.before - a.after);
    }
    TRY(op_expect_vector(c, 2, y->rank));
    if (!op_has_sizes(c, 2))
        return op_unknown_dims(c, y, y->rank);
    for (int axis = 0; c->in[2] && axis < y->rank; axis++)
        y->dims[axis] = op_size_at(c, 2, (size_t)axis);
    return NULL;
}

static inline linnet_status *place_maxima(const op_call *c, size_t size) {
    const tensor x = *c->in[0], places = *c->in[1], y = *c->out[0];
    size_t room = tensor_count(&y), count = tensor_count(&x);
    for (size_t at = 0; at < count && !stop_due();)
        for (size_t end = min_size(at + LONGEST_PIECE, count); at < end; at++) {
            int64_t place = index_at(&places, at);
            if ((uint64_t)place >= room)
                return INVALID("index %" PRId64 " is out of range for a result of %zu elements",
                               place, room);
            copy_block(&y, (size_t)place, &x, at, size);
        }
    return NULL;
}

static linnet_status *run_unpool(const op_call *c) {
    size_t size = linnet_type_size(c->out[0]->type);
    clear_until_stop(c->out[0]->data, tensor_bytes(c->out[0]));
    /* A constant size lets each copy be one instruction. */
    return size == 4 ? place_maxima(c, 4) : size == 2 ? place_maxima(c, 2) : place_maxima(c, 8);
}

#define POOL(checker, own, fallback)                                                               \
    infer_pool, run_pool, OP_ANY_RANK,                                                             \
        .check = (checker),                                                                        \
        PARAMS(window_params, WINDOW_ATTRIBUTES, INT_OR(window_params, ceil_mode, 0),              \
               INT_OR(window_params, own, fallback))

const op *const pool_ops[] = {
    OP(AveragePool, 1, "T>T", TYPES_FLOAT, POOL(window_check, count_include_pad, 0)),
    OP(GlobalLpPool, 2, "T>T", TYPES_FLOAT, infer_global_norm, run_global_norm,
       .check = check_power, PARAMS(window_params, INT_OR(window_params, p, 2))),
    OP(LpPool, 2, "T>T", TYPES_FLOAT, POOL(check_power, p, 2)),
    OP(MaxPool, 1, "T>T?i", TYPES_FLOAT | TYPES_BYTE, POOL(window_check, storage_order, 0)),
    OP(MaxUnpool, 9, "Ti?i>T", TYPES_FLOAT, infer_unpool, run_unpool, .check = window_check,
       PARAMS(window_params, INTS(window_params, kernel_shape), INTS(window_params, strides),
              INTS(window_params, pads))),
    NULL,
};

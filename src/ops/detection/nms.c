/* NonMaxSuppression. It computes in float32, since rounding decides overlaps at the threshold. */
#include "ops/common.h"
#include "ops/reduce/heap.h"

enum { BOXES, SCORES, MOST_BOXES, OVERLAP_LIMIT, SCORE_LIMIT };

typedef struct {
    int64_t center_point_box;
} suppress_params;

typedef struct {
    float low[2], high[2], area;
} box;

typedef struct {
    size_t boxes, classes, most;
    float overlap_limit;
    candidate *heap;
    box *kept;
    int64_t (*chosen)[3];
    size_t chosen_count;
} suppression;

static linnet_status *check_suppress(const node *n) {
    int64_t form = ((const suppress_params *)n->params)->center_point_box;
    return form == 0 || form == 1 ? NULL : BAD_MODEL("center_point_box must be 0 or 1");
}

static linnet_status *infer_suppress(op_call *c) {
    const tensor *scores = c->in[SCORES];
    TRY(op_expect_rank(scores, 3, 3));
    TRY(expect_shape(c->in[BOXES],
                     &(tensor){.rank = 3, .dims = {scores->dims[0], scores->dims[2], 4}},
                     "the boxes"));
    for (size_t i = MOST_BOXES; i <= SCORE_LIMIT; i++)
        TRY(op_expect_scalar(c, i));
    set_shape(c->out[0], 2, (dim[]){dim_symbol(c->dims), 3});
    return NULL;
}

static inline float smaller(float a, float b) {
    return a < b ? a : b;
}
static inline float larger(float a, float b) {
    return a > b ? a : b;
}

static box box_at(const op_call *c, size_t index) {
    bool centred = ((const suppress_params *)c->params)->center_point_box;
    box b;
    for (size_t axis = 0; axis < 2; axis++) {
        float p = float_at(c->in[BOXES], 4 * index + axis),
              q = float_at(c->in[BOXES], 4 * index + axis + 2);
        b.low[axis] = centred ? p - q / 2 : smaller(p, q);
        b.high[axis] = centred ? p + q / 2 : larger(p, q);
    }
    b.area = (b.high[0] - b.low[0]) * (b.high[1] - b.low[1]);
    return b;
}

static bool overlaps_any(const box *a, const box *others, size_t count, float limit) {
    for (const box *b = others; b < others + count; b++) {
        float height = smaller(a->high[0], b->high[0]) - larger(a->low[0], b->low[0]),
              width = smaller(a->high[1], b->high[1]) - larger(a->low[1], b->low[1]);
        if (!(smaller(height, width) > 0))
            continue;
        float shared = height * width;
        if (shared / (a->area + b->area - shared) > limit)
            return true;
    }
    return false;
}

/* Keys and indices are inverted, so that the heap's top is the first of the highest scores. */
static size_t find_candidates(const op_call *c, const suppression *s, size_t row) {
    bool all = !c->in[SCORE_LIMIT];
    float limit = all ? 0 : float_at(c->in[SCORE_LIMIT], 0);
    const tensor scores = *c->in[SCORES];
    size_t count = 0;
    for (size_t start = row * s->boxes, at = start, end = start + s->boxes; at < end;) {
        at = all ? at : skip_low(&scores, at, end, 1, limit);
        for (size_t stop = min_size(at + SKIP_BLOCK, end); at < stop; at++) {
            float score = float_at(&scores, at);
            if (score > limit || all)
                s->heap[count++] = (candidate){~real_key(score), ~(at - start)};
        }
    }
    make_heap(s->heap, count);
    return count;
}

static linnet_status *choose_boxes(const op_call *c, suppression *s, size_t row) {
    size_t batch = row / s->classes, kept = 0;
    for (size_t left = find_candidates(c, s, row); left && kept < s->most && !stop_due(); left--) {
        size_t index = ~pop_worst(s->heap, left).index;
        box b = box_at(c, batch * s->boxes + index);
        if (overlaps_any(&b, s->kept, kept, s->overlap_limit))
            continue;
        s->kept[kept++] = b;
        NEED(region_grow(&c->run->temporary, &s->chosen, s->chosen_count, sizeof *s->chosen));
        int64_t *entry = s->chosen[s->chosen_count++];
        entry[0] = (int64_t)batch;
        entry[1] = (int64_t)(row % s->classes);
        entry[2] = (int64_t)index;
    }
    return NULL;
}

static linnet_status *run_suppress(const op_call *c) {
    const tensor *scores = c->in[SCORES];
    suppression s = {(size_t)scores->dims[2], (size_t)scores->dims[1]};
    if (c->in[MOST_BOXES] && tensor_count(scores))
        s.most = (size_t)clamp_int(int_at(c->in[MOST_BOXES], 0), 0, scores->dims[2]);
    if (c->in[OVERLAP_LIMIT])
        s.overlap_limit = float_at(c->in[OVERLAP_LIMIT], 0);
    if (!(s.overlap_limit >= 0 && s.overlap_limit <= 1))
        return INVALID("iou_threshold is %g, but must be from 0 to 1", (double)s.overlap_limit);
    if (s.most) {
        NEED(s.heap = REGION_NEW(&c->run->temporary, candidate, s.boxes));
        NEED(s.kept = REGION_NEW(&c->run->temporary, box, s.most));
        for (size_t row = 0; row < tensor_span(scores, 0, 2) && !stop_due(); row++)
            TRY(choose_boxes(c, &s, row));
    }
    c->out[0]->dims[0] = (int64_t)s.chosen_count;
    TRY(op_make_output(c, 0));
    if (s.chosen)
        memcpy(c->out[0]->data, s.chosen, s.chosen_count * sizeof *s.chosen);
    return NULL;
}

const op *const suppress_ops[] = {
    OP(NonMaxSuppression, 10, "FF?iFF>i", 0, infer_suppress, run_suppress, OP_MAKES_OUTPUTS,
       .check = check_suppress,
       PARAMS(suppress_params, INT_OR(suppress_params, center_point_box, 0))),
    NULL,
};

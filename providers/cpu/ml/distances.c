/* CDist. The points of B are transposed into panels: once if they are constant, and otherwise by
 * each task as it needs them. */
#include "ops/ml/distances.h"

#include "cpu/microkernels/ml/ml.h"
#include "cpu/registry.h"

#include <string.h>

/* A piece of a panel stays in the nearest caches while a band of rows passes over it. */
enum { PIECE_DEPTH = 128, BAND_ROWS = 128 };

typedef struct {
    const cpu_target *target;
    const distance_config *kernels;
    size_t size, width; /* the bytes of an element, and the points of a panel */
    char *panels;       /* null unless B is constant */
} distance_state;

typedef struct {
    size_t panels, items, tasks; /* an item is a band of rows with a panel */
} distance_plan;

static void pack_piece(const distance_state *s, const tensor *b, size_t panel, range piece,
                       char *out) {
    size_t depth = (size_t)b->dims[1], count = piece.end - piece.begin,
           points = min_size(s->width, (size_t)b->dims[0] - panel * s->width);
    const char *in = (const char *)b->data + (panel * s->width * depth + piece.begin) * s->size;
    if (points < s->width)
        memset(out, 0, count * s->kernels->panel_bytes);
    if (s->size == sizeof(float)) {
        transpose_floats(s->target->isa, (float *)out, s->width, in, depth, points, count);
        return;
    }
    for (size_t k = 0; k < count; k++)
        for (size_t i = 0; i < points; i++)
            memcpy(out + (k * s->width + i) * sizeof(double), in + (i * depth + k) * sizeof(double),
                   sizeof(double));
}

static char *packed_at(const distance_state *s, size_t depth, size_t panel, size_t k) {
    return s->panels + (panel * depth + k) * s->kernels->panel_bytes;
}

static void measure_item(const op_call *c, size_t first_row, size_t panel, char *scratch) {
    const distance_state *s = c->state;
    size_t depth = (size_t)c->in[0]->dims[1], columns = (size_t)c->out[0]->dims[1];
    bool roots = ((const distance_params *)c->params)->metric == METRIC_EUCLIDEAN;
    for (size_t k = 0; k < depth && !stop_due(); k += PIECE_DEPTH) {
        range piece = {k, min_size(k + PIECE_DEPTH, depth)};
        if (!s->panels)
            pack_piece(s, c->in[1], panel, piece, scratch);
        distance_strip strip = {
            .rows = min_size(BAND_ROWS, (size_t)c->out[0]->dims[0] - first_row),
            .columns = min_size(s->width, columns - panel * s->width),
            .depth = piece.end - k,
            .a = (const char *)c->in[0]->data + (first_row * depth + k) * s->size,
            .a_stride = depth,
            .panel = s->panels ? packed_at(s, depth, panel, k) : scratch,
            .y = (char *)c->out[0]->data + (first_row * columns + panel * s->width) * s->size,
            .y_stride = columns,
            .adds = k > 0,
            .roots = roots && piece.end == depth};
        (s->size == sizeof(float) ? s->kernels->of_floats : s->kernels->of_doubles)(&strip);
    }
}

static void measure_items(const op_call *c, range items, size_t thread) {
    size_t panels = ((const distance_plan *)c->plan)->panels;
    char *scratch = ((const distance_state *)c->state)->panels ? NULL : scratch_of(c, thread);
    for (size_t i = items.begin; i < items.end; i++)
        measure_item(c, i / panels * BAND_ROWS, i % panels, scratch);
}

static linnet_status *plan_distances(const op_call *c, step_needs *needs) {
    const distance_state *s = c->state;
    distance_plan *p = c->plan;
    size_t work = size_product(tensor_count(c->out[0]), (size_t)c->in[0]->dims[1]);
    p->panels = divide_up((size_t)c->out[0]->dims[1], s->width);
    p->items = divide_up((size_t)c->out[0]->dims[0], BAND_ROWS) * p->panels;
    p->tasks = task_count(c->team, p->items, work, PRODUCTS_PER_TASK);
    needs->declined = !work;
    needs->own_scratch = s->panels ? 0 : PIECE_DEPTH * s->kernels->panel_bytes;
    needs->flops = 3 * (double)work;
    return NULL;
}

static linnet_status *run_distances(const op_call *c) {
    const distance_plan *p = c->plan;
    run_in_parts(c, p->items, p->tasks, measure_items);
    return NULL;
}

static linnet_status *pack_points(compiler *cc, node *n, distance_state *s) {
    const tensor *b = &n->inputs[1]->t;
    size_t depth = (size_t)b->dims[1], panels = divide_up((size_t)b->dims[0], s->width);
    float *room;
    TRY(store_weights(cc, size_product(panels * depth, s->kernels->panel_bytes / sizeof(float)),
                      &room));
    s->panels = (char *)room;
    for (size_t panel = 0; must_pack(cc) && panel < panels && !stop_due(); panel++)
        pack_piece(s, b, panel, (range){0, depth}, packed_at(s, depth, panel, 0));
    release_packed(cc, n, 1);
    return check_stop();
}

static linnet_status *prepare_distances(compiler *cc, node *n, const kernel **chosen,
                                        const void **state) {
    static const kernel tuned = {NULL, sizeof(distance_plan), plan_distances, run_distances};
    const tensor *b = &n->inputs[1]->t;
    const distance_config *kernels = distance_config_for(cc->target.isa);
    distance_state *s = REGION_NEW(&cc->g->memory, distance_state, 1);
    NEED(*state = s);
    size_t size = linnet_type_size(b->type);
    *s = (distance_state){&cc->target, kernels, size, kernels->panel_bytes / size};
    *chosen = &tuned;
    /* A few points would be mostly padding. */
    bool packs = b->known && b->rank == 2 && b->dims[1] && (size_t)b->dims[0] >= s->width / 4;
    return packs ? pack_points(cc, n, s) : NULL;
}

const kernel_candidate distances_candidate = {"distances", "", NULL, prepare_distances};

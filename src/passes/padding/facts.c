#include "passes/padding/facts.h"

#include <math.h>
#include <string.h>

/* ---- Shapes ---- */

typedef struct {
    const graph *g;
    const tensor *inputs;
    bool is_unknown;
} size_lookup;

static int64_t size_of_symbol(void *context, dim symbol) {
    size_lookup *l = context;
    for (size_t i = 0; i < l->g->input_count; i++)
        for (int axis = 0; axis < l->g->inputs[i]->t.rank; axis++)
            if (l->g->inputs[i]->t.dims[axis] == symbol)
                return l->inputs[i].dims[axis];
    l->is_unknown = true;
    return 1;
}

int64_t size_for_inputs(const graph *g, const tensor *inputs, dim d) {
    size_lookup l = {g, inputs};
    int64_t size = dim_evaluate(&g->dims, d, size_of_symbol, &l);
    return l.is_unknown ? -1 : size;
}

tensor shape_for_inputs(const graph *g, const tensor *inputs, const value *v) {
    tensor t = {v->t.type, v->t.rank};
    for (int axis = 0; axis < t.rank; axis++)
        t.dims[axis] = size_for_inputs(g, inputs, v->t.dims[axis]);
    return t;
}

bool find_growing(fact *f) {
    if (f->real.rank < 0 || f->real.rank != f->padded.rank)
        return false;
    for (int axis = 0; axis < f->real.rank; axis++) {
        if (f->real.dims[axis] < 1 || f->padded.dims[axis] < f->real.dims[axis])
            return false;
        f->growing |= f->padded.dims[axis] > f->real.dims[axis] ? axis_bit(f, axis) : 0;
    }
    return true;
}

/* ---- Control values ---- */

/* The axes before the last along which this row of the padded value lies in the padding. */
static unsigned locate_row(const fact *f, size_t row, size_t *real_row) {
    unsigned outside = 0;
    size_t step = 1;
    *real_row = 0;
    for (int axis = f->real.rank - 2; axis >= 0; axis--) {
        size_t at = row % (size_t)f->padded.dims[axis];
        row /= (size_t)f->padded.dims[axis];
        outside |= at >= (size_t)f->real.dims[axis] ? axis_bit(f, axis) : 0;
        *real_row += at * step;
        step *= (size_t)f->real.dims[axis];
    }
    return outside;
}

span span_of(const tensor *t, size_t first, size_t count) {
    span s = {INFINITY, -INFINITY};
    double some[CHUNK];
    for (size_t done = 0; done < count; done += CHUNK) {
        size_t length = min_size(CHUNK, count - done);
        load_reals(some, t->type, t->data, first + done, 1, length);
        for (size_t i = 0; i < length; i++)
            s = isnan(some[i]) ? (span){-INFINITY, INFINITY}
                               : (span){fmin(s.least, some[i]), fmax(s.most, some[i])};
    }
    return s;
}

static bool is_zero(span s) {
    return s.least >= 0 && s.most <= 0;
}

static bool row_hides(linnet_type type, span real, span rest, bool inverted) {
    if (type != LINNET_BOOL)
        return rest.most <= HIDDEN_SCORE && real.most > LOW_SCORE;
    return inverted ? rest.least > 0 && real.least <= 0 : rest.most <= 0 && real.most > 0;
}

bool examine_control(fact *f, bool inverted) {
    size_t length = row_length(&f->real), longer = row_length(&f->padded),
           size = linnet_type_size(f->real.type);
    f->zero = f->growing;
    f->hides = f->growing & 1;
    for (size_t row = 0, at; row < tensor_count(&f->padded) / longer; row++) {
        unsigned outside = locate_row(f, row, &at);
        span real = span_of(&f->padded, row * longer, length);
        if (outside) {
            f->zero &= is_zero(real) ? ~0u : ~outside;
            continue;
        }
        if (memcmp((char *)f->padded.data + row * longer * size,
                   (char *)f->real.data + at * length * size, length * size) != 0)
            return false;
        span rest = span_of(&f->padded, row * longer + length, longer - length);
        f->zero &= is_zero(rest) ? ~0u : ~1u;
        f->hides &= row_hides(f->real.type, real, rest, inverted);
        f->may_mask |= real.least <= LOW_SCORE;
    }
    return true;
}

#include "ops/resample/resize.h"

static void add_sources(const resized_row *row, row_adder *add, int axis, size_t offset,
                        double weight) {
    while (axis < row->s->last && row->s->taps[axis] == 1)
        offset += row->chosen[axis++]->offset;
    if (axis == row->s->last) {
        add(row, offset, weight);
        return;
    }
    for (const pixel_tap *t = row->chosen[axis];
         t < row->chosen[axis] + row->s->taps[axis] &&
         !stop_due_at((size_t)(t - row->chosen[axis]), source_length(row->s));
         t++)
        if (t->weight != 0)
            add_sources(row, add, axis + 1, offset + t->offset, weight * t->weight);
}

void for_each_source(const resized_row *row, row_adder *add) {
    add_sources(row, add, 0, 0, 1);
}

static void add_any_row(const resized_row *row, size_t offset, double weight) {
    const tensor *x = row->s->call->in[0];
    double *sums = row->sums;
    for (size_t at = 0, length = source_length(row->s); at < length && !stop_due_at(at, 1);
         at += CHUNK) {
        size_t count = min_size(CHUNK, length - at);
        double values[CHUNK];
        load_reals(values, x->type, x->data, offset + at, 1, count);
        for (size_t i = 0; i < count; i++)
            sums[at + i] += weight * values[i];
    }
}

/* Integers take the nearest value that they can hold, since a cubic overshoots. */
static void round_to_type(double *y, size_t count, linnet_type type) {
    bool is_signed = type_in(type, TYPES_SIGNED);
    double span = ldexp(1, type == LINNET_BOOL ? 1 : (int)linnet_type_bits(type) - is_signed),
           low = is_signed ? -span : 0, high = span - 1;
    for (size_t i = 0; i < count; i++) {
        double x = y[i] < low ? low : y[i], rounder = copysign(0x1p52, x);
        x = x > high ? high : x;
        y[i] = fabs(x) < 0x1p52 ? x + rounder - rounder : x;
    }
}

void blend_any_row(const resized_row *row) {
    const resampler *s = row->s;
    const tensor *y = s->call->out[0];
    size_t length = (size_t)y->dims[s->last] * s->block, taps = s->taps[s->last], within = 0;
    const pixel_tap *table = s->tables[s->last];
    const double *sums = memset(row->sums, 0, (source_length(s) + s->block) * sizeof *sums);
    for_each_source(row, add_any_row);
    for (size_t at = 0; at < length && !stop_due_at(at / CHUNK, CHUNK * taps); at += CHUNK) {
        size_t count = min_size(CHUNK, length - at);
        double values[CHUNK];
        for (size_t i = 0; i < count; i++) {
            double sum = 0;
            for (const pixel_tap *t = table; t < table + taps; t++)
                sum += t->weight * sums[t->offset + within];
            values[i] = sum;
            if (++within < s->block)
                continue;
            within = 0;
            table += taps;
        }
        if (!type_in(y->type, TYPES_FLOAT))
            round_to_type(values, count, y->type);
        store_reals(y->type, y->data, row->first + at, values, count);
    }
}

static inline void pick_blocks(const resampler *s, char *out, const char *in, size_t size,
                               size_t bytes) {
    const pixel_tap *table = s->tables[s->last];
    for (size_t i = 0, count = (size_t)s->call->out[0]->dims[s->last]; i < count; i++)
        copy_bytes(out + i * bytes, in + table[i].offset * size, bytes);
}

static void pick_row(const resampler *s, char *out, size_t offset, size_t size) {
    const char *in = (const char *)s->call->in[0]->data + offset * size;
    /* A constant size lets each copy be one instruction. */
    if (size == 4 && s->block == 1)
        pick_blocks(s, out, in, 4, 4);
    else
        pick_blocks(s, out, in, size, size * s->block);
}

static void mark_outside(const resampler *s, char *out, size_t size, bool all) {
    for (size_t i = 0; i < (size_t)s->call->out[0]->dims[s->last]; i++)
        if (all || isnan(s->tables[s->last][i * s->taps[s->last]].weight))
            fill_elements(out + i * s->block * size, s->outside, size, s->block);
}

static void resample_rows(void *context, range part, size_t task) {
    const resampler *s = context;
    const tensor *y = s->call->out[0];
    size_t size = linnet_type_size(y->type), length = (size_t)y->dims[s->last] * s->block,
           index[MAX_RANK] = {0}, earlier = SIZE_MAX;
    resized_row row = {s, .sums = s->blend ? s->rows + task * (2 * source_length(s) + CACHE_LINE)
                                           : NULL};
    for (size_t axis = (size_t)s->last, rest = part.begin; axis--; rest /= (size_t)y->dims[axis])
        index[axis] = rest % (size_t)y->dims[axis];
    for (row.first = part.begin * length; row.first < part.end * length && !stop_due();
         row.first += length) {
        char *out = (char *)y->data + row.first * size;
        size_t offset = 0;
        bool outside = false;
        for (int axis = 0; axis < s->last; axis++) {
            row.chosen[axis] = s->tables[axis] + index[axis] * s->taps[axis];
            offset += row.chosen[axis]->offset;
            outside |= s->crops && isnan(row.chosen[axis]->weight);
        }
        if (!outside && s->blend)
            s->blend(&row);
        else if (!outside && offset == earlier)
            memcpy(out, out - length * size, length * size);
        else if (!outside)
            pick_row(s, out, offset, size);
        if (s->crops)
            mark_outside(s, out, size, outside);
        earlier = outside ? SIZE_MAX : offset;
        for (int axis = s->last; axis-- && ++index[axis] == (size_t)y->dims[axis];)
            index[axis] = 0;
    }
}

void resample(resampler *s, size_t tasks) {
    const tensor *y = s->call->out[0];
    size_t rows = tensor_span(y, 0, s->last);
    s->block = tensor_span(y, s->last + 1, y->rank);
    op_share(s->call, min_size(tasks, rows), rows, resample_rows, s);
}

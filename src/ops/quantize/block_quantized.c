/* com.microsoft's operators on weights that are quantised in blocks. */
#include "ops/quantize/block_quantized.h"

#include "ops/params.h"
#include "ops/quantize/quantized.h"

#include <inttypes.h>
#include <string.h>

static linnet_status *expect_between(const char *name, int64_t x, int64_t lowest, int64_t highest) {
    return x >= lowest && x <= highest
               ? NULL
               : BAD_MODEL("%s is %" PRId64 ", but must be from %" PRId64 " to %" PRId64, name, x,
                           lowest, highest);
}

static linnet_status *check_block_size(int64_t size) {
    return size >= 16 && size <= INT32_MAX && !(size & (size - 1))
               ? NULL
               : BAD_MODEL("block_size is %" PRId64 ", but must be a power of two from 16 up",
                           size);
}

linnet_status *check_block_matrix(int64_t depth, int64_t columns, int64_t block_size) {
    TRY(expect_between("K", depth, 0, INT32_MAX));
    TRY(expect_between("N", columns, 0, INT32_MAX));
    return check_block_size(block_size);
}

linnet_status *expect_length(const op_call *c, size_t input, size_t expected) {
    int64_t length = c->in[input] ? op_length(c, input) : -1;
    return length < 0 || (size_t)length == expected
               ? NULL
               : INVALID("input %zu has shape %s, but must have %zu elements", input,
                         shape_text(c->in[input]).text, expected);
}

linnet_status *multiply_by_columns(const op_call *c, size_t depth, const tensor *bias,
                                   column_reader *read) {
    const tensor *a = c->in[0], *y = c->out[0];
    size_t columns = (size_t)y->dims[y->rank - 1], rows = tensor_span(a, 0, a->rank - 1);
    double *weights = c->scratch, x[CHUNK];
    for (size_t column = 0; column < columns && !stop_due(); column++) {
        TRY(read(c, column, depth, weights));
        for (size_t row = 0; row < rows && !stop_due_at(row, depth); row++) {
            double total = bias ? real_at(bias, column) : 0;
            for (size_t k = 0; k < depth; k++) {
                if (k % CHUNK == 0)
                    load_reals(x, a->type, a->data, row * depth + k, 1, min_size(CHUNK, depth - k));
                total += x[k % CHUNK] * weights[k];
            }
            set_real(y, row * columns + column, total);
        }
    }
    return NULL;
}

/* ---- MatMulNBits ---- */

static linnet_status *check_nbits(const node *n) {
    const nbits_params *p = n->params;
    TRY(check_block_matrix(p->K, p->N, p->block_size));
    TRY(expect_between("bits", p->bits, 2, 8));
    return p->weight_prepacked ? UNSUPPORTED("weights packed for another device are not supported")
                               : NULL;
}

static linnet_status *check_nbits_types(const node *n) {
    const value *zero_points = n->inputs[NBITS_ZERO_POINTS];
    if (n->inputs[NBITS_WEIGHTS]->t.type != LINNET_UINT8)
        return BAD_MODEL("the weights must be uint8");
    return !zero_points || type_in(zero_points->t.type, TYPES_FLOAT | TYPE_BIT(LINNET_UINT8))
               ? NULL
               : BAD_MODEL("the zero points must be uint8 or floats");
}

static size_t block_count(const nbits_params *p) {
    return divide_up((size_t)p->K, (size_t)p->block_size);
}
static size_t packed_zero_point_bytes(const nbits_params *p) {
    return divide_up(block_count(p) * (size_t)p->bits, 8);
}

static linnet_status *infer_nbits(op_call *c) {
    const nbits_params *p = c->params;
    const tensor *zero_points = c->in[NBITS_ZERO_POINTS];
    size_t columns = (size_t)p->N, blocks = columns * block_count(p);
    if (c->in[0]->rank != UNKNOWN_RANK)
        TRY(matmul_shape(c->dims, c->in[0], &(tensor){.rank = 2, .dims = {p->K, p->N}}, false,
                         c->out[0]));
    TRY(op_expect_vector(c, NBITS_BIAS, p->N));
    /* Empty weights stand for zeros. */
    if (op_length(c, NBITS_WEIGHTS) <= 0)
        return NULL;
    TRY(expect_length(c, NBITS_WEIGHTS,
                      size_product(blocks, (size_t)(p->block_size * p->bits / 8))));
    TRY(expect_length(c, NBITS_SCALES, blocks));
    TRY(expect_length(c, NBITS_ZERO_POINTS,
                      zero_points && zero_points->type == LINNET_UINT8
                          ? columns * packed_zero_point_bytes(p)
                          : blocks));
    size_t padded = block_count(p) * (size_t)p->block_size;
    bool pads = c->in[NBITS_GROUPS] && op_length(c, NBITS_GROUPS) > p->K;
    return expect_length(c, NBITS_GROUPS, pads ? padded : (size_t)p->K);
}

float nbits_zero_point(const nbits_params *p, const tensor *zero_points, size_t column,
                       size_t block) {
    size_t bits = (size_t)p->bits;
    if (!zero_points)
        return (float)(1 << (bits - 1));
    if (zero_points->type != LINNET_UINT8)
        return (float)real_at(zero_points, column * block_count(p) + block);
    return (float)bit_field(zero_points->data,
                            column * packed_zero_point_bytes(p) * 8 + block * bits, bits);
}

static linnet_status *read_column(const op_call *c, size_t column, size_t depth, double *out) {
    const nbits_params *p = c->params;
    const tensor *groups = c->in[NBITS_GROUPS];
    size_t blocks = block_count(p), bits = (size_t)p->bits, latest = SIZE_MAX;
    double scale = 0, zero_point = 0;
    for (size_t k = 0; k < depth; k++) {
        size_t block = groups ? (size_t)int_at(groups, k) : k / (size_t)p->block_size;
        if (block >= blocks)
            return INVALID("g_idx holds %" PRId64 ", but there are %zu blocks", (int64_t)block,
                           blocks);
        if (block != latest) {
            scale = real_at(c->in[NBITS_SCALES], column * blocks + block);
            zero_point = nbits_zero_point(p, c->in[NBITS_ZERO_POINTS], column, block);
            latest = block;
        }
        size_t place = column * blocks * (size_t)p->block_size + k;
        out[k] = (bit_field(c->in[NBITS_WEIGHTS]->data, place * bits, bits) - zero_point) * scale;
    }
    return NULL;
}

static size_t nbits_scratch(const op_call *c) {
    return (size_t)((const nbits_params *)c->params)->K * sizeof(double);
}

static linnet_status *run_nbits(const op_call *c) {
    const nbits_params *p = c->params;
    return multiply_by_columns(c, tensor_count(c->in[NBITS_WEIGHTS]) ? (size_t)p->K : 0,
                               c->in[NBITS_BIAS], read_column);
}

/* ---- GatherBlockQuantized ---- */

enum { TABLE, INDICES, TABLE_SCALES, TABLE_ZERO_POINTS };

typedef struct {
    int64_t bits, block_size, gather_axis, quantize_axis;
} table_params;

/* The table as its elements are numbered: uint8 holds several along the last axis. */
typedef struct {
    tensor quantized;
    int gathered, blocked;
    int64_t per_byte;
} table;

static linnet_status *table_of(const op_call *c, table *t) {
    const table_params *p = c->params;
    bool bytes = c->in[TABLE]->type == LINNET_UINT8;
    *t = (table){*c->in[TABLE], .per_byte = bytes ? 8 / p->bits : 1};
    TRY(op_axis(c, p->gather_axis, t->quantized.rank, &t->gathered));
    TRY(op_axis(c, p->quantize_axis, t->quantized.rank, &t->blocked));
    dim *last = &t->quantized.dims[t->quantized.rank - 1];
    *last = dim_mul(c->dims, *last, t->per_byte);
    if (t->per_byte > 1)
        t->quantized.type = p->bits == 4 ? LINNET_UINT4 : LINNET_UINT2;
    return NULL;
}

static linnet_status *check_table(const node *n) {
    const table_params *p = n->params;
    if (p->bits != 2 && p->bits != 4 && p->bits != 8)
        return BAD_MODEL("bits is %" PRId64 ", but must be 2, 4 or 8", p->bits);
    return p->block_size ? check_block_size(p->block_size) : NULL;
}

static linnet_status *check_table_scales(const op_call *c, const table *t) {
    int64_t block = ((const table_params *)c->params)->block_size;
    const tensor *scales = c->in[TABLE_SCALES], *zero_points = c->in[TABLE_ZERO_POINTS];
    int rank = t->quantized.rank;
    bool fits = scales->rank == rank && (!zero_points || zero_points->rank == rank);
    for (int axis = 0; fits && axis < rank; axis++) {
        dim size = t->quantized.dims[axis], own = scales->dims[axis];
        if (axis == t->blocked)
            fits = !dims_conflict(own, block ? dim_div_up(c->dims, size, block) : 1);
        else
            fits = own == 1 || !dims_conflict(own, size);
        fits &= !zero_points ||
                !dims_conflict(zero_points->dims[axis],
                               dim_div_up(c->dims, own, axis + 1 < rank ? 1 : t->per_byte));
    }
    return fits
               ? NULL
               : INVALID("scales of shape %s, or their zero points, do not fit a table of shape %s",
                         shape_text(scales).text, shape_text(&t->quantized).text);
}

static linnet_status *infer_table(op_call *c) {
    table t;
    tensor *y = c->out[0];
    TRY(table_of(c, &t));
    TRY(check_table_scales(c, &t));
    y->rank = 0;
    TRY(op_append_dims(y, &t.quantized, 0, t.gathered));
    TRY(op_append_dims(y, c->in[INDICES], 0, c->in[INDICES]->rank));
    return op_append_dims(y, &t.quantized, t.gathered + 1, t.quantized.rank);
}

/* The scales of the elements from `index` on, within one row of the table. */
static scale_run table_run_at(const op_call *c, const table *t, size_t index, size_t limit) {
    const tensor *scales = c->in[TABLE_SCALES];
    size_t block = (size_t)((const table_params *)c->params)->block_size, stride = 1;
    scale_run run = {0, limit};
    for (int last = t->quantized.rank - 1, axis = last; axis >= 0; axis--) {
        size_t size = (size_t)t->quantized.dims[axis], place = index % size,
               sharing = axis == t->blocked ? block : 1;
        if (scales->dims[axis] == 1)
            sharing = size;
        if (axis == last) {
            run.step = sharing == 1;
            run.count = min_size(min_size(limit, size - place),
                                 run.step ? SIZE_MAX : sharing - place % sharing);
        }
        run.first += place / sharing * stride;
        stride *= (size_t)scales->dims[axis];
        index /= size;
    }
    return run;
}

static void load_zero_points(const op_call *c, const table *t, scale_run run, double *out) {
    const tensor *zero_points = c->in[TABLE_ZERO_POINTS], *scales = c->in[TABLE_SCALES];
    if (zero_points) {
        size_t row = (size_t)scales->dims[scales->rank - 1],
               first = run.first / row * round_up(row, (size_t)t->per_byte) + run.first % row;
        load_reals(out, t->quantized.type, zero_points->data, first, run.step,
                   run.step ? run.count : 1);
        return;
    }
    double middle = c->in[TABLE]->type == LINNET_UINT8 ? 1 << (8 / t->per_byte - 1) : 0;
    for (size_t i = 0; i < run.count; i++)
        out[i] = middle;
}

static void copy_dequantized(const op_call *c, const table *t, size_t to, size_t from,
                             size_t count) {
    const tensor *scales = c->in[TABLE_SCALES];
    double x[CHUNK], scale[CHUNK], zero_point[CHUNK];
    scale_run run;
    for (size_t at = 0; at < count; at += run.count) {
        run = table_run_at(c, t, from + at, min_size(CHUNK, count - at));
        load_reals(x, t->quantized.type, t->quantized.data, from + at, 1, run.count);
        load_reals(scale, scales->type, scales->data, run.first, run.step,
                   run.step ? run.count : 1);
        load_zero_points(c, t, run, zero_point);
        for (size_t i = 0; i < run.count; i++)
            x[i] = (x[i] - zero_point[run.step ? i : 0]) * scale[run.step ? i : 0];
        store_reals(c->out[0]->type, c->out[0]->data, to + at, x, run.count);
    }
}

static linnet_status *run_table(const op_call *c) {
    table t;
    TRY(table_of(c, &t));
    lanes l = lanes_of(&t.quantized, t.gathered, t.gathered + 1);
    size_t count = tensor_count(c->in[INDICES]), bytes = type_bytes(c->out[0]->type, l.inner);
    for (size_t i = 0; i < l.outer * count && !stop_due_at(i, l.inner + 8); i++) {
        int64_t index = int_at(c->in[INDICES], i % count);
        size_t place = (size_t)index + (index < 0 ? l.size : 0);
        /* Unlike Gather, this operator is defined to give zeros for an index out of range. */
        if (place >= l.size)
            memset((char *)c->out[0]->data + i * bytes, 0, bytes);
        else
            copy_dequantized(c, &t, i * l.inner, (i / count * l.size + place) * l.inner, l.inner);
    }
    return NULL;
}

static linnet_type table_result_type(const node *n) {
    return n->inputs[TABLE_SCALES]->t.type;
}

const op *const block_ops[] = {
    OP(GatherBlockQuantized, 1, "Tif?T>R", TYPES_BYTE | TYPES_PACKED | TYPES_FLOAT8, infer_table,
       run_table, .check = check_table, .result_type = table_result_type, MICROSOFT,
       PARAMS(table_params, INT_OR(table_params, bits, 4), INT_OR(table_params, block_size, 128),
              INT_OR(table_params, gather_axis, 0), INT_OR(table_params, quantize_axis, 1))),
    OP(MatMulNBits, 1, "T*T?*IT>T", TYPES_FLOAT, infer_nbits, run_nbits, OP_ANY_RANK,
       .check = check_nbits, .set_types = check_nbits_types, .scratch_size = nbits_scratch,
       MICROSOFT,
       PARAMS(nbits_params, INT_REQUIRED(nbits_params, K), INT_REQUIRED(nbits_params, N),
              INT_OR(nbits_params, bits, 4), INT_REQUIRED(nbits_params, block_size),
              INT_OR(nbits_params, accuracy_level, 0), INT_OR(nbits_params, weight_prepacked, 0))),
    NULL,
};

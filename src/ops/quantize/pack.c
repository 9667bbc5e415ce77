/* Pack and Unpack: small codes to and from a stream of bits along one axis. */
#include "ops/params.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    int64_t axis, bits, radix, group_size, output_type;
} pack_params;

/* `size` digits of base `radix` make a number of `width` bits. */
typedef struct {
    uint64_t radix;
    int64_t size, width;
} grouping;

/* The width is 0 if the attributes are not valid. */
static grouping grouping_of(const pack_params *p) {
    if (p->bits >= 1 && p->bits <= 8 && !p->radix && !p->group_size)
        return (grouping){(uint64_t)1 << p->bits, 1, p->bits};
    grouping g = {(uint64_t)p->radix, p->group_size};
    int64_t numbers = 1;
    if (p->bits || p->radix < 2 || p->radix > 256 || p->group_size < 1)
        return g;
    for (int64_t i = 0; i < g.size; i++)
        if (__builtin_mul_overflow(numbers, p->radix, &numbers))
            return g;
    g.width = 64 - __builtin_clzll((uint64_t)numbers - 1);
    return g;
}

static linnet_status *check_grouping(const node *n) {
    return grouping_of(n->params).width
               ? NULL
               : BAD_MODEL("it needs either bits from 1 to 8, or a radix from 2 to 256 and a "
                           "group_size whose power fits in int64");
}

static linnet_type packed_type(const node *n) {
    int64_t type = ((const pack_params *)n->params)->output_type;
    return type == LINNET_UINT8 || type == LINNET_UINT32 ? (linnet_type)type : LINNET_UNDEFINED;
}

static dim word_count(const op_call *c, dim codes, linnet_type word) {
    grouping g = grouping_of(c->params);
    return dim_div_up(c->dims, dim_mul(c->dims, dim_div_up(c->dims, codes, g.size), g.width),
                      (dim)linnet_type_bits(word));
}

static linnet_status *packed_axis(const op_call *c, int *axis) {
    return op_axis(c, ((const pack_params *)c->params)->axis, c->in[0]->rank, axis);
}

static linnet_status *infer_pack(op_call *c) {
    int axis;
    TRY(packed_axis(c, &axis));
    tensor_copy_shape(c->out[0], c->in[0]);
    c->out[0]->dims[axis] = word_count(c, c->in[0]->dims[axis], c->out[0]->type);
    return NULL;
}

static linnet_status *infer_unpack(op_call *c) {
    int axis;
    TRY(packed_axis(c, &axis));
    TRY(op_expect_scalar(c, 1));
    tensor_copy_shape(c->out[0], c->in[0]);
    dim count = op_has_sizes(c, 1) ? op_size_at(c, 1, 0) : dim_symbol(c->dims);
    c->out[0]->dims[axis] = count;
    if (dim_is_symbolic(count) ||
        (count >= 0 && count <= INT64_MAX >> 8 &&
         !dims_conflict(word_count(c, count, c->in[0]->type), c->in[0]->dims[axis])))
        return NULL;
    return INVALID("axis %d of shape %s does not hold %" PRId64 " codes", axis,
                   shape_text(c->in[0]).text, count);
}

/* One lane of words, as bits. Words are little-endian, like the host. */
typedef struct {
    uint8_t *first;
    size_t word_bytes, stride, bit;
} bit_stream;

static bit_stream stream_of(const tensor *words, int axis, size_t lane) {
    lanes l = lanes_of(words, axis, axis + 1);
    size_t size = linnet_type_size(words->type);
    return (bit_stream){(uint8_t *)words->data + lane_start(l, lane) * size, size, l.inner * size};
}

static uint8_t *next_byte(const bit_stream *s) {
    return s->first + s->bit / 8 / s->word_bytes * s->stride + s->bit / 8 % s->word_bytes;
}

static linnet_status *pack_lane(grouping g, const uint8_t *codes, lanes l, bit_stream s) {
    for (size_t first = 0; first < l.size && !stop_due_at(first, (size_t)g.size);
         first += (size_t)g.size) {
        uint64_t number = 0;
        for (size_t i = min_size(first + (size_t)g.size, l.size); i-- > first;) {
            if (codes[i * l.inner] >= g.radix)
                return INVALID("code %d is not below %" PRIu64, codes[i * l.inner], g.radix);
            number = number * g.radix + codes[i * l.inner];
        }
        for (int64_t i = 0; i < g.width; i++, s.bit++)
            *next_byte(&s) |= (uint8_t)((number >> i & 1) << s.bit % 8);
    }
    return NULL;
}

static linnet_status *run_pack(const op_call *c) {
    int axis;
    TRY(packed_axis(c, &axis));
    lanes l = lanes_of(c->in[0], axis, axis + 1);
    clear_until_stop(c->out[0]->data, tensor_bytes(c->out[0]));
    for (size_t lane = 0; lane < l.outer * l.inner && !stop_due_at(lane, l.size); lane++)
        TRY(pack_lane(grouping_of(c->params), (const uint8_t *)c->in[0]->data + lane_start(l, lane),
                      l, stream_of(c->out[0], axis, lane)));
    return NULL;
}

static void unpack_lane(grouping g, uint8_t *codes, lanes l, bit_stream s) {
    for (size_t first = 0; first < l.size && !stop_due_at(first, (size_t)g.size);
         first += (size_t)g.size) {
        uint64_t number = 0;
        for (int64_t i = 0; i < g.width; i++, s.bit++)
            number |= (uint64_t)(*next_byte(&s) >> s.bit % 8 & 1) << i;
        for (size_t i = first; i < min_size(first + (size_t)g.size, l.size); i++, number /= g.radix)
            codes[i * l.inner] = (uint8_t)(number % g.radix);
    }
}

static linnet_status *run_unpack(const op_call *c) {
    int axis;
    TRY(packed_axis(c, &axis));
    lanes l = lanes_of(c->out[0], axis, axis + 1);
    for (size_t lane = 0; lane < l.outer * l.inner && !stop_due_at(lane, l.size); lane++)
        unpack_lane(grouping_of(c->params), (uint8_t *)c->out[0]->data + lane_start(l, lane), l,
                    stream_of(c->in[0], axis, lane));
    return NULL;
}

static linnet_type code_type(const node *n) {
    (void)n;
    return LINNET_UINT8;
}

#define GROUPING                                                                                   \
    INT_OR(pack_params, axis, -1), INT_OR(pack_params, bits, 0), INT_OR(pack_params, radix, 0),    \
        INT_OR(pack_params, group_size, 0)

const op *const code_ops[] = {
    OP(Pack, 29, "T>R", TYPE_BIT(LINNET_UINT8), infer_pack, run_pack, .check = check_grouping,
       .result_type = packed_type,
       PARAMS(pack_params, GROUPING, INT_OR(pack_params, output_type, LINNET_UINT8))),
    OP(Unpack, 29, "Ti>R", TYPE_BIT(LINNET_UINT8) | TYPE_BIT(LINNET_UINT32), infer_unpack,
       run_unpack, .check = check_grouping, .result_type = code_type,
       PARAMS(pack_params, GROUPING)),
    NULL,
};

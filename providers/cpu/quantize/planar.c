/* IntegerConv with too few filters for a panel. Its sums are short enough to be exact in float32.
 */
#include "cpu/conv/planar.h"

#include "cpu/quantize/gemm.h"
#include "cpu/registry.h"

#include <string.h>

typedef struct {
    planar_state planar;
    integer_weights shared;
} integer_planar_state;

static void read_bytes(const op_call *c, float *y, size_t first, size_t count) {
    const tensor *x = c->in[LINEAR_INPUT], *zero_point = c->in[INTEGER_INPUT_ZERO_POINT];
    const quantized_operand bytes = {
        (const uint8_t *)x->data + first,
        x->type,
        {.scale = 1, .zero_point = zero_point ? (int32_t)int_at(zero_point, 0) : 0},
        1};
    quantize_config_for(((const planar_state *)c->state)->isa)->dequantize(y, &bytes, count);
}

static const int32_t *to_integers(float *sums, size_t count) {
    typedef float floats __attribute__((vector_size(16), aligned(4), may_alias));
    typedef int32_t integers __attribute__((vector_size(16), aligned(4), may_alias));
    memset(sums + count, 0, sizeof(floats));
    for (size_t at = 0; at < count; at += 4)
        *(integers *)(sums + at) = __builtin_convertvector(*(const floats *)(sums + at), integers);
    return (const int32_t *)sums;
}

static void write_results(const op_call *c, float *sums, size_t first, size_t pixels) {
    requantization f = requantization_for(c);
    f.sums = to_integers(sums, pixels * f.stride);
    f.rows = pixels;
    /* If all columns are treated alike, several pixels make a row that fills its vectors. */
    while (!f.offsets && !f.scales && !f.bias && f.rows % 2 == 0) {
        f.rows /= 2;
        f.stride *= 2;
    }
    f.columns = f.sums_stride = f.stride;
    requantize_part(&((const integer_planar_state *)c->state)->shared, f,
                    &((const linear_params *)c->params)->activation, first, 0);
}

static bool accepts_integer_planar(const cpu_target *target, const node *n) {
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    return has_exact_float_sums(n) && suits_planes(n) &&
           (size_t)w->dims[0] <= planar_config_for(target->isa)->lanes / 2;
}

static linnet_status *prepare_integer_planar(compiler *cc, node *n, const kernel **chosen,
                                             const void **state) {
    integer_planar_state *s = REGION_NEW(&cc->g->memory, integer_planar_state, 1);
    float *packed;
    NEED(*state = s);
    TRY(prepack_integers(cc, NULL, &s->shared));
    TRY(store_weights(cc, tensor_count(&n->inputs[LINEAR_WEIGHTS]->t), &packed));
    if (must_pack(cc))
        pack_as_floats(n, packed, NULL);
    release_packed(cc, n, LINEAR_WEIGHTS);
    s->planar = (planar_state){cc->target.isa, packed, read_bytes, write_results};
    *chosen = &planar_kernel;
    return NULL;
}

const kernel_candidate integer_planar_candidate = {
    "integer_planar",
    "constant weights, stride 1, few channels, and filters that fit in half a vector",
    accepts_integer_planar, prepare_integer_planar};

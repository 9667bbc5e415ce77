/* float32 RotaryEmbedding and MRotaryEmbedding. */
#include "cpu/attention/rotary.h"
#include "cpu/registry.h"

#include <string.h>

void rotate_floats(const rotary_config *kernels, const rotation *r, size_t row, float *y,
                   const float *x) {
    size_t pairs = (size_t)r->pairs;
    kernels->rotate(y, x, floats_of(r->cos) + row * pairs, floats_of(r->sin) + row * pairs, pairs,
                    r->interleaved);
}

static linnet_status *plan_rotary(const op_call *c, step_needs *needs) {
    needs->overwrite = 1;
    needs->flops = 3.0 * (double)tensor_count(c->out[0]);
    TRY(describe_rotary(c, c->plan));
    needs->scratch = size_product(mixed_table_size(c->plan), sizeof(float));
    return NULL;
}

static void rotary_part(const op_call *c, range heads, size_t thread) {
    const rotary_layer *l = c->plan;
    size_t width = (size_t)l->width, turned = 2 * (size_t)l->rotation.pairs;
    for (size_t head = heads.begin; head < heads.end; head++) {
        float *y = (float *)c->out[0]->data + head * width;
        const float *x = floats_of(c->in[0]) + head * width;
        rotate_floats(c->state, &l->rotation, rotary_row(l, head), y, x);
        if (turned < width && y != x)
            memcpy(y + turned, x + turned, (width - turned) * sizeof(float));
    }
    (void)thread;
}

static linnet_status *run_rotary(const op_call *c) {
    rotary_layer l = *(const rotary_layer *)c->plan;
    size_t count = tensor_count(c->out[0]), heads = count / (size_t)l.width;
    tensor mixed[2];
    TRY(prepare_rotation(c, &l, LINNET_FLOAT32, mixed));
    op_call prepared = *c;
    prepared.plan = &l;
    run_in_parts(&prepared, heads, task_count(c->team, heads, count, ELEMENTS_PER_TASK),
                 rotary_part);
    return NULL;
}

static linnet_status *prepare_rotary(compiler *cc, node *n, const kernel **chosen,
                                     const void **state) {
    static const kernel rotary = {"vector", sizeof(rotary_layer), plan_rotary, run_rotary};
    (void)n;
    *chosen = &rotary;
    *state = rotary_config_for(cc->target.isa);
    return NULL;
}

const kernel_candidate rotary_candidate = {"rotary", "float32", accepts_float32, prepare_rotary};

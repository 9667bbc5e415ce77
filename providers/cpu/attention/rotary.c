/* float32 RotaryEmbedding. */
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
    return describe_rotary(c, c->plan);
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
    const rotary_layer *l = c->plan;
    size_t count = tensor_count(c->out[0]), heads = count / (size_t)l->width;
    TRY(check_rotary_positions(l));
    run_in_parts(c, heads, task_count(c->team, heads, count, ELEMENTS_PER_TASK), rotary_part);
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

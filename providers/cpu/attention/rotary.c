/* RotaryEmbedding and MRotaryEmbedding, with tables of float32. */
#include "cpu/attention/rotary.h"
#include "cpu/registry.h"
#include "ops/built.h"
#include "ops/rows.h"

#include <string.h>

void rotate_floats(const rotary_config *kernels, const rotation *r, size_t row, float *y,
                   const float *x) {
    size_t pairs = (size_t)r->pairs;
    kernels->rotate(y, x, floats_of(r->cos) + row * pairs, floats_of(r->sin) + row * pairs, pairs,
                    r->interleaved);
}

static bool is_narrow(const op_call *c) {
    return IS_BUILT(pass_narrow_rotations) && c->in[0]->type != LINNET_FLOAT32;
}

static linnet_status *plan_rotary(const op_call *c, step_needs *needs) {
    needs->overwrite = 1;
    needs->flops = 3.0 * (double)tensor_count(c->out[0]);
    TRY(describe_rotary(c, c->plan));
    size_t bytes = size_product((size_t)((const rotary_layer *)c->plan)->width, sizeof(float));
    needs->own_scratch = is_narrow(c) ? size_product(rows_in_band(bytes), bytes) : 0;
    needs->scratch = size_product(mixed_table_size(c->plan), sizeof(float));
    return NULL;
}

static void rotate_heads(const op_call *c, range heads, float *y, const float *x) {
    const rotary_layer *l = c->plan;
    size_t width = (size_t)l->width, turned = 2 * (size_t)l->rotation.pairs;
    for (size_t head = heads.begin; head < heads.end; head++, x += width, y += width) {
        rotate_floats(rotary_config_for(isa_of(c)), &l->rotation, rotary_row(l, head), y, x);
        if (turned < width && y != x)
            memcpy(y + turned, x + turned, (width - turned) * sizeof(float));
    }
}

static void rotary_part(const op_call *c, range heads, size_t thread) {
    size_t width = (size_t)((const rotary_layer *)c->plan)->width;
    if (!is_narrow(c)) {
        rotate_heads(c, heads, (float *)c->out[0]->data + heads.begin * width,
                     floats_of(c->in[0]) + heads.begin * width);
        return;
    }
    const half_config *halves = half_config_for(isa_of(c));
    float *wide = scratch_of(c, thread);
    for (size_t head = heads.begin, count; head < heads.end; head += count) {
        count = min_size(rows_in_band(width * sizeof *wide), heads.end - head);
        halves->widen(c->in[0]->type, wide, (const uint16_t *)c->in[0]->data + head * width,
                      count * width);
        rotate_heads(c, (range){head, head + count}, wide, wide);
        halves->narrow(c->in[0]->type, (uint16_t *)c->out[0]->data + head * width, wide,
                       count * width);
    }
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

/* In either domain, the third input is a table. */
static bool accepts_rotary(const cpu_target *target, const node *n) {
    (void)target;
    return n->inputs[2]->t.type == LINNET_FLOAT32;
}

const kernel_candidate rotary_candidate = {
    "rotary", "tables of float32", accepts_rotary,
    .kernel = &(const kernel){"vector", sizeof(rotary_layer), plan_rotary, run_rotary}};

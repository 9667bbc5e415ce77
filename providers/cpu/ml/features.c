/* The operators that prepare features, on rows of float32. */
#include "ops/ml/features.h"
#include "cpu/ml/row_blocks.h"
#include "cpu/registry.h"

#include <math.h>

/* Shorter rows are quicker in a plain loop than through a kernel. */
enum { LONG_ROW = 16 };

typedef struct {
    instruction_set isa;
    block_function *function;
} feature_state;

static float largest_of(const float *x, size_t count) {
    float largest = -INFINITY;
    for (size_t i = 0; i < count; i++)
        largest = x[i] > largest ? x[i] : largest;
    return largest;
}

static void normalize_block(const op_call *c, range rows, void *scratch) {
    instruction_set isa = ((const feature_state *)c->state)->isa;
    int kind = ((const feature_params *)c->params)->norm;
    size_t width = row_width(c);
    for (size_t row = rows.begin; row < rows.end; row++) {
        const float *x = floats_of(c->in[0]) + row * width;
        float total = kind == NORM_MAX  ? largest_of(x, width)
                      : kind == NORM_L1 ? absolute_sum(x, width)
                                        : dot_product(x, x, width),
              norm = kind == NORM_L2 ? sqrtf(total) : total;
        /* Outside this range a sum may have overflowed, or lost its digits. */
        if (fabsf(total) > 1e-30f && fabsf(total) < 1e30f)
            apply_binary(isa, BINARY_DIVIDE, (float *)c->out[0]->data + row * width, x, 1, &norm, 0,
                         width);
        else
            normalize_features(c, row);
    }
    (void)scratch;
}

static void scale_block(const op_call *c, range rows, void *scratch) {
    instruction_set isa = ((const feature_state *)c->state)->isa;
    const feature_params *p = c->params;
    size_t width = row_width(c), offset_step = p->offset.count > 1, scale_step = p->scale.count > 1;
    for (size_t row = rows.begin; row < rows.end; row++) {
        const float *x = floats_of(c->in[0]) + row * width;
        float *y = (float *)c->out[0]->data + row * width;
        if (width >= LONG_ROW) {
            apply_binary(isa, BINARY_SUBTRACT, y, x, 1, p->offset.at, offset_step, width);
            apply_binary(isa, BINARY_MULTIPLY, y, y, 1, p->scale.at, scale_step, width);
            continue;
        }
        for (size_t i = 0; i < width; i++)
            y[i] = (x[i] - p->offset.at[i * offset_step]) * p->scale.at[i * scale_step];
    }
    (void)scratch;
}

static void impute_block(const op_call *c, range rows, void *scratch) {
    const feature_params *p = c->params;
    const float *x = c->in[0]->data, *values = p->imputed_value_floats.at;
    float *y = c->out[0]->data, gap = p->replaced_value_float;
    size_t width = row_width(c), step = p->imputed_value_floats.count > 1;
    for (size_t at = rows.begin * width; at < rows.end * width; at += width)
        if (isnan(gap))
            for (size_t i = 0; i < width; i++)
                y[at + i] = isnan(x[at + i]) ? values[i * step] : x[at + i];
        else
            for (size_t i = 0; i < width; i++)
                y[at + i] = x[at + i] == gap ? values[i * step] : x[at + i];
    (void)scratch;
}

static void binarize_block(const op_call *c, range rows, void *scratch) {
    static const float outcomes[] = {0, 1};
    const float *x = c->in[0]->data;
    float *y = c->out[0]->data, threshold = ((const feature_params *)c->params)->threshold;
    for (size_t at = rows.begin * row_width(c), end = rows.end * row_width(c); at < end; at++)
        y[at] = outcomes[x[at] > threshold];
    (void)scratch;
}

static linnet_status *plan_features(const op_call *c, step_needs *needs) {
    needs->declined = c->in[0]->rank < 1 || c->in[0]->rank > 2;
    if (needs->declined)
        return NULL;
    block_function *function = ((const feature_state *)c->state)->function;
    return plan_blocks(c, (block_plan){function, SIZE_MAX, .row_work = 8 * row_width(c)}, needs);
}

static linnet_status *prepare_features(compiler *cc, node *n, const kernel **chosen,
                                       const void **state) {
    static const kernel by_rows = {"rows", sizeof(block_plan), plan_features, run_blocks};
    static const struct {
        const char *name;
        block_function *function;
    } all[] = {{"Binarizer", binarize_block},
               {"Imputer", impute_block},
               {"Normalizer", normalize_block},
               {"Scaler", scale_block}};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        if (!node_is_in(n, "ai.onnx.ml", all[i].name))
            continue;
        feature_state s = {cc->target.isa, all[i].function};
        NEED(*state = region_copy(&cc->g->memory, &s, 1, sizeof s));
        *chosen = &by_rows;
    }
    return NULL;
}

const kernel_candidate features_candidate = {"features", "float32", accepts_float32,
                                             prepare_features};

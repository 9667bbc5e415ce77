/* com.microsoft's operators for hyper-connections, where a token has several residual streams:
 * BranchwiseRMSNorm, HyperConnectionPreMix and HyperConnectionPostMix. */
#include "ops/common.h"
#include "ops/expect_shape.h"
#include "ops/norm/gated_norms.h"

typedef struct {
    int64_t num_branches;
    float epsilon, reduction_scale;
} branch_params;

/* The first input, as [..., branch, width] or with those two axes as one. */
typedef struct {
    tensor tokens; /* the shape before them */
    dim branches, width;
} streams;

static linnet_status *describe_streams(const op_call *c, streams *s) {
    const tensor *x = c->in[0];
    int64_t branches = ((const branch_params *)c->params)->num_branches;
    int axes = branches ? 1 : 2;
    TRY(op_expect_rank(x, axes, MAX_RANK));
    *s = (streams){*x, branches ? branches : x->dims[x->rank - 2], x->dims[x->rank - 1]};
    s->tokens.rank -= axes;
    return branches ? split_into_heads(c, x, "num_branches", branches, &s->width) : NULL;
}

/* Whether `t` has this shape for each token. */
static bool has_for_each(const tensor *t, const streams *s, tensor each) {
    tensor shape = s->tokens;
    if (shape.rank + each.rank > MAX_RANK)
        return false;
    for (int axis = 0; axis < each.rank; axis++)
        shape.dims[shape.rank++] = each.dims[axis];
    return shape_fits(t, shape);
}

static linnet_status *misfit(const op_call *c, size_t input, const char *name) {
    return INVALID("%s has shape %s, which does not fit streams of shape %s", name,
                   shape_text(c->in[input]).text, shape_text(c->in[0]).text);
}

/* A gate is one number for each stream, or one for each element. */
static linnet_status *check_gates(const op_call *c, const streams *s, size_t input,
                                  const char *name) {
    const tensor *t = c->in[input];
    return has_for_each(t, s, SHAPE(s->branches)) || has_for_each(t, s, SHAPE(s->branches, 1)) ||
                   has_for_each(t, s, SHAPE(s->branches, s->width)) || shape_fits(t, *c->in[0])
               ? NULL
               : misfit(c, input, name);
}

static double gate_at(const tensor *gates, bool is_for_each, size_t stream, size_t width,
                      size_t i) {
    return number_at(gates, is_for_each ? stream * width + i : stream);
}

typedef struct {
    const op_call *call;
    size_t branches, width;
} branch_job;

static linnet_status *run_tokens(const op_call *c, share_function *function) {
    streams s;
    TRY(describe_streams(c, &s));
    size_t tokens = tensor_count(&s.tokens);
    op_share(c, op_tasks(c, tokens, tensor_count(c->in[0])), tokens, function,
             &(branch_job){c, (size_t)s.branches, (size_t)s.width});
    return NULL;
}

static linnet_status *infer_norm(op_call *c) {
    const tensor *scale = c->in[1];
    streams s;
    TRY(describe_streams(c, &s));
    if (scale && !shape_fits(scale, SHAPE(s.width)) &&
        !shape_fits(scale, SHAPE(s.branches, s.width)) &&
        !shape_fits(scale, SHAPE(dim_mul(c->dims, s.branches, s.width))))
        return misfit(c, 1, "scale");
    return infer_same_shape(c);
}

static void normalize_tokens(void *context, range tokens, size_t task) {
    const branch_job *job = context;
    const op_call *c = job->call;
    const tensor *x = c->in[0], *scale = c->in[1];
    size_t width = job->width, scales = scale ? tensor_count(scale) : 1;
    for (size_t stream = tokens.begin * job->branches;
         stream < tokens.end * job->branches && !stop_due_at(stream, 4 * width); stream++) {
        size_t first = stream * width, first_scale = first % scales;
        double factor =
            inverse_rms(x, first, width, 1, ((const branch_params *)c->params)->epsilon);
        for (size_t i = 0; i < width; i++)
            set_number(c->out[0], first + i,
                       number_at(x, first + i) * factor *
                           (scale ? number_at(scale, first_scale + i) : 1));
    }
    (void)task;
}

static linnet_status *run_norm(const op_call *c) {
    return run_tokens(c, normalize_tokens);
}

static linnet_status *infer_pre_mix(op_call *c) {
    streams s;
    TRY(describe_streams(c, &s));
    TRY(check_gates(c, &s, 1, "pre_mix"));
    give_shape(c->out[0], s.tokens);
    return op_append_dim(c->out[0], s.width);
}

static void pre_mix_tokens(void *context, range tokens, size_t task) {
    const branch_job *job = context;
    const op_call *c = job->call;
    size_t width = job->width, branches = job->branches;
    bool is_for_each = tensor_count(c->in[1]) == tensor_count(c->in[0]);
    for (size_t token = tokens.begin; token < tokens.end && !stop_due(); token++)
        for (size_t i = 0; i < width; i++) {
            double sum = 0;
            for (size_t stream = token * branches; stream < (token + 1) * branches; stream++)
                sum += number_at(c->in[0], stream * width + i) *
                       gate_at(c->in[1], is_for_each, stream, width, i);
            set_number(c->out[0], token * width + i,
                       sum * ((const branch_params *)c->params)->reduction_scale);
        }
    (void)task;
}

static linnet_status *run_pre_mix(const op_call *c) {
    return run_tokens(c, pre_mix_tokens);
}

enum { BLOCK_OUTPUT = 1, POST_MIX, STREAM_MIX };

static linnet_status *infer_post_mix(op_call *c) {
    streams s;
    TRY(describe_streams(c, &s));
    if (!has_for_each(c->in[BLOCK_OUTPUT], &s, SHAPE(s.width)))
        return misfit(c, BLOCK_OUTPUT, "block_output");
    if (c->in[STREAM_MIX] && !has_for_each(c->in[STREAM_MIX], &s, SHAPE(s.branches, s.branches)))
        return misfit(c, STREAM_MIX, "stream_mix");
    TRY(check_gates(c, &s, POST_MIX, "post_mix"));
    return infer_same_shape(c);
}

static void post_mix_tokens(void *context, range tokens, size_t task) {
    const branch_job *job = context;
    const op_call *c = job->call;
    const tensor *mix = c->in[STREAM_MIX];
    size_t width = job->width, branches = job->branches;
    bool is_for_each = tensor_count(c->in[POST_MIX]) == tensor_count(c->in[0]);
    for (size_t stream = tokens.begin * branches; stream < tokens.end * branches && !stop_due();
         stream++) {
        size_t token = stream / branches, own = stream % branches;
        for (size_t i = 0; i < width; i++) {
            double sum = mix ? 0 : number_at(c->in[0], stream * width + i);
            for (size_t from = token * branches; mix && from < (token + 1) * branches; from++)
                sum +=
                    number_at(mix, from * branches + own) * number_at(c->in[0], from * width + i);
            set_number(c->out[0], stream * width + i,
                       sum + gate_at(c->in[POST_MIX], is_for_each, stream, width, i) *
                                 number_at(c->in[BLOCK_OUTPUT], token * width + i));
        }
    }
    (void)task;
}

static linnet_status *run_post_mix(const op_call *c) {
    return run_tokens(c, post_mix_tokens);
}

#define BRANCHES INT_OR(branch_params, num_branches, 0)

const op *const branch_stream_ops[] = {
    OP(BranchwiseRMSNorm, 1, "T?f>T", TYPES_FLOAT, infer_norm, run_norm, MICROSOFT,
       PARAMS(branch_params, BRANCHES, FLOAT_OR(branch_params, epsilon, 1e-5f))),
    OP(HyperConnectionPostMix, 1, "TTf?f>T", TYPES_FLOAT, infer_post_mix, run_post_mix, MICROSOFT,
       PARAMS(branch_params, BRANCHES)),
    OP(HyperConnectionPreMix, 1, "Tf>T", TYPES_FLOAT, infer_pre_mix, run_pre_mix, MICROSOFT,
       PARAMS(branch_params, BRANCHES, FLOAT_OR(branch_params, reduction_scale, 1))),
    NULL,
};

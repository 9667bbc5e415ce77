/* Convolution and attention as cuDNN graphs. A tensor's number is one more than its place. */
#include "libraries/descriptors.h"

#define NOTE(name) (1u << CUDNN_NUMERICAL_NOTE_##name)
#define IMPRECISE                                                                                  \
    (NOTE(DOWN_CONVERT_INPUTS) | NOTE(REDUCED_PRECISION_REDUCTION) | NOTE(NONDETERMINISTIC))
/* These spread a NaN, or a huge number's rounding, to pixels whose windows do not hold it. */
#define MIXING                                                                                     \
    (NOTE(FFT) | NOTE(WINOGRAD) | NOTE(WINOGRAD_TILE_4x4) | NOTE(WINOGRAD_TILE_6x6) |              \
     NOTE(WINOGRAD_TILE_13x13))

typedef struct {
    int64_t rank, sizes[WINDOW_AXES + 2], strides[WINDOW_AXES + 2];
} dnn_shape;

typedef enum { STORED, VIRTUAL, BY_VALUE } tensor_role;

static descriptor add_tensor(dnn_plan *p, int64_t place, int64_t type, const dnn_shape *shape,
                             tensor_role role) {
    cudnnDataType_t stored = type == LINNET_FLOAT32   ? CUDNN_DATA_FLOAT
                             : type == LINNET_FLOAT16 ? CUDNN_DATA_HALF
                                                      : CUDNN_DATA_BFLOAT16;
    return DESCRIBE(p, TENSOR, ONE(TENSOR_DATA_TYPE, DATA_TYPE, cudnnDataType_t, stored),
                    NUMBERS(TENSOR_DIMENSIONS, shape->rank, shape->sizes),
                    NUMBERS(TENSOR_STRIDES, shape->rank, shape->strides),
                    ONE(TENSOR_UNIQUE_ID, INT64, int64_t, place + 1),
                    ONE(TENSOR_BYTE_ALIGNMENT, INT64, int64_t, TENSOR_ALIGNMENT),
                    ONE(TENSOR_IS_VIRTUAL, BOOLEAN, bool, role == VIRTUAL),
                    ONE(TENSOR_IS_BY_VALUE, BOOLEAN, bool, role == BY_VALUE));
}

/* ---- Convolution ---- */

/* cuDNN has two or three spatial axes. */
static int first_axis(const conv_problem *q) {
    return q->in[0] == 1 && q->out[0] == 1 && q->kernel[0] == 1 && !q->padding[0];
}

/* Sizes are listed channels-first, whatever the strides say. */
static dnn_shape channels_last_shape(const conv_problem *q, int64_t count, int64_t channels,
                                     const int64_t *spatial) {
    int first = first_axis(q);
    dnn_shape s = {2 + WINDOW_AXES - first, {count, channels}, {0, 1}};
    int64_t span = channels;
    for (int axis = WINDOW_AXES - 1; axis >= first; span *= spatial[axis--]) {
        s.sizes[2 + axis - first] = spatial[axis];
        s.strides[2 + axis - first] = span;
    }
    s.strides[0] = span;
    return s;
}

static void add_convolution(dnn_plan *p, const conv_problem *q, descriptor y) {
    int first = first_axis(q), rank = WINDOW_AXES - first;
    dnn_shape x_shape = channels_last_shape(q, q->batch, q->channels, q->in),
              w_shape = channels_last_shape(q, q->filters, q->group_channels, q->kernel);
    descriptor x = add_tensor(p, DNN_X, q->type, &x_shape, STORED),
               w = add_tensor(p, DNN_WEIGHTS, q->type, &w_shape, STORED);
    descriptor how = DESCRIBE(
        p, CONVOLUTION, ONE(CONVOLUTION_COMP_TYPE, DATA_TYPE, cudnnDataType_t, CUDNN_DATA_FLOAT),
        ONE(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, cudnnConvolutionMode_t,
            CUDNN_CROSS_CORRELATION),
        ONE(CONVOLUTION_SPATIAL_DIMS, INT64, int64_t, rank),
        NUMBERS(CONVOLUTION_PRE_PADDINGS, rank, q->padding + first),
        NUMBERS(CONVOLUTION_POST_PADDINGS, rank, q->padding + first),
        NUMBERS(CONVOLUTION_DILATIONS, rank, q->dilation + first),
        NUMBERS(CONVOLUTION_FILTER_STRIDES, rank, q->stride + first));
    p->operations[p->operation_count++] =
        DESCRIBE(p, OPERATION_CONVOLUTION_FORWARD, PART(OPERATION_CONVOLUTION_FORWARD_X, x),
                 PART(OPERATION_CONVOLUTION_FORWARD_W, w), PART(OPERATION_CONVOLUTION_FORWARD_Y, y),
                 PART(OPERATION_CONVOLUTION_FORWARD_CONV_DESC, how),
                 ONE(OPERATION_CONVOLUTION_FORWARD_ALPHA, FLOAT, float, 1),
                 ONE(OPERATION_CONVOLUTION_FORWARD_BETA, FLOAT, float, 0));
}

static void add_sum(dnn_plan *p, descriptor x, descriptor addend, descriptor y) {
    descriptor how =
        DESCRIBE(p, POINTWISE,
                 ONE(POINTWISE_MODE, POINTWISE_MODE, cudnnPointwiseMode_t, CUDNN_POINTWISE_ADD),
                 ONE(POINTWISE_MATH_PREC, DATA_TYPE, cudnnDataType_t, CUDNN_DATA_FLOAT));
    p->operations[p->operation_count++] = DESCRIBE(
        p, OPERATION_POINTWISE, PART(OPERATION_POINTWISE_PW_DESCRIPTOR, how),
        PART(OPERATION_POINTWISE_XDESC, x), PART(OPERATION_POINTWISE_YDESC, y),
        PART(OPERATION_POINTWISE_BDESC, addend), ONE(OPERATION_POINTWISE_ALPHA1, FLOAT, float, 1),
        ONE(OPERATION_POINTWISE_ALPHA2, FLOAT, float, 1));
}

/* The order is that of cuDNN's compiled pattern: convolution, residual, bias. */
static void add_operations(dnn_plan *p, const conv_problem *q) {
    dnn_shape shape = channels_last_shape(q, q->batch, q->filters, q->out),
              bias_shape = channels_last_shape(q, 1, q->filters, (int64_t[]){1, 1, 1});
    int64_t last = q->has_residual + q->has_bias;
    descriptor results[MOST_OPERATIONS + 1] = {0}, *latest = results;
    for (int64_t i = 0; i < last; i++)
        results[i] = add_tensor(p, DNN_TENSORS + i, LINNET_FLOAT32, &shape, VIRTUAL);
    results[last] = add_tensor(p, DNN_Y, q->type, &shape, STORED);
    add_convolution(p, q, *latest);
    if (q->has_residual) {
        add_sum(p, latest[0], add_tensor(p, DNN_RESIDUAL, q->type, &shape, STORED), latest[1]);
        latest++;
    }
    if (q->has_bias)
        add_sum(p, latest[0], add_tensor(p, DNN_BIAS, q->type, &bias_shape, STORED), latest[1]);
}

/* Engines that compile at run time take about a second for each shape, so they are passed over.
 * For float32, tensor cores mean TF32. Where they may be used, fusing is not worth losing them. */
static linnet_status *build_convolution(executable *e, const void *problem, library_plan *common) {
    const conv_problem *q = problem;
    dnn_plan *p = begin_dnn_plan(e, common);
    bool is_exact = q->type == LINNET_FLOAT32 && !e->settings.tf32;
    add_operations(p, q);
    unsigned required = q->has_bias && !is_exact ? NOTE(TENSOR_CORE) : 0;
    unsigned refused = IMPRECISE | MIXING | (is_exact ? NOTE(TENSOR_CORE) : 0);
    return finish_dnn_plan(e, p, (engine_wishes){required, refused, .may_fall_back = !q->has_bias});
}

linnet_status *plan_convolution(executable *e, const conv_problem *problem,
                                const library_plan **out) {
    static const library_plan_kind kind = {sizeof *problem, sizeof(dnn_plan), build_convolution};
    return find_library_plan(e, &kind, problem, out);
}

/* ---- Attention, which cuDNN has had as one operation since 9.13 ---- */

#if CUDNN_VERSION >= 91500
static linnet_status *build_attention(executable *e, const void *problem, library_plan *common) {
    const attention_problem *q = problem;
    dnn_plan *p = begin_dnn_plan(e, common);
    descriptor t[DNN_TENSORS];
    if (p->dnn->cudnnGetVersion() < 91500)
        return NULL;
    for (int place = DNN_Q; place <= DNN_RESULT; place++) {
        dnn_shape shape = {ATTENTION_AXES};
        for (int axis = 0; axis < ATTENTION_AXES; axis++) {
            shape.sizes[axis] = q->sizes[place][axis];
            shape.strides[axis] = q->strides[place][axis];
        }
        t[place] = add_tensor(p, place, q->type, &shape, STORED);
    }
    t[DNN_SCALE] = add_tensor(p, DNN_SCALE, LINNET_FLOAT32,
                              &(dnn_shape){4, {1, 1, 1, 1}, {1, 1, 1, 1}}, BY_VALUE);
    p->operations[p->operation_count++] =
        DESCRIBE(p, OPERATION_SDPA_FWD, PART(OPERATION_SDPA_FWD_QDESC, t[DNN_Q]),
                 PART(OPERATION_SDPA_FWD_KDESC, t[DNN_K]), PART(OPERATION_SDPA_FWD_VDESC, t[DNN_V]),
                 PART(OPERATION_SDPA_FWD_ODESC, t[DNN_RESULT]),
                 PART(OPERATION_SDPA_FWD_SCALEDESC, t[DNN_SCALE]));
    return finish_dnn_plan(e, p,
                           (engine_wishes){.refused = NOTE(NONDETERMINISTIC), .may_compile = true});
}
#else
static linnet_status *build_attention(executable *e, const void *problem, library_plan *common) {
    (void)problem;
    begin_dnn_plan(e, common);
    return NULL;
}
#endif

linnet_status *plan_dnn_attention(executable *e, const attention_problem *problem,
                                  const library_plan **out) {
    static const library_plan_kind kind = {sizeof *problem, sizeof(dnn_plan), build_attention};
    return find_library_plan(e, &kind, problem, out);
}

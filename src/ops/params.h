/* The attributes of those operators that rewrites and tuned kernels look into. */
#ifndef LINNET_OPS_PARAMS_H
#define LINNET_OPS_PARAMS_H

#include "ops/op.h"
#include "ops/walk.h"

/* Of every function of one element. Each reads the fields that it names. */
typedef struct {
    float alpha, beta;
    int approximate;
    int64_t detect_negative, detect_positive;
} unary_params;

typedef struct {
    int64_t fmod, axis;
    int direction; /* of a BitShift; 0 is left */
} binary_params;

typedef struct {
    int64_t axis;
} axis_params;

typedef struct {
    int64_t axis, keepdims, select_last_index, k, largest;
} search_params;

typedef struct {
    int_list perm;
} transpose_params;

typedef struct {
    int_list axes;
    int64_t keepdims, noop_with_empty_axes;
} reduce_params;

typedef struct {
    int64_t axis, num_groups, spatial, training_mode, is_test, stash_type;
    float epsilon, momentum;
} norm_params;

typedef struct {
    float alpha, beta;
    int64_t transA, transB;
} gemm_params;

typedef struct {
    int64_t is_causal, q_num_heads, kv_num_heads, qk_matmul_output_mode, left_window_size,
        right_window_size;
    float scale, softcap; /* the scale is NaN by default */
} attention_params;

typedef struct {
    int64_t exclusive, reverse;
} running_params;

enum { GRID_LINEAR, GRID_NEAREST, GRID_CUBIC };
enum { OUTSIDE_ZEROS, OUTSIDE_BORDER, OUTSIDE_REFLECTION };

typedef struct {
    int64_t align_corners;
    int mode, padding_mode;
} grid_params;

/* Clip's limits, which are attributes before opset 11 and inputs after. */
void clip_limits(const node *n, const tensor *low, const tensor *high, double limits[2]);

/* Whether a Pad is known to fill float32 with zeros. If so, gives its pads before and after. */
bool pads_with_zeros(const node *n, int64_t sides[2][MAX_RANK]);

/* The axes whose sizes a Shape node gives. */
range shape_axes(const node *n, int rank);

/* A Transpose's permutation, with the default filled in and checked. */
linnet_status *transpose_order(const node *n, int rank, int *order);

/* The `detail` of operators whose result is a strided view of their first input. */
typedef struct {
    linnet_status *(*view)(const op_call *c, walk *w, size_t *first);
} strided_detail;

/* A row or a column, and the zero point of its numbers. */
typedef struct {
    const tensor *t;
    size_t first, step;
    double zero;
} matrix_line;

double dot_lines(matrix_line a, matrix_line b, size_t count);

/* Concat and Split copy a row for each position before their axis. The shapes have been checked. */
size_t joined_rows(const op_call *c);
void copy_joined_rows(const op_call *c, range rows);

/* The axes that a reduction folds, as bits. */
linnet_status *reduced_axes(const op_call *c, unsigned *bits);
bool op_is_reduction(const op *definition);
bool reduction_keeps_axes(const node *n);

/* A tensor seen as [outer, size, inner] around some of its axes. */
typedef struct {
    size_t outer, size, inner;
} lanes;

static inline lanes lanes_of(const tensor *t, int begin, int end) {
    return (lanes){tensor_span(t, 0, begin), tensor_span(t, begin, end),
                   tensor_span(t, end, t->rank)};
}

/* Where lane `index`, of outer * inner, starts. */
static inline size_t lane_start(lanes l, size_t index) {
    return index / l.inner * l.size * l.inner + index % l.inner;
}

typedef struct {
    int64_t axis, p; /* the axis is first, as in axis_params */
} lp_params;

typedef struct {
    int64_t size;
    float alpha, beta, bias;
} lrn_params;

typedef struct {
    int_list axes;
    float epsilon;
} standardize_params;

/* MeanVarianceNormalization's axes, as bits. */
linnet_status *standardized_axes(const op_call *c, unsigned *bits);

/* Of an operator that works along its `axis` and keeps the shape. */
linnet_status *infer_along_axis(op_call *c);
linnet_status *softmax_lanes(const op_call *c, lanes *l);

/* The logarithm of a lane's sum of exponentials is `top + rest`, which adding would round. */
typedef struct {
    double top, rest;
} log_sum;

log_sum log_sum_of(const tensor *x, lanes l, size_t start);
/* Runs a loss. `sums` has those of each lane of scores, or is null. */
linnet_status *run_loss_with(const op_call *c, const log_sum *sums);

/* Refuses a mask that does not broadcast to the scores. Its last axis may be short. */
linnet_status *expect_attention_mask(const tensor *mask, const tensor *scores);

/* The shape of a times b, by NumPy's rule. With `transposed`, b's last two axes are swapped. */
linnet_status *matmul_shape(dim_pool *dims, const tensor *a, const tensor *b, bool transposed,
                            tensor *y);

#endif

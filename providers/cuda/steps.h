/* How a node runs on the device, and what those methods share. */
#ifndef LINNET_CUDA_STEPS_H
#define LINNET_CUDA_STEPS_H

#include "ops/fused.h"
#include "ops/params.h"
#include "ops/quantize/fused.h"
#include "plan.h"

/* All but `launch` may be null, and a view needs not even that. The first two are not called when
 * every output is empty. */
struct method {
    /* Queues the work. It may be captured, so it must not wait, or allocate on the device. */
    linnet_status *(*launch)(const call *c);
    /* Once for each plan, before tensors have addresses. */
    linnet_status *(*prepare)(call *c);
    /* Once for each executable, to open the libraries that the node needs. */
    linnet_status *(*load)(executable *e, const node *n);
    /* Whether a kernel may report a fault. */
    bool (*checks_data)(const node *n);
    /* Whether it suits the node at all, whatever the shapes. */
    bool (*accepts)(const node *n);
    /* Whether it could take every shape, so that later candidates load only when it lets them. */
    bool (*suffices)(const executable *e, const node *n);
    bool may_decline; /* `prepare` may pass some shapes on to the next candidate */
};

extern const method align_method, dense_gemv_method, dequantize_method, gemv_method, layer_method,
    recurrence_method, rotary_method, top_k_method, any_gemm_method, gemm_method, blocks_method,
    chain_method, depthwise_method, direct_conv_method, dnn_attention_method, dnn_conv_method,
    elements_method, extreme_method, fill_method, gather_method, own_attention_method,
    group_norm_method, join_method, layer_norm_method, matmul_method, pad_method, pointwise_method,
    pool_method, range_method, reduce_method, resize_method, running_sum_method, softmax_method,
    spread_method, strided_method, triangle_method, view_method;

static inline bool always_checks(const node *n) {
    (void)n;
    return true;
}

static inline bool method_accepts(const method *m, const node *n) {
    return !m->accepts || m->accepts(n);
}

/* ---- launch.c ---- */

static inline void *input_at(const call *c, size_t slot_index) {
    return slot_address(c->e, c->in[slot_index]);
}
static inline void *output_at(const call *c, size_t slot_index) {
    return slot_address(c->e, c->out[slot_index]);
}
static inline char *scratch_at(const call *c) {
    return (char *)(c->e->bases[BASE_BLOCK] + c->kept.scratch_offset);
}
static inline fault_site site_of(const call *c) {
    return (fault_site){c->e->fault_on_device, c->number + 1};
}

linnet_status *launch(const call *c, kernel_id kernel, size_t blocks, size_t threads,
                      const void *args);
/* With at least `count` threads. */
linnet_status *launch_each(const call *c, kernel_id kernel, size_t count, const void *args);

divisor divisor_of(size_t size);
mma_format format_of(const call *c);
lane_args args_for_lanes(const call *c, lanes l);
int64_t int_attribute(const node *n, const char *name, int64_t fallback);
/* The largest power of two, up to 16, that divides a number of bytes. */
size_t widest_unit(size_t bytes);

enum { MOST_STRIDES = CHAIN_OPERANDS };

/* A box being built from the innermost axis out, with the strides of its operands. Start from
 * {operands}. */
typedef struct {
    int operands, rank;
    size_t sizes[WALK_RANK];
    int64_t strides[MOST_STRIDES][WALK_RANK];
} nest;

/* Merges the axis into the one before where every operand allows. */
void nest_add(nest *n, size_t size, const int64_t *strides);
linnet_status *nest_box(const nest *n, box *shape);
void nest_strides(const nest *n, int operand, int32_t *strides);

/* Copies elements of `size` bytes. The nest has the strides of `to`, and then of `from`. */
linnet_status *launch_copy(const call *c, nest *n, void *to, const void *from, size_t size);

/* ---- matmul/matmul.c ---- */

linnet_status *epilogue_of(const call *c, epilogue *then);
/* Applies what there is of an epilogue to the output, in place. */
linnet_status *launch_finish(const call *c, const epilogue *then, bool from_zero);
/* For a node with linear_params whose input is rows to be multiplied by these weights. */
linnet_status *prepare_product(call *c, const tensor *weights, bool transposed);
linnet_status *launch_product(const call *c);
linnet_status *load_blas_for(executable *e, const node *n);

/* ---- libraries/library_plans.c: the libraries' choices for one problem, shared by steps and plans
 * ---- */

struct library_plan {
    library_plan *earlier;
    void (*destroy)(const executable *e, library_plan *p); /* of what is inside; may be null */
    bool is_usable;                                        /* not so if the library has no way */
    size_t workspace;
};

typedef struct {
    size_t problem_size, plan_size; /* a problem has no padding, and a plan starts as above */
    linnet_status *(*build)(executable *e, const void *problem, library_plan *p);
} library_plan_kind;

linnet_status *find_library_plan(executable *e, const library_plan_kind *kind, const void *problem,
                                 const library_plan **out);
void drop_library_plans(executable *e);

/* ---- libraries/blas.c ---- */

/* Row-major: y [rows, columns] = x [rows, depth] w, with w [depth, columns] or its transpose. */
typedef struct {
    int64_t type, rows, columns, depth, transposed, alignment;
    int64_t batch, x_stride, w_stride;
    int64_t epilogue; /* a cublasLtEpilogue_t */
} product_problem;

linnet_status *start_blas(executable *e);
linnet_status *plan_product(executable *e, const product_problem *problem,
                            const library_plan **out);
/* The bias is there if the epilogue has one. The residual may be null. */
linnet_status *run_product(const call *c, const library_plan *p, void *y, const void *x,
                           const void *w, const void *bias, const void *residual);

/* ---- libraries/dnn.c ---- */

typedef struct {
    int64_t type, batch, channels, filters, group_channels;
    int64_t in[WINDOW_AXES], out[WINDOW_AXES], kernel[WINDOW_AXES], stride[WINDOW_AXES],
        dilation[WINDOW_AXES], padding[WINDOW_AXES];
    int64_t has_bias, has_residual;
} conv_problem;

typedef struct {
    int64_t type;
    int64_t sizes[4][ATTENTION_AXES], strides[4][ATTENTION_AXES]; /* of Q, K, V and the result */
} attention_problem;

/* A plan's tensors, in order. Those that a problem lacks are null. */
enum { DNN_X, DNN_WEIGHTS, DNN_BIAS, DNN_Y, DNN_RESIDUAL, DNN_TENSORS };
enum { DNN_Q, DNN_K, DNN_V, DNN_RESULT, DNN_SCALE /* a float on the host */ };

linnet_status *start_dnn(executable *e);
linnet_status *plan_convolution(executable *e, const conv_problem *problem,
                                const library_plan **out);
linnet_status *plan_dnn_attention(executable *e, const attention_problem *problem,
                                  const library_plan **out);
linnet_status *run_dnn(const call *c, const library_plan *p, void *const *tensors, void *workspace);

#endif

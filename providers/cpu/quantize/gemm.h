/* Packs the weights of a batch of integer products, cuts it into blocks, and shares those among
 * threads. */
#ifndef LINNET_CPU_QUANTIZE_GEMM_H
#define LINNET_CPU_QUANTIZE_GEMM_H

#include "cpu/quantize/quantized.h"

/* Matrices of bytes. Each is made of `merged` groups of `depth` by `columns`, set along its
 * diagonal, for each of `taps`. Taps are innermost in the source, and outermost when packed. */
typedef struct {
    const tensor *weights, *zero_points; /* the zero points may be null */
    size_t matrices, merged, taps, depth, columns;
    size_t group_stride, row_stride, column_stride;
    size_t zero_point_stride; /* between groups */
} integer_source;

static inline size_t source_depth(const integer_source *s) {
    return s->taps * s->merged * s->depth;
}
static inline size_t source_columns(const integer_source *s) {
    return s->merged * s->columns;
}

typedef struct {
    const cpu_target *target;
    const integer_gemm_config *gemm; /* gives their type and layout */
    const integer_panel *panels;     /* null unless the weights are constant */
    const int32_t *totals;           /* a whole panel's width for each */
    const run_limit *limits;         /* null unless steps may go in runs */
    bool has_corrections, can_rejoin;
    buffer *store; /* that holds the panels, if that is known */
} integer_weights;

/* An IntegerConv's weights, without their zero points. */
integer_source describe_filters(const node *n, const tensor *w);
/* Whether its weights are constant, and few enough in a filter for float32 to hold any sum. */
bool has_exact_float_sums(const node *n);
/* Writes them as [channel][tap][filter], less their zero points. Each filter's total is optional.
 */
void pack_as_floats(const node *n, float *packed, int32_t *totals);
/* The bytes that read_panel may write. */
size_t panel_room(const integer_gemm_config *gemm, const integer_source *s);
/* One panel as the packing kernels take it. */
void read_panel(const integer_gemm_config *gemm, const integer_source *s, size_t matrix,
                size_t column, int16_t *out);
/* Packs the weights, unless `s` is null. Those that are not packed here multiply as words. */
linnet_status *prepack_integers(compiler *cc, const integer_source *s, integer_weights *packed);
/* Lets a kept weight, whose view is `memory`, be restored from its panels. */
linnet_status *offer_integer_unpacking(buffer *memory, const integer_source *s,
                                       const integer_weights *packed);
/* Makes the state of an integer product, and packs its weights if they are constant. */
linnet_status *make_integer_weights(compiler *cc, node *n,
                                    integer_source (*describe)(const node *n,
                                                               const tensor *weights),
                                    const void **state);

typedef struct {
    size_t batches, rows, columns, depth;
    bool gathers, is_signed; /* of A */
    /* From plan_product. */
    size_t steps, row_parts, column_parts, pieces;
    size_t a_stride; /* of a block's copy; 0 if A is read in place */
    size_t row_room; /* for a row of A with its slack, in whole cache lines */
    /* Each thread's scratch, in bytes. It starts with a panel's totals and then its sums. */
    size_t corrected_at, a_at, transposed_at, gathered_at, runs_at, floors_at, panel_at, scratch;
    bool parallel;
} product_shape;

/* `source` is only needed for weights that are not packed. */
void plan_product(const integer_weights *weights, const integer_source *source, size_t threads,
                  product_shape *shape);
/* `scratch` is each thread's. */
void product_needs(const op_call *c, size_t scratch, size_t depth, step_needs *needs);

/* One product of the batch. */
typedef struct {
    const uint8_t *a;
    size_t a_stride, matrix;
    size_t result, channel; /* of its first element in the output, and in the columns' terms */
} product_operands;

typedef struct product_job product_job;
struct product_job {
    const op_call *call;
    const integer_weights *weights;
    const integer_source *source;
    const product_shape *shape;
    void (*locate)(const product_job *job, size_t batch, product_operands *operands);
    /* Writes some rows of A, if the shape `gathers`. It may overrun each by GATHER_SLACK bytes. */
    void (*gather)(const product_job *job, const uint8_t *a, range rows, uint8_t *out,
                   size_t stride);
    requantization whole; /* of the whole output, without sums */
    const activation *activation;
    char *scratch;
    size_t scratch_stride; /* between threads */
    team *threads;
};

enum { GATHER_SLACK = 32 };

/* The `whole` of a fused integer node. Its input's zero point is that of unsigned bytes. */
requantization requantization_for(const op_call *c);
/* Requantizes the sums of some rows and columns, from element `result` and `channel` on. */
void requantize_part(const integer_weights *weights, requantization f, const activation *a,
                     size_t result, size_t channel);
/* Fills in the job from `whole` on, for a fused integer node. */
void set_job_outputs(product_job *job);
void run_product_job(const product_job *job);

#endif

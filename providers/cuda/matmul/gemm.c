/* Products and convolutions by our own GEMM. It does the whole epilogue, overlaps with the kernel
 * before it, and can be a node of a graph. The libraries win only where arithmetic dominates. */
#include "conv/window.h"
#include "lower.h"
#include "matmul/gemm_tiles.h"

typedef struct {
    gemm_args args; /* without addresses */
    gemm_tiling tiling;
} gemm_plan;

static bool can_run(const executable *e, const node *n) {
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    return e->gpu->has_tensor_cores && w->dims[1] > 0 &&
           (size_t)w->dims[1] * linnet_type_size(w->type) % PIECE_BYTES == 0;
}

static bool suffices(const executable *e, const node *n) {
    return e->settings.kernels != KERNELS_LIBRARIES && can_run(e, n);
}

static linnet_status *describe_gemm(const call *c, gemm_args *a) {
    const tensor *w = c->op.in[LINEAR_WEIGHTS];
    size_t size = linnet_type_size(w->type), rows = tensor_count(c->op.out[0]) / (size_t)w->dims[0];
    a->rows = (uint32_t)rows;
    a->columns = (uint32_t)w->dims[0];
    a->pieces = (uint32_t)(tensor_span(w, 1, w->rank) * size / PIECE_BYTES);
    a->pixel_pieces = divisor_of((size_t)w->dims[1] * size / PIECE_BYTES);
    a->down = (slide){1, 1, 1, 1, .out = divisor_of(1)};
    a->across = (slide){(int32_t)rows, 1, 1, 1, .out = divisor_of(rows)};
    if (c->op.node->op == &fused_conv_op) {
        window windows;
        TRY(window_of(&c->op, w, &windows));
        TRY(describe_slide(&windows.axes[1], &a->down));
        TRY(describe_slide(&windows.axes[2], &a->across));
    }
    a->kernel_width = divisor_of((size_t)a->across.kernel);
    return NULL;
}

static linnet_status *tile_gemm(call *c) {
    gemm_plan *p = c->state = REGION_NEW(&c->plan->memory, gemm_plan, 1);
    NEED(p);
    gemm_args *a = &p->args;
    TRY(describe_gemm(c, a));
    p->tiling = choose_gemm_tiling(c->e->gpu,
                                   &(gemm_problem){a->rows, a->columns, a->pieces, format_of(c)});
    a->column_tiles = divisor_of(p->tiling.column_tiles);
    a->splits = divisor_of(p->tiling.splits);
    a->split_steps = (uint32_t)p->tiling.split_steps;
    c->flops = 2.0 * a->rows * (double)tensor_count(c->op.in[LINEAR_WEIGHTS]);
    c->variant = p->tiling.splits > 1 ? "tensor cores, split-K" : "tensor cores";
    c->scratch = p->tiling.partial_bytes;
    return NULL;
}

static bool library_is_faster(const call *c) {
    const gemm_plan *p = c->state;
    if (format_of(c) == FORMAT_float && c->e->gpu->has_fast_tf32)
        return false;
    return p->tiling.microseconds > 12 && p->args.pieces >= 48 && p->args.columns >= 128;
}

/* It is only the faster way, so it is no error to lack it. */
static bool library_starts(const call *c) {
    executable *e = c->e;
    bool is_product = c->op.node->op == &fused_matmul_op || is_pointwise(c->op.node),
         *lacks = is_product ? &e->lacks_blas : &e->lacks_dnn;
    *lacks = *lacks || !status_ignore((is_product ? start_blas : start_dnn)(e));
    return !*lacks;
}

static linnet_status *prepare_if_faster(call *c) {
    c->declined = !suffices(c->e, c->op.node);
    if (c->declined)
        return NULL;
    TRY(tile_gemm(c));
    c->declined =
        c->e->settings.kernels == KERNELS_AUTO && library_is_faster(c) && library_starts(c);
    return NULL;
}

static linnet_status *prepare_any(call *c) {
    c->declined = !can_run(c->e, c->op.node);
    return c->declined ? NULL : tile_gemm(c);
}

static linnet_status *launch_gemm(const call *c) {
    const gemm_plan *p = c->state;
    const gemm_tiling *t = &p->tiling;
    gemm_args a = p->args;
    a.y = output_at(c, 0);
    a.x = input_at(c, LINEAR_INPUT);
    a.weights = input_at(c, LINEAR_WEIGHTS);
    a.partial_sums = (float *)scratch_at(c);
    a.arrivals = c->e->arrivals;
    a.has_constant_weights = c->in[LINEAR_WEIGHTS]->base == BASE_ZERO;
    TRY(epilogue_of(c, &a.then));
    size_t blocks = t->row_tiles * t->column_tiles * t->splits;
    return queue_kernel(c->e, t->kernel, (launch_shape){blocks, BLOCK_THREADS, t->shared_bytes},
                        &a);
}

const method gemm_method = {launch_gemm, prepare_if_faster, .accepts = has_gemm_form,
                            .suffices = suffices, .may_decline = true};
const method any_gemm_method = {launch_gemm, prepare_any, .accepts = has_gemm_form,
                                .may_decline = true};

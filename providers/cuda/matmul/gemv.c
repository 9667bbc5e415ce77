#include "matmul/gemv.h"

#include "lower.h"

/* Warps share a sum while that leaves each a round of units, and the GPU is not full. */
linnet_status *queue_gemv(const call *c, blocks_args a) {
    enum { WARPS = BLOCK_THREADS / WARP, FULL_WARPS = 32 };
    size_t warps = divide_up(a.columns, GEMV_COLUMNS);
    a.rows = (uint32_t)tensor_count(c->op.out[0]) / a.columns;
    for (a.slices = 1; a.slices < WARPS && a.slices * WARP < a.units.size &&
                       2 * warps * a.slices <= FULL_WARPS * c->e->gpu->multiprocessors;)
        a.slices *= 2;
    a.column_groups = divisor_of(divide_up(warps * a.slices, WARPS));
    TRY(epilogue_of(c, &a.then));
    return launch(c, a.rows > 1 ? KERNEL_gemv_rows : KERNEL_gemv,
                  a.column_groups.size * divide_up(a.rows, GEMV_ROWS), BLOCK_THREADS, &a);
}

static linnet_status *prepare_dense(call *c) {
    const tensor *w = c->op.in[LINEAR_WEIGHTS];
    c->declined = c->e->settings.kernels == KERNELS_LIBRARIES || !w->dims[1] ||
                  w->dims[1] % UNIT_CODES ||
                  tensor_count(c->op.out[0]) > GEMV_ROWS * (size_t)w->dims[0];
    c->flops = 2.0 * (double)tensor_count(c->op.out[0]) * (double)w->dims[1];
    c->variant = c->declined ? NULL : "gemv";
    return NULL;
}

/* Each unit is a block, and `bits` are its bytes. */
static linnet_status *launch_dense(const call *c) {
    const tensor *w = c->op.in[LINEAR_WEIGHTS];
    size_t units = (size_t)w->dims[1] / UNIT_CODES;
    return queue_gemv(c, (blocks_args){output_at(c, 0), input_at(c, LINEAR_INPUT),
                                       .codes = input_at(c, LINEAR_WEIGHTS), .type = (int)w->type,
                                       .bits = (uint32_t)linnet_type_bits(w->type),
                                       .columns = (uint32_t)w->dims[0], .blocks = (uint32_t)units,
                                       .units = divisor_of(units)});
}

const method dense_gemv_method = {launch_dense, prepare_dense, .accepts = has_gemm_form,
                                  .may_decline = true};

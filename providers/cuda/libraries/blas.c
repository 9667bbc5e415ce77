/* cuBLASLt. It is column-major, so it computes the transpose: y' = w' x'. */
#include "steps.h"

/* What NVIDIA advises for Hopper and later. A plan takes only what its algorithm needs. */
enum { MOST_WORKSPACE = 32 << 20 };
enum { WEIGHTS, INPUT, RESULT, MATRICES };

typedef struct {
    library_plan common; /* first, so that the two convert */
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t layouts[MATRICES];
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulAlgo_t algorithm;
    size_t bytes_to_copy; /* of a residual, if the algorithm can add only to the result itself */
} blas_plan;

static linnet_status *blas_status(const executable *e, cublasStatus_t result, const char *name) {
    if (result == CUBLAS_STATUS_SUCCESS)
        return NULL;
    return status_new(result == CUBLAS_STATUS_ALLOC_FAILED ? LINNET_OUT_OF_MEMORY
                                                           : LINNET_DEVICE_ERROR,
                      "%s failed: %s", name, e->libraries->blas.cublasLtGetStatusString(result));
}

#define BLAS(name, ...) blas_status(e, e->libraries->blas.name(__VA_ARGS__), #name)
#define SET(kind, object, attribute, type, number)                                                 \
    BLAS(cublasLt##kind##SetAttribute, object, attribute, &(type){(type)(number)}, sizeof(type))

linnet_status *start_blas(executable *e) {
    cublasLtHandle_t handle;
    if (e->blas)
        return NULL;
    TRY(open_blas(e->libraries));
    TRY(BLAS(cublasLtCreate, &handle));
    e->blas = handle;
    return NULL;
}

static void destroy_plan(const executable *e, library_plan *common) {
    const blas_calls *lt = &e->libraries->blas;
    blas_plan *p = (blas_plan *)common;
    if (p->preference)
        lt->cublasLtMatmulPreferenceDestroy(p->preference);
    for (size_t i = 0; i < MATRICES; i++)
        if (p->layouts[i])
            lt->cublasLtMatrixLayoutDestroy(p->layouts[i]);
    if (p->operation)
        lt->cublasLtMatmulDescDestroy(p->operation);
}

static linnet_status *describe_matrix(const executable *e, const product_problem *q, int64_t rows,
                                      int64_t columns, int64_t stride,
                                      cublasLtMatrixLayout_t *layout) {
    cudaDataType type = q->type == LINNET_FLOAT32   ? CUDA_R_32F
                        : q->type == LINNET_FLOAT16 ? CUDA_R_16F
                                                    : CUDA_R_16BF;
    TRY(BLAS(cublasLtMatrixLayoutCreate, layout, type, (uint64_t)rows, (uint64_t)columns, rows));
    if (q->batch == 1)
        return NULL;
    TRY(SET(MatrixLayout, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, q->batch));
    return SET(MatrixLayout, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, stride);
}

static linnet_status *set_bias(const executable *e, const blas_plan *p, const void *bias) {
    return BLAS(cublasLtMatmulDescSetAttribute, p->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                &bias, sizeof bias);
}

static linnet_status *describe_operation(const executable *e, const product_problem *q,
                                         blas_plan *p) {
    bool tf32 = q->type == LINNET_FLOAT32 && e->settings.tf32;
    TRY(BLAS(cublasLtMatmulDescCreate, &p->operation,
             tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F));
    TRY(SET(MatmulDesc, p->operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
            q->transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
    TRY(SET(MatmulDesc, p->operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, q->epilogue));
    /* The heuristic reads the bias's alignment from its address, and nothing else. */
    if (q->epilogue & CUBLASLT_EPILOGUE_BIAS)
        TRY(set_bias(e, p, (const void *)(uintptr_t)TENSOR_ALIGNMENT));
    TRY(describe_matrix(e, q, q->transposed ? q->depth : q->columns,
                        q->transposed ? q->columns : q->depth, q->w_stride, &p->layouts[WEIGHTS]));
    TRY(describe_matrix(e, q, q->depth, q->rows, q->x_stride, &p->layouts[INPUT]));
    return describe_matrix(e, q, q->columns, q->rows, q->rows * q->columns, &p->layouts[RESULT]);
}

static linnet_status *describe_preference(const executable *e, const product_problem *q,
                                          blas_plan *p) {
    static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    TRY(BLAS(cublasLtMatmulPreferenceCreate, &p->preference));
    for (size_t i = 0; i < COUNT_OF(alignments); i++)
        TRY(SET(MatmulPreference, p->preference, alignments[i], uint32_t, q->alignment));
    /* The other schemes would round partial sums to 16 bits. */
    if (q->type != LINNET_FLOAT32)
        TRY(SET(MatmulPreference, p->preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                uint32_t, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
    return SET(MatmulPreference, p->preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t,
               MOST_WORKSPACE);
}

static size_t bytes_to_copy(const executable *e, const product_problem *q, const blas_plan *p) {
    int32_t adds_from_elsewhere = 0;
    size_t written;
    e->libraries->blas.cublasLtMatmulAlgoCapGetAttribute(
        &p->algorithm, CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT, &adds_from_elsewhere,
        sizeof adds_from_elsewhere, &written);
    size_t count = adds_from_elsewhere ? 0 : (size_t)(q->batch * q->rows * q->columns);
    return count * linnet_type_size((linnet_type)q->type);
}

/* The heuristic's first answer takes microseconds. Nothing is ever timed. */
static linnet_status *build_plan(executable *e, const void *problem, library_plan *common) {
    blas_plan *p = (blas_plan *)common;
    cublasLtMatmulHeuristicResult_t best;
    int count = 0;
    common->destroy = destroy_plan;
    TRY(describe_operation(e, problem, p));
    TRY(describe_preference(e, problem, p));
    cublasStatus_t result = e->libraries->blas.cublasLtMatmulAlgoGetHeuristic(
        e->blas, p->operation, p->layouts[WEIGHTS], p->layouts[INPUT], p->layouts[RESULT],
        p->layouts[RESULT], p->preference, 1, &best, &count);
    if (result == CUBLAS_STATUS_NOT_SUPPORTED || result == CUBLAS_STATUS_INVALID_VALUE)
        return NULL;
    TRY(blas_status(e, result, "cublasLtMatmulAlgoGetHeuristic"));
    if (count < 1 || best.state != CUBLAS_STATUS_SUCCESS)
        return NULL;
    common->is_usable = true;
    common->workspace = best.workspaceSize;
    p->algorithm = best.algo;
    p->bytes_to_copy = bytes_to_copy(e, problem, p);
    return NULL;
}

linnet_status *plan_product(executable *e, const product_problem *problem,
                            const library_plan **out) {
    static const library_plan_kind kind = {sizeof *problem, sizeof(blas_plan), build_plan};
    return find_library_plan(e, &kind, problem, out);
}

linnet_status *run_product(const call *c, const library_plan *common, void *y, const void *x,
                           const void *w, const void *bias, const void *residual) {
    const executable *e = c->e;
    const blas_plan *p = (const blas_plan *)common;
    const float alpha = 1, beta = residual ? 1 : 0;
    if (bias)
        TRY(set_bias(e, p, bias));
    if (residual && p->bytes_to_copy) {
        TRY(queue_bytes(c->e, device_address(y), device_address(residual), p->bytes_to_copy));
        residual = y;
    }
    return BLAS(cublasLtMatmul, e->blas, p->operation, &alpha, w, p->layouts[WEIGHTS], x,
                p->layouts[INPUT], &beta, residual ? residual : y, p->layouts[RESULT], y,
                p->layouts[RESULT], &p->algorithm, common->workspace ? scratch_at(c) : NULL,
                common->workspace, e->launching_on);
}

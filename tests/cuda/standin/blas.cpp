/* cuBLASLt: column-major D = epilogue(alpha op(A) B + beta C). */
#include "standin.h"

#include <cmath>
#include <cstring>
#include <cublasLt.h>
#include <map>

#define REAL_BLAS(name) REAL("STANDIN_REAL_BLAS", name)
#define ENTER_OR_FAIL                                                                              \
    library_entry here(__func__);                                                                  \
    if (here.fails())                                                                              \
    return CUBLAS_STATUS_ALLOC_FAILED

struct cublasLtContext : owned {};

namespace {

enum { WORKSPACE = 1000 };

/* Any of the three kinds of descriptor. Only the attributes that it starts with can be set. */
struct settings {
    std::map<int, std::pair<size_t, int64_t>> attributes; /* size and value */
    int64_t type, rows, columns, leading;
    void *real;
    int64_t operator[](int name) const {
        return attributes.at(name).second;
    }
};

template <typename T> settings &of(T handle) {
    REQUIRE(handle);
    return *(settings *)handle;
}

template <typename T, typename NAME, typename F>
cublasStatus_t set(T handle, NAME name, const void *data, size_t size, F real) {
    auto found = of(handle).attributes.find(name);
    REQUIRE(found != of(handle).attributes.end() && found->second.first == size);
    REQUIRE(!real || real((T)of(handle).real, name, data, size) == CUBLAS_STATUS_SUCCESS);
    found->second.second = 0;
    memcpy(&found->second.second, data, size);
    return CUBLAS_STATUS_SUCCESS;
}

template <typename T, typename F, typename... ARGS>
cublasStatus_t create(T *handle, settings first, F real, ARGS... arguments) {
    REQUIRE(!real || real((T *)&first.real, arguments...) == CUBLAS_STATUS_SUCCESS);
    *handle = (T) new settings(first);
    return CUBLAS_STATUS_SUCCESS;
}

template <typename T, typename F> cublasStatus_t destroy(T handle, F real) {
    if (real)
        real((T)of(handle).real);
    delete &of(handle);
    return CUBLAS_STATUS_SUCCESS;
}

struct matrix {
    char *data;
    element_type type;
    int64_t rows, columns, leading, stride;

    matrix(const void *start, const settings &s)
        : data((char *)start), type(s.type == CUDA_R_32F   ? FLOAT
                                    : s.type == CUDA_R_16F ? HALF
                                                           : BFLOAT),
          rows(s.rows), columns(s.columns), leading(s.leading),
          stride(s[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET]) {
    }
    size_t bytes(int64_t batch) const {
        return ((batch - 1) * stride + (columns - 1) * leading + rows) * size_of(type);
    }
    /* Its columns end to end, or its rows. */
    std::vector<float> read(int64_t batch, bool by_rows, bool tf32) const {
        std::vector<float> x(rows * columns);
        for (int64_t j = 0; j < columns; j++) {
            for (int64_t i = 0; i < rows; i++) {
                float number = read_element(data, type, batch * stride + j * leading + i);
                x[by_rows ? i * columns + j : j * rows + i] = tf32 ? as_tf32(number) : number;
            }
        }
        return x;
    }
};

float finish(float x, int64_t epilogue) {
    if (epilogue & CUBLASLT_EPILOGUE_GELU)
        return 0.5f * x * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
    return epilogue & CUBLASLT_EPILOGUE_RELU ? fmaxf(x, 0) : x;
}

void multiply(const settings &how, float alpha, matrix a, matrix b, float beta, matrix c, matrix d,
              int64_t batch) {
    bool tf32 = how.type == CUBLAS_COMPUTE_32F_FAST_TF32;
    int64_t epilogue = how[CUBLASLT_MATMUL_DESC_EPILOGUE];
    const void *bias = (const void *)how[CUBLASLT_MATMUL_DESC_BIAS_POINTER];
    std::vector<float> left = a.read(batch, how[CUBLASLT_MATMUL_DESC_TRANSA] == CUBLAS_OP_N, tf32),
                       right = b.read(batch, false, tf32);
    for (int64_t j = 0; j < d.columns; j++) {
        for (int64_t i = 0; i < d.rows; i++) {
            float x = alpha * dot(&left[i * b.rows], &right[j * b.rows], b.rows);
            if (beta != 0)
                x += beta * read_element(c.data, c.type, batch * c.stride + j * c.leading + i);
            if (epilogue & CUBLASLT_EPILOGUE_BIAS)
                x += read_element(bias, d.type, i);
            write_element(d.data, d.type, batch * d.stride + j * d.leading + i,
                          finish(x, epilogue));
        }
    }
}

/* Gives a digest of the problem, since an algorithm is only for the one that it was chosen for. */
uint64_t check_problem(const settings &how, const settings &a, const settings &b, const settings &c,
                       const settings &d) {
    bool transposed = how[CUBLASLT_MATMUL_DESC_TRANSA] == CUBLAS_OP_T;
    uint64_t digest = how[CUBLASLT_MATMUL_DESC_EPILOGUE];
    REQUIRE((transposed ? a.rows : a.columns) == b.rows && b.columns == d.columns);
    REQUIRE((transposed ? a.columns : a.rows) == d.rows && c.rows == d.rows);
    REQUIRE(c.columns == d.columns && (how.type == CUBLAS_COMPUTE_32F || d.type == CUDA_R_32F));
    for (const settings *m : {&a, &b, &c, &d}) {
        int64_t batch = (*m)[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT];
        REQUIRE(m->type == d.type && batch == d[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT]);
        digest = ((digest * 1000003 + m->rows) * 1000003 + m->columns) * 1000003 + batch;
    }
    return digest;
}

bool overlap(const matrix &a, const matrix &b, int64_t batch) {
    return a.data < b.data + b.bytes(batch) && b.data < a.data + a.bytes(batch);
}

} // namespace

const char *cublasLtGetStatusString(cublasStatus_t) {
    return "a made-up error";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    ENTER_OR_FAIL;
    static library_static tables;
    *handle = new cublasLtContext;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
    library_entry here(__func__);
    REQUIRE(handle->device == current_device());
    delete handle;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *how, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
    ENTER_OR_FAIL;
    REQUIRE(compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_FAST_TF32);
    REQUIRE(scale == CUDA_R_32F);
    return create(how,
                  {{{CUBLASLT_MATMUL_DESC_TRANSA, {4, CUBLAS_OP_N}},
                    {CUBLASLT_MATMUL_DESC_EPILOGUE, {4, CUBLASLT_EPILOGUE_DEFAULT}},
                    {CUBLASLT_MATMUL_DESC_BIAS_POINTER, {sizeof(void *), 0}}},
                   compute},
                  REAL_BLAS(cublasLtMatmulDescCreate), compute, scale);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
    ENTER_OR_FAIL;
    REQUIRE(type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF);
    REQUIRE(rows > 0 && columns > 0 && leading >= (int64_t)rows);
    return create(layout,
                  {{{CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, {4, 1}},
                    {CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, {8, 0}}},
                   type,
                   (int64_t)rows,
                   (int64_t)columns,
                   leading},
                  REAL_BLAS(cublasLtMatrixLayoutCreate), type, rows, columns, leading);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *wishes) {
    ENTER_OR_FAIL;
    settings first = {{{CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, {8, 0}},
                       {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, {4, 7}}}};
    for (int i = 0; i < 4; i++)
        first.attributes[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i] = {4, 256};
    return create(wishes, first, REAL_BLAS(cublasLtMatmulPreferenceCreate));
}

#define SET_AND_DESTROY(kind, name_type)                                                           \
    cublasStatus_t cublasLt##kind##SetAttribute(cublasLt##kind##_t handle, name_type name,         \
                                                const void *data, size_t size) {                   \
        library_entry here(__func__);                                                              \
        return set(handle, name, data, size, REAL_BLAS(cublasLt##kind##SetAttribute));             \
    }                                                                                              \
    cublasStatus_t cublasLt##kind##Destroy(cublasLt##kind##_t handle) {                            \
        library_entry here(__func__);                                                              \
        return destroy(handle, REAL_BLAS(cublasLt##kind##Destroy));                                \
    }

SET_AND_DESTROY(MatmulDesc, cublasLtMatmulDescAttributes_t)
SET_AND_DESTROY(MatrixLayout, cublasLtMatrixLayoutAttribute_t)
SET_AND_DESTROY(MatmulPreference, cublasLtMatmulPreferenceAttributes_t)

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t how,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t wishes, int wanted,
                                              cublasLtMatmulHeuristicResult_t *best, int *count) {
    ENTER_OR_FAIL;
    REQUIRE(handle->device == current_device() && wanted > 0);
    *count = 0;
    if (of(how)[CUBLASLT_MATMUL_DESC_EPILOGUE] != CUBLASLT_EPILOGUE_DEFAULT &&
        !setting("STANDIN_FUSES", 1))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    *count = 1;
    *best = {{{check_problem(of(how), of(a), of(b), of(c), of(d))}}};
    for (int i = 0; i < 4; i++)
        best->algo.data[1 + i] = of(wishes)[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i];
    if (of(wishes)[CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES] >= WORKSPACE && of(d).columns % 2)
        best->workspaceSize = best->algo.data[5] = WORKSPACE;
    best->algo.data[6] = of(d).rows % 2 == 0;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoCapGetAttribute(const cublasLtMatmulAlgo_t *algorithm,
                                                 cublasLtMatmulAlgoCapAttributes_t name, void *data,
                                                 size_t size, size_t *written) {
    REQUIRE(name == CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT && size == sizeof(int32_t));
    *(int32_t *)data = (int32_t)algorithm->data[6];
    *written = size;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t how, const void *alpha,
                              const void *a, cublasLtMatrixLayout_t a_layout, const void *b,
                              cublasLtMatrixLayout_t b_layout, const void *beta, const void *c,
                              cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t *algorithm, void *workspace,
                              size_t workspace_size, cudaStream_t stream) {
    ENTER_OR_FAIL;
    static library_static kernels;
    const settings &operation = of(how);
    const matrix m[] = {{a, of(a_layout)}, {b, of(b_layout)}, {c, of(c_layout)}, {d, of(d_layout)}};
    int64_t batch = of(d_layout)[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT];
    REQUIRE(handle->device == current_device() && algorithm && (algorithm->data[6] || c == d));
    REQUIRE(algorithm->data[0] ==
            check_problem(operation, of(a_layout), of(b_layout), of(c_layout), of(d_layout)));
    for (int i = 0; i < 4; i++) {
        uint64_t starts = (uintptr_t)m[i].data | (m[i].leading | m[i].stride) * size_of(m[i].type);
        REQUIRE(is_device_memory(m[i].data, m[i].bytes(batch)));
        REQUIRE(starts % algorithm->data[1 + i] == 0);
        REQUIRE(!overlap(m[i], m[3], batch) || (i >= 2 && m[i].data == d));
    }
    const void *bias = (const void *)operation[CUBLASLT_MATMUL_DESC_BIAS_POINTER];
    if (operation[CUBLASLT_MATMUL_DESC_EPILOGUE] & CUBLASLT_EPILOGUE_BIAS)
        REQUIRE(is_device_memory(bias, m[3].rows * size_of(m[3].type)) &&
                (uintptr_t)bias % 16 == 0);
    REQUIRE(workspace_size >= algorithm->data[5] && (uintptr_t)workspace % 256 == 0);
    REQUIRE(!workspace_size || is_device_memory(workspace, workspace_size));
    auto work = [=, x = *(const float *)alpha, y = *(const float *)beta] {
        std::fill_n((char *)workspace, workspace_size, -1);
        for (int64_t i = 0; i < batch; i++)
            multiply(operation, x, m[0], m[1], y, m[2], m[3], i);
        std::fill_n((char *)workspace, workspace_size, -1);
    };
    if (described_device())
        return CUBLAS_STATUS_SUCCESS;
    return enqueue(stream, work) ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}

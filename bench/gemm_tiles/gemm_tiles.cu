/* Times each tile and split of the CUDA provider's GEMM. bench/gemm_tiles.py runs it. */
#include "matmul/gemm.cuh"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call)                                                                                \
    do {                                                                                           \
        if (cudaError_t failure = (call)) {                                                        \
            fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(failure));                       \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

struct candidate {
    void (*kernel)(gemm_args);
    const char *format;
    int kind, blocks, rows, columns, down, across, pieces, stages;
};

template <typename F, int KIND, int BLOCKS, int... SHAPE>
__global__ void __launch_bounds__(256, BLOCKS) k(const __grid_constant__ gemm_args a) {
#ifdef __CUDA_ARCH__
    if constexpr (KIND == 0)
        gemm_by_warps<typename F::type, SHAPE...>(a);
    else if constexpr (KIND == 1)
        gemm_by_warpgroups<typename F::type, SHAPE...>(a);
    else
        gemm_by_ahead<typename F::type, SHAPE...>(a);
#endif
}
#define STR2(x) #x
#define STR(x) STR2(x)
#define CAT2(a, b) a##b
#define CAT(a, b) CAT2(a, b)
struct fmt {
#ifdef __CUDA_ARCH__
    typedef CAT(FMT, _format) type;
#endif
};
#define C(...) {k<fmt, __VA_ARGS__>, STR(FMT), __VA_ARGS__},
static const candidate CANDIDATES[] = {
#include "cfgs.h"
};
enum {
    FORMAT = CAT(FORMAT_, FMT),
    SIZE = FORMAT == (int)FORMAT_half ? 2 : 4,
    TYPE = SIZE == 2 ? LINNET_FLOAT16 : LINNET_FLOAT32,
    SAMPLES = 2048
};

struct problem {
    int images, height, width, channels, filters, kernel, stride, residual, gelu;
};

__global__ void fill(void *x, size_t count, uint32_t seed) {
    for (size_t i = thread_number(); i < count; i += gridDim.x * blockDim.x) {
        uint32_t h = (uint32_t)i * 2654435761u + seed;
        h ^= h >> 15, h *= 2246822519u, h ^= h >> 13, h *= 3266489917u, h ^= h >> 16;
        set_real(x, TYPE, i, (float)(int32_t)h * 0x1p-31f);
    }
}
__global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {
    }
}
__device__ uint32_t sample_at(const gemm_args &a, uint32_t i) {
    return i == 0 ? a.rows * a.columns - 1
                  : (uint64_t)(i * 2654435761u) * (a.rows * a.columns) >> 32;
}
__global__ void reference(gemm_args a, problem q, double *expected) {
    uint32_t at = sample_at(a, blockIdx.x), column = at % a.columns, row = at / a.columns;
    int left = row % a.across.out.size * q.stride - a.across.before,
        top = row / a.across.out.size % a.down.out.size * q.stride - a.down.before,
        image = row / a.across.out.size / a.down.out.size, depth = q.kernel * q.kernel * q.channels;
    double sum = 0;
    for (int i = threadIdx.x; i < depth; i += 32) {
        int c = i % q.channels, x = left + i / q.channels % q.kernel,
            y = top + i / q.channels / q.kernel;
        if (x >= 0 && x < q.width && y >= 0 && y < q.height)
            sum += (double)real_at(a.x, TYPE,
                                   ((image * q.height + y) * q.width + x) * q.channels + c) *
                   real_at(a.weights, TYPE, column * depth + i);
    }
    for (int d = 16; d; d /= 2)
        sum += __shfl_xor_sync(~0u, sum, d);
    sum +=
        real_at(a.then.bias, TYPE, column) + (q.residual ? real_at(a.then.residual, TYPE, at) : 0);
    expected[blockIdx.x] = q.gelu ? sum * 0.5 * (1 + erf(sum * M_SQRT1_2)) : fmax(sum, 0.0);
}
__global__ void distance(gemm_args a, const double *expected, double *out) {
    __shared__ double e[2];
    e[0] = e[1] = 0;
    __syncthreads();
    double d2 = 0, n2 = 0;
    for (uint32_t i = threadIdx.x; i < SAMPLES; i += blockDim.x) {
        double d = real_at(a.y, TYPE, sample_at(a, i)) - expected[i];
        d2 += d * d, n2 += expected[i] * expected[i];
    }
    atomicAdd(e, d2), atomicAdd(e + 1, n2);
    __syncthreads();
    *out = sqrt(e[0] / e[1]);
    for (uint32_t i = threadIdx.x; i < SAMPLES; i += blockDim.x)
        set_real(a.y, TYPE, sample_at(a, i), NAN);
}
static size_t up(size_t a, size_t b) {
    return (a + b - 1) / b;
}
static divisor divisor_of(size_t size) {
    uint32_t shift = 0;
    while ((1ull << shift) < size)
        shift++;
    return {(uint32_t)size, (uint32_t)((((1ull << shift) - size) << 32) / size + 1), shift};
}
int main() {
    const size_t POOL = 512 << 20;
    char *x, *y, *pool, *residual;
    float *partial;
    uint32_t *arrivals;
    double *expected, *error;
    for (char **p : {&x, &y, &pool, &residual}) {
        CHECK(cudaMalloc(p, POOL));
        fill<<<2048, 256>>>(*p, POOL / SIZE, (uint32_t)((uintptr_t)*p >> 20));
    }
    CHECK(cudaMalloc(&partial, POOL));
    CHECK(cudaMalloc(&arrivals, 1 << 16));
    CHECK(cudaMemset(arrivals, 0, 1 << 16));
    CHECK(cudaMalloc(&expected, SAMPLES * 8));
    CHECK(cudaMallocHost(&error, 8));
    cudaStream_t s;
    cudaEvent_t t0, t1;
    CHECK(cudaStreamCreate(&s));
    CHECK(cudaEventCreate(&t0));
    CHECK(cudaEventCreate(&t1));
    for (const candidate &c : CANDIDATES)
        CHECK(
            cudaFuncSetAttribute(c.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, 226 << 10));
    size_t place = 0;
    problem q;
    while (scanf("%d %d %d %d %d %d %d %d %d", &q.images, &q.height, &q.width, &q.channels,
                 &q.filters, &q.kernel, &q.stride, &q.residual, &q.gelu) == 9) {
        q.channels = up(q.channels, 16 / SIZE) * (16 / SIZE);
        auto slide_of = [&](int in) {
            return slide{in,
                         q.kernel,
                         q.stride,
                         1,
                         q.kernel / 2,
                         q.kernel / 2,
                         divisor_of(up(in, q.stride))};
        };
        gemm_args a = {y, x, pool};
        a.arrivals = arrivals, a.down = slide_of(q.height), a.across = slide_of(q.width);
        a.rows = q.images * a.down.out.size * a.across.out.size, a.columns = q.filters;
        a.pixel_pieces = divisor_of(q.channels * SIZE / 16),
        a.pieces = a.pixel_pieces.size * q.kernel * q.kernel;
        a.kernel_width = divisor_of(q.kernel), a.has_constant_weights = 1;
        a.then = {nullptr,
                  residual + 4096,
                  q.residual ? residual : nullptr,
                  {(uint8_t)(q.gelu ? DO_GELU : DO_CLAMP), {}, 0, INFINITY}};
        reference<<<SAMPLES, 32, 0, s>>>(a, q, expected);
        size_t weight_bytes = up((size_t)a.pieces * 16 * a.columns, 256) * 256;
        double flops = 2.0 * a.rows * a.columns * a.pieces * (FORMAT == (int)FORMAT_float ? 24 : 8);
        int repeats = flops > 1e10 ? 5 : 14;
        for (const candidate &c : CANDIDATES)
            for (int clustered = 0; clustered < 2; clustered++)
                for (size_t splits : {1, 2, 3, 4, 6, 8, 12, 16}) {
                    size_t steps = up(a.pieces, c.pieces), each = up(steps, splits),
                           tiles = up(a.rows, c.rows) * up(a.columns, c.columns);
                    if (up(steps, each) != splits || (splits > 1 && tiles * splits > 420) ||
                        (clustered && (splits == 1 || splits > 8)))
                        continue;
                    if ((!clustered && (splits == 3 || splits == 6)) ||
                        c.columns >= 2 * up(a.columns, 32) * 32)
                        continue;
                    if (c.rows * c.columns <= 2048 && tiles > 3000 && a.columns > 32)
                        continue;
                    if (tiles * splits < 12 && c.rows * c.columns > 4096)
                        continue;
                    a.column_tiles = divisor_of(up(a.columns, c.columns)),
                    a.splits = divisor_of(splits), a.split_steps = each;
                    a.cluster_rows = clustered ? up(c.rows, splits) : 0,
                    a.partial_sums = splits > 1 && !clustered ? partial : nullptr;
                    size_t parts = 1 + (c.kind && FORMAT == (int)FORMAT_float),
                           shared = std::max<size_t>(
                               std::min<size_t>(c.stages, each) * (c.rows + parts * c.columns) *
                                   c.pieces * 16,
                               8 / c.down / c.across * c.rows * (c.columns + 8) * 4);
                    cudaLaunchAttribute how[2] = {
                        {cudaLaunchAttributeProgrammaticStreamSerialization},
                        {cudaLaunchAttributeClusterDimension}};
                    how[0].val.programmaticStreamSerializationAllowed = 1,
                    how[1].val.clusterDim = {(unsigned)splits, 1, 1};
                    cudaLaunchConfig_t config = {dim3(tiles * splits), dim3(256), shared, s, how,
                                                 1u + clustered};
                    a.weights = pool;
                    if (cudaLaunchKernelEx(&config, c.kernel, a)) {
                        cudaGetLastError();
                        continue;
                    }
                    distance<<<1, 256, 0, s>>>(a, expected, error);
                    spin<<<1, 1, 0, s>>>(repeats * 9000);
                    CHECK(cudaEventRecord(t0, s));
                    for (int i = 0; i < repeats; i++) {
                        place = place + 2 * weight_bytes > POOL ? 0 : place + weight_bytes;
                        a.weights = pool + place;
                        CHECK(cudaLaunchKernelEx(&config, c.kernel, a));
                    }
                    CHECK(cudaEventRecord(t1, s));
                    if (cudaError_t e = cudaEventSynchronize(t1)) {
                        fprintf(stderr, "%s %d %dx%d %zu %d: %s\n", c.format, c.kind, c.rows,
                                c.columns, splits, clustered, cudaGetErrorString(e));
                        return 1;
                    }
                    float ms;
                    CHECK(cudaEventElapsedTime(&ms, t0, t1));
                    printf("%s,%u,%u,%u,%d,%d,%d,%d,%d,%d,%d,%d,%d,%d,%d,%zu,%d,%.2f,%.1e\n",
                           c.format, a.rows, a.columns, a.pieces, q.kernel, q.residual, q.gelu,
                           c.kind, c.blocks, c.rows, c.columns, c.down, c.across, c.pieces,
                           c.stages, splits, clustered, (1e3 * ms - 3) / repeats, *error);
                }
        fflush(stdout);
    }
}

/* The microkernels of matrix products, under the rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_MATMUL_MATMUL_H
#define LINNET_CPU_MICROKERNELS_MATMUL_MATMUL_H

#include "cpu/microkernels/microkernels.h"

/* c = clamp(a * b + bias + addend) for one panel of packed weights. */
typedef struct {
    size_t rows, columns, depth;
    const float *a;
    size_t a_stride;
    const float *b; /* depth rows of `columns`, padded to the config's column_unit */
    float *c;
    size_t c_stride;
    const float *bias;       /* may be null */
    const float *addend;     /* may be null or `c`; it has the stride of `c` */
    const activation *clamp; /* may be null */
    const float *upcoming;   /* weights to fetch into the cache meanwhile; never read */
    size_t upcoming_count;
    /* If `tap_count` is not 0, A is that many pieces of `depth`, and `a` is not used. Piece t of
     * row r is at taps[t * a_stride + r] + tap_offset. Those at `zeros` may be skipped. */
    const float *const *taps, *zeros;
    size_t tap_count, tap_offset;
} gemm_strip;

/* Matrices of float32 weights, or of 16-bit ones for a config that `widens`, with `taps * depth`
 * rows, which need not be aligned. A convolution keeps its taps innermost, and the packed rows have
 * them outermost. */
typedef struct {
    const void *data;
    size_t matrices, taps, depth, columns;
    size_t matrix_stride, row_stride, column_stride;
    const float *scale;  /* for each column of each matrix, or null */
    size_t scale_stride; /* between matrices */
} weight_source;

typedef struct gemm_config gemm_config;

/* Packs whole panels of one matrix; `out` is where the first of them goes. */
typedef void gemm_packer(const gemm_config *config, const weight_source *source, size_t matrix,
                         range columns, float *out);

/* The most columns that any config's `multiply_row` takes. */
enum { WIDEST_ROW = 8 * WIDEST_VECTOR };

/* A GEMM microkernel with the layout of its weights. Those are packed in panels of nr columns, each
 * with all its rows together. A packed row has a 32-bit word for each column, which holds kr
 * neighbours along the depth; a strip's `depth` counts such rows. */
struct gemm_config {
    instruction_set isa;
    linnet_type weight_type;
    size_t mr, nr, kr;  /* the rows and columns of a register tile, and the depth of one step */
    size_t column_unit; /* the last panel is padded with zeros to a multiple of this */
    gemm_packer *pack;
    void (*gemm)(const gemm_strip *strip);
    /* Converts a row of A to the weights' type, padded with zeros to a multiple of kr. `y` may be
     * `x`. If this is null, `gemm` reads floats where they lie, and also takes a table of taps. */
    void (*pack_a)(float *y, const float *x, size_t count);
    /* One row times `row_columns` in whole panels, with the same bits as `gemm`. May be null. */
    void (*multiply_row)(float *y, const float *x, const float *packed, const float *bias,
                         size_t depth);
    size_t row_columns;
    /* The weights are 16-bit floats, in panels of half the size, and A stays float32. `gemm` takes
     * only up to mr rows of a whole panel. For other strips, the caller widens the panel. */
    bool widens;
};

/* These take their sizes from the config, so cpu/matmul/pack.c defines them once for all sets. */
gemm_packer pack_f32_panels, pack_bf16_panels, pack_half_panels;

DECLARE_CONFIGS(gemm_config, f32_gemm_config);
/* On AVX-512, this one needs the BF16 extension. */
DECLARE_CONFIGS(gemm_config, bf16_gemm_config);

/* For weights of float32 or bfloat16. With a constant type, only that one is linked. */
static inline const gemm_config *gemm_config_for(instruction_set isa, linnet_type weight_type) {
    return weight_type == LINNET_BFLOAT16 ? CONFIG_FOR(isa, bf16_gemm_config)
                                          : CONFIG_FOR(isa, f32_gemm_config);
}

DECLARE_CONFIGS(gemm_config, f16_weights_config);
DECLARE_CONFIGS(gemm_config, bf16_weights_config);

/* For weights that the model holds as float16 or bfloat16. */
static inline const gemm_config *half_weights_config_for(instruction_set isa, linnet_type type) {
    return type == LINNET_FLOAT16 ? CONFIG_FOR(isa, f16_weights_config)
                                  : CONFIG_FOR(isa, bf16_weights_config);
}

typedef struct {
    /* Rounds two rows of whole vectors into one row of bf16 pairs. A null `second` is zeros. */
    void (*interleave)(float *y, const float *first, const float *second, size_t count);
} bf16_pairs_config;

DECLARE_CONFIGS(bf16_pairs_config, bf16_pairs_config);

static inline const bf16_pairs_config *bf16_pairs_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, bf16_pairs_config);
}

/* c = a * b for dense matrices of float64, int32 or int64. */
typedef struct {
    linnet_type type;
    size_t rows, columns, depth;
    const void *a, *b;
    void *c;
} typed_product;

typedef struct {
    void (*multiply)(const typed_product *p);
} typed_gemm_config;

DECLARE_CONFIGS(typed_gemm_config, typed_gemm_config);

static inline const typed_gemm_config *typed_gemm_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, typed_gemm_config);
}

#endif

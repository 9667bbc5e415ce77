/* Packs float32 weights into the layout that a gemm_config describes. */
#ifndef LINNET_CPU_MATMUL_PACK_H
#define LINNET_CPU_MATMUL_PACK_H

#include "cpu/cpu.h"
#include "cpu/microkernels/matmul/matmul.h"

/* Packed weights, with the config that gives their type and layout and that multiplies by them. */
typedef struct {
    const gemm_config *gemm;
    const float *data; /* in the compiler's store; null if the weights are not constant */
    bool paired;       /* the facts of paired.h follow them */
} packed_weights;

static inline const gemm_config *f32_gemm(instruction_set isa) {
    return gemm_config_for(isa, LINNET_FLOAT32);
}

/* The rows that packed weights have for this much of the depth. */
static inline size_t packed_rows(const gemm_config *gemm, size_t depth) {
    return gemm->kr == 1 ? depth : divide_up(depth, gemm->kr);
}

/* The 32-bit words that some of the depth takes, for some padded columns. */
static inline size_t packed_words(const gemm_config *gemm, size_t depth, size_t columns) {
    return size_product(packed_rows(gemm, depth), columns >> gemm->widens);
}

/* The 32-bit words in one packed matrix. */
static inline size_t packed_size(const gemm_config *gemm, size_t depth, size_t columns) {
    return packed_words(gemm, depth, round_up(columns, gemm->column_unit));
}

/* The padded width of the panel that starts at `column`. */
static inline size_t panel_width_at(const gemm_config *gemm, size_t column, size_t columns) {
    size_t left = columns - column;
    return left >= gemm->nr ? gemm->nr : round_up(left, gemm->column_unit);
}

/* The 32-bit words that pack_all writes. */
size_t packed_total(const gemm_config *gemm, const weight_source *source);
void pack_all(const gemm_config *gemm, team *threads, const weight_source *source, float *out);
/* Packs into the compiler's store, for `packed->gemm`, and sets `packed->data`. */
linnet_status *prepack(compiler *cc, const weight_source *source, packed_weights *packed);
/* Lets the model's weights be rebuilt from those that were just prepacked, if packing lost nothing.
 */
linnet_status *offer_unpacking(const compiler *cc, buffer *memory, const weight_source *source,
                               const packed_weights *packed);

#endif

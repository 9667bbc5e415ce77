/* The forms of QMoE's weights. */
#include "ops/matmul/experts.h"
#include "ops/quantize/quantized.h"

/* Twice an FP4 number is an integer, from -12 to 12. */
enum { FP4_ZERO_POINT = 12 };
static const uint8_t fp4_codes[16] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};

/* 16 / bits columns take turns, with 64 weights each. Every 128 bits of those are a transposed
 * matrix of 8 rows. */
static void read_interleaved(const expert_matrices *m, size_t row, range depth, uint8_t *codes) {
    enum { TILE = 64 };
    size_t group = 16 / m->bits, within = 8 * group - 1,
           first = row / group * group * (size_t)m->depth + row % group * TILE;
    for (size_t k = depth.begin; k < depth.end; k++) {
        size_t at = first + k / TILE * TILE * group + (k % TILE & ~within) + k % 8 * group +
                    (k & within) / 8;
        *codes++ = (uint8_t)bit_field(m->weights->data, at * m->bits, m->bits);
    }
}

void read_expert_codes(const expert_matrices *m, size_t expert, size_t column, range depth,
                       uint8_t *codes) {
    size_t row = expert * (size_t)m->columns + column;
    if (m->coding == CODES_INTERLEAVED) {
        read_interleaved(m, row, depth, codes);
        return;
    }
    for (size_t k = depth.begin; k < depth.end; k++) {
        unsigned code =
            bit_field(m->weights->data, (row * (size_t)m->depth + k) * m->bits, m->bits);
        *codes++ = m->coding == CODES_FP4 ? fp4_codes[code] : (uint8_t)code;
    }
}

static size_t block_of(const expert_matrices *m, size_t k) {
    return m->block ? k / m->block : 0;
}

double expert_scale(const expert_matrices *m, size_t expert, size_t column, size_t k) {
    size_t blocks = m->scales->rank == 3 ? (size_t)m->scales->dims[2] : 1;
    double scale =
        number_at(m->scales, (expert * (size_t)m->columns + column) * blocks + block_of(m, k));
    if (m->global_scales)
        scale *= float_at(m->global_scales, expert);
    return m->coding == CODES_FP4 ? scale / 2 : scale;
}

float expert_zero_point(const expert_matrices *m, size_t expert, size_t column, size_t k) {
    const tensor *t = m->zero_points;
    if (!t)
        return m->coding == CODES_FP4 ? FP4_ZERO_POINT : (float)(1 << (m->bits - 1));
    size_t row = t->rank == 3 ? expert * (size_t)m->columns + column : expert,
           place = t->rank == 3 ? block_of(m, k) : column;
    return (float)bit_field(t->data, row * (size_t)t->dims[t->rank - 1] * 8 + place * m->bits,
                            m->bits);
}

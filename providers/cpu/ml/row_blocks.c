#include "cpu/ml/row_blocks.h"

#include "cpu/microkernels/norm/norm.h"

#include <string.h>

static size_t thread_bytes(const block_plan *p) {
    return round_up(p->fixed_bytes + size_product(p->rows, p->row_bytes), CACHE_LINE);
}

linnet_status *plan_blocks(const op_call *c, block_plan wanted, step_needs *needs) {
    wanted.rows = min_size(wanted.rows, row_count(c));
    *(block_plan *)c->plan = wanted;
    needs->scratch = size_product(thread_bytes(&wanted), c->team->size);
    return NULL;
}

static void run_part(const op_call *c, range part, size_t thread) {
    const block_plan *p = c->plan;
    for (size_t row = part.begin; row < part.end && !stop_due(); row += p->rows)
        p->function(c, (range){row, min_size(row + p->rows, part.end)},
                    c->scratch ? (char *)c->scratch + thread * thread_bytes(p) : NULL);
}

linnet_status *run_blocks(const op_call *c) {
    size_t rows = row_count(c), work = size_product(rows, ((const block_plan *)c->plan)->row_work);
    run_in_parts(c, rows, long_task_count(c->team, rows, work, PRODUCTS_PER_TASK), run_part);
    return NULL;
}

const float *float_rows(const op_call *c, range rows, float *room) {
    const tensor *x = c->in[0];
    const void *first = (const char *)x->data + type_bytes(x->type, rows.begin * row_width(c));
    if (x->type == LINNET_FLOAT32)
        return first;
    convert_elements(LINNET_FLOAT32, room, x->type, first, (rows.end - rows.begin) * row_width(c));
    return room;
}

static inline size_t best_of(const predictor *p, const float *scores) {
    if (p->pairing)
        return scores[0] > p->cutoff;
    size_t best = 0;
    float largest = scores[0];
    for (size_t i = 1; i < p->scores; i++) {
        best = scores[i] > largest ? i : best;
        largest = scores[i] > largest ? scores[i] : largest;
    }
    return best;
}

static void write_labels(const op_call *c, range rows, const float *scores, size_t stride) {
    const predictor *p = c->params;
    for (size_t row = rows.begin; row < rows.end; row++, scores += stride)
        if (p->labels.type == LINNET_STRING)
            set_object(c->out[0], row, string_at(&p->labels, best_of(p, scores)));
        else
            ((int64_t *)c->out[0]->data)[row] = ((int64_t *)p->labels.data)[best_of(p, scores)];
}

void write_predictions(instruction_set isa, const op_call *c, range rows, const float *scores,
                       size_t stride, double *room) {
    const predictor *p = c->params;
    if (p->gives_sign || p->transform > POST_LOGISTIC || score_output(c)->type != LINNET_FLOAT32) {
        for (size_t row = rows.begin; row < rows.end; row++, scores += stride) {
            load_reals(room, LINNET_FLOAT32, scores, 0, 1, p->scores);
            write_prediction(c, row, best_class(p, room), room);
        }
        return;
    }
    if (p->labels.data)
        write_labels(c, rows, scores, stride);
    size_t width = p->columns, count = (rows.end - rows.begin) * width;
    float *y = (float *)score_output(c)->data + rows.begin * width;
    for (size_t at = 0; at < count; at += width, scores += stride)
        if (p->pairing) {
            y[at] = (float)(p->pairing == PAIRED_COMPLEMENT) - scores[0];
            y[at + 1] = scores[0];
        } else if (p->transform == POST_SOFTMAX) {
            softmax_config_for(isa)->softmax(y + at, scores, 1, NULL, width);
        } else {
            for (size_t i = 0; i < width; i++)
                y[at + i] = scores[i];
        }
    if (p->transform == POST_LOGISTIC)
        maths_config_for(isa)->sigmoid(&(activation){ACTIVATION_SIGMOID}, y, y, 1, count, count);
}

linnet_status *pack_product(compiler *cc, const float *weights, row_product *product) {
    weight_source source = {weights,
                            1,
                            1,
                            product->depth,
                            product->columns,
                            .row_stride = 1,
                            .column_stride = product->depth};
    return prepack(cc, &source, &product->weights);
}

void multiply_rows(const row_product *p, float *y, const float *x, size_t rows) {
    const gemm_config *gemm = p->weights.gemm;
    for (size_t column = 0; column < p->columns; column += gemm->nr)
        gemm->gemm(&(gemm_strip){rows, min_size(gemm->nr, p->columns - column), p->depth, x,
                                 p->depth, p->weights.data + column * p->depth, y + column,
                                 p->columns, p->bias + column});
}

/* Four lanes, which every processor has. */
typedef float quad __attribute__((vector_size(16)));
typedef uint32_t quad_bits __attribute__((vector_size(16)));

typedef enum { OF_PRODUCTS, OF_SQUARED_GAPS, OF_SIZES } summand;

static inline quad summands(summand kind, const float *a, const float *b, size_t count) {
    quad x = {0}, y = {0};
    memcpy(&x, a, count * sizeof(float));
    memcpy(&y, b, count * sizeof(float));
    if (kind == OF_SIZES)
        return (quad)((quad_bits)x & 0x7fffffffu);
    return kind == OF_PRODUCTS ? x * y : (x - y) * (x - y);
}

static inline __attribute__((always_inline)) float sum_piece(summand kind, const float *a,
                                                             const float *b, size_t count) {
    quad s0 = {0}, s1 = {0}, s2 = {0}, s3 = {0};
    size_t at = 0;
    for (; at + 16 <= count; at += 16) {
        s0 += summands(kind, a + at, b + at, 4);
        s1 += summands(kind, a + at + 4, b + at + 4, 4);
        s2 += summands(kind, a + at + 8, b + at + 8, 4);
        s3 += summands(kind, a + at + 12, b + at + 12, 4);
    }
    for (; at + 4 <= count; at += 4)
        s0 += summands(kind, a + at, b + at, 4);
    for (; at < count; at++)
        s1 += summands(kind, a + at, b + at, 1);
    s0 = (s0 + s1) + (s2 + s3);
    return (s0[0] + s0[1]) + (s0[2] + s0[3]);
}

static __attribute__((noinline)) float sum_pieces(summand kind, const float *a, const float *b,
                                                  size_t count) {
    float total = 0;
    for (size_t at = 0; at < count; at += LONGEST_SUM)
        total += sum_piece(kind, a + at, b + at, min_size(count - at, LONGEST_SUM));
    return total;
}

static inline __attribute__((always_inline)) float sum_of(summand kind, const float *a,
                                                          const float *b, size_t count) {
    return count <= LONGEST_SUM ? sum_piece(kind, a, b, count) : sum_pieces(kind, a, b, count);
}

float dot_product(const float *a, const float *b, size_t count) {
    return sum_of(OF_PRODUCTS, a, b, count);
}
float squared_distance(const float *a, const float *b, size_t count) {
    return sum_of(OF_SQUARED_GAPS, a, b, count);
}
float absolute_sum(const float *a, size_t count) {
    return sum_of(OF_SIZES, a, a, count);
}

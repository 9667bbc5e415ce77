#include "cpu/matmul/pack.h"

#include "cpu/matmul/paired.h"
#include "ops/built.h"
#include "ops/rows.h"

#include <string.h>

/* Rows that are copied across all panels before the next, so that reads stay in few pages. */
enum { ROW_BAND = 32, COLUMN_BAND = 1 << 16, COLUMNS_PER_TASK = 256 };
enum { STACKED_FLOATS = 4096 };

static inline void copy_panel_rows(float *out, const char *in, size_t row_bytes, size_t rows,
                                   size_t width) {
    for (size_t row = 0; row < rows; row++)
        memcpy(out + row * width, in + row * row_bytes, width * sizeof(float));
}

static void copy_block(const gemm_config *gemm, const weight_source *s, const char *in, size_t rows,
                       size_t columns, float *out, size_t width) {
    size_t row_bytes = s->row_stride * sizeof(float);
    if (columns < width)
        memset(out, 0, rows * width * sizeof(float));
    /* A constant size lets the copy be a few instructions. */
    if (s->column_stride == 1 && columns == width && width == 16) {
        copy_panel_rows(out, in, row_bytes, rows, 16);
    } else if (s->column_stride == 1) {
        for (size_t row = 0; row < rows; row++)
            memcpy(out + row * width, in + row * row_bytes, columns * sizeof(float));
    } else if (s->row_stride == 1) {
        transpose_floats(gemm->isa, out, width, in, s->column_stride, columns, rows);
    } else {
        for (size_t column = 0; column < columns; column++, in += s->column_stride * sizeof(float))
            for (size_t row = 0; row < rows; row++)
                memcpy(out + row * width + column, in + row * row_bytes, sizeof(float));
    }
}

/* Some of one tap's rows of the panel that starts at `column`, as floats. */
static void pack_tap(const gemm_config *gemm, const weight_source *s, size_t matrix, size_t tap,
                     range rows, size_t column, float *out) {
    size_t width = panel_width_at(gemm, column, s->columns),
           count = min_size(width, s->columns - column);
    size_t first =
        matrix * s->matrix_stride + rows.begin * s->row_stride + column * s->column_stride + tap;
    copy_block(gemm, s, (const char *)s->data + first * sizeof(float), rows.end - rows.begin, count,
               out, width);
    for (size_t row = rows.begin; s->scale && row < rows.end; row++, out += width)
        apply_binary(gemm->isa, BINARY_MULTIPLY, out, out, 1,
                     s->scale + matrix * s->scale_stride + column, 1, count);
}

/* A filter's numbers are adjacent, with the taps innermost. So a band of them is transposed, and
 * then its rows are dealt out to their taps. */
static void pack_filters(const gemm_config *gemm, const weight_source *s, size_t matrix,
                         size_t column, float *panel) {
    _Alignas(CACHE_LINE) float turned[STACKED_FLOATS];
    size_t size = sizeof(float) >> gemm->widens, width = panel_width_at(gemm, column, s->columns),
           count = min_size(width, s->columns - column), length = s->taps * s->depth,
           band = STACKED_FLOATS / width, row_bytes = width * size;
    const char *in =
        (const char *)s->data + (matrix * s->matrix_stride + column * s->column_stride) * size;
    if (count < width)
        memset(turned, 0, min_size(band, length) * row_bytes);
    for (size_t first = 0; first < length && !stop_due_at(first / band, STACKED_FLOATS);
         first += band, in += band * size) {
        size_t rows = min_size(band, length - first);
        if (IS_BUILT(pass_keep_half_weights) && gemm->widens)
            transpose_narrow(turned, width, in, s->column_stride, count, rows, size);
        else
            transpose_floats(gemm->isa, turned, width, in, s->column_stride, count, rows);
        for (size_t row = 0; s->scale && row < rows; row++)
            apply_binary(gemm->isa, BINARY_MULTIPLY, turned + row * width, turned + row * width, 1,
                         s->scale + matrix * s->scale_stride + column, 1, count);
        for (size_t row = 0, at = first; row < min_size(rows, s->taps); row++, at++)
            copy_rows(
                (row_set){(char *)panel + (at % s->taps * s->depth + at / s->taps) * row_bytes,
                          row_bytes, divide_up(rows - row, s->taps)},
                (char *)turned + row * row_bytes, s->taps * row_bytes, row_bytes);
    }
}

static void pack_windows(const gemm_config *gemm, const weight_source *s, size_t matrix,
                         range columns, float *out) {
    for (size_t column = columns.begin; column < columns.end && !stop_due(); column += gemm->nr)
        pack_filters(gemm, s, matrix, column,
                     out + packed_words(gemm, s->taps * s->depth, column - columns.begin));
}

void pack_f32_panels(const gemm_config *gemm, const weight_source *s, size_t matrix, range columns,
                     float *out) {
    if (s->taps > 1) {
        pack_windows(gemm, s, matrix, columns, out);
        return;
    }
    size_t band = s->row_stride == 1 ? COLUMN_BAND : ROW_BAND;
    bool by_rows = s->column_stride == 1;
    /* Follow the source: along its rows if they are adjacent numbers, and else down each panel. */
    for (size_t first = columns.begin, span = by_rows ? columns.end - first : gemm->nr;
         first < columns.end &&
         !stop_due_at((first - columns.begin) / gemm->nr, gemm->nr * s->depth);
         first += span)
        for (size_t row = 0; row < s->depth && !stop_due_at(row, 16); row += band)
            for (size_t column = first; column < first + span; column += gemm->nr)
                pack_tap(gemm, s, matrix, 0, (range){row, min_size(row + band, s->depth)}, column,
                         out + (column - columns.begin) * s->depth +
                             row * panel_width_at(gemm, column, s->columns));
}

/* Rounds some rows of one panel, counted over all its taps, by way of floats on the stack. */
static void pack_bf16_band(const gemm_config *gemm, const weight_source *s, size_t matrix,
                           range rows, size_t column, float *panel) {
    _Alignas(CACHE_LINE) float floats[STACKED_FLOATS];
    size_t width = panel_width_at(gemm, column, s->columns);
    size_t tap = rows.begin / max_size(s->depth, 1);
    for (size_t row = rows.begin, count; row < rows.end; row += count, tap++) {
        size_t first = row - tap * s->depth;
        count = min_size(rows.end - row, s->depth - first);
        pack_tap(gemm, s, matrix, tap, (range){first, first + count}, column,
                 floats + (row - rows.begin) * width);
    }
    const float *pair = floats;
    for (size_t row = rows.begin; row < rows.end; row += 2, pair += 2 * width)
        bf16_pairs_config_for(gemm->isa)->interleave(
            panel + row / 2 * width, pair, row + 1 < rows.end ? pair + width : NULL, width);
}

void pack_bf16_panels(const gemm_config *gemm, const weight_source *s, size_t matrix, range columns,
                      float *out) {
    size_t depth = s->taps * s->depth, band = STACKED_FLOATS / gemm->nr / 2 * 2;
    for (size_t column = columns.begin; column < columns.end; column += gemm->nr)
        for (size_t row = 0; row < depth && !stop_due(); row += band)
            pack_bf16_band(gemm, s, matrix, (range){row, min_size(row + band, depth)}, column,
                           out + (column - columns.begin) * packed_rows(gemm, depth));
}

/* For one matrix without scales. */
void pack_half_panels(const gemm_config *gemm, const weight_source *s, size_t matrix, range columns,
                      float *out) {
    if (s->taps > 1) {
        pack_windows(gemm, s, matrix, columns, out);
        return;
    }
    const size_t size = sizeof(uint16_t), band = s->column_stride == 1 ? ROW_BAND : COLUMN_BAND;
    for (size_t row = 0; row < s->depth && !stop_due(); row += band)
        for (size_t column = columns.begin; column < columns.end; column += gemm->nr) {
            size_t width = panel_width_at(gemm, column, s->columns),
                   count = min_size(width, s->columns - column),
                   rows = min_size(band, s->depth - row);
            char *to = (char *)out + ((column - columns.begin) * s->depth + row * width) * size;
            const char *from =
                (const char *)s->data + (row * s->row_stride + column * s->column_stride) * size;
            if (count < width)
                memset(to, 0, rows * width * size);
            if (s->column_stride == 1)
                copy_rows((row_set){to, width * size, rows}, from, s->row_stride * size,
                          count * size);
            else
                transpose_narrow(to, width, from, s->column_stride, count, rows, size);
        }
}

typedef struct {
    const gemm_config *gemm;
    const weight_source *source;
    float *out;
    size_t parts; /* of each matrix */
} pack_job;

static void pack_task(void *context, size_t task, size_t thread) {
    const pack_job *job = context;
    const weight_source *s = job->source;
    size_t matrix = task / job->parts, first = task % job->parts * COLUMNS_PER_TASK,
           depth = s->taps * s->depth;
    float *out = job->out + matrix * packed_size(job->gemm, depth, s->columns) +
                 packed_words(job->gemm, depth, first);
    job->gemm->pack(job->gemm, s, matrix,
                    (range){first, min_size(first + COLUMNS_PER_TASK, s->columns)}, out);
    (void)thread;
}

size_t packed_total(const gemm_config *gemm, const weight_source *s) {
    return size_product(s->matrices, packed_size(gemm, s->taps * s->depth, s->columns));
}

void pack_all(const gemm_config *gemm, team *threads, const weight_source *source, float *out) {
    pack_job job = {gemm, source, out, divide_up(source->columns, COLUMNS_PER_TASK)};
    team alone = {.size = 1};
    team_run(packed_total(gemm, source) < 2 * (size_t)ELEMENTS_PER_TASK ? &alone : threads,
             source->matrices * job.parts, pack_task, &job);
}

linnet_status *prepack(compiler *cc, const weight_source *s, packed_weights *packed) {
    float *room;
    size_t facts = packed->paired ? facts_size(packed->gemm, s->taps * s->depth, s->columns) : 0;
    TRY(store_weights(cc, packed_total(packed->gemm, s) + facts, &room));
    packed->data = room;
    if (must_pack(cc))
        pack_all(packed->gemm, &cc->threads, s, room);
    if (must_pack(cc) && facts && !stop_due())
        measure_weights(packed->gemm, &cc->threads, s, room);
    return NULL;
}

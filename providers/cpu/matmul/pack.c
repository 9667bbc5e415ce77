#include "cpu/matmul/pack.h"

#include <string.h>

/* Rows that are copied across all panels before the next, so that reads stay in few pages. */
enum { ROW_BAND = 32, COLUMN_BAND = 1 << 16, COLUMNS_PER_TASK = 256 };

static inline void copy_rows(float *out, const char *in, size_t row_bytes, size_t rows,
                             size_t width) {
    for (size_t row = 0; row < rows; row++)
        memcpy(out + row * width, in + row * row_bytes, width * sizeof(float));
}

static void copy_block(const kernel_set *kernels, const weight_source *s, const char *in,
                       size_t rows, size_t columns, float *out, size_t width) {
    size_t row_bytes = s->row_stride * sizeof(float);
    if (columns < width)
        memset(out, 0, rows * width * sizeof(float));
    /* A constant size lets the copy be a few instructions. */
    if (s->column_stride == 1 && columns == width && width == 16) {
        copy_rows(out, in, row_bytes, rows, 16);
    } else if (s->column_stride == 1) {
        for (size_t row = 0; row < rows; row++)
            memcpy(out + row * width, in + row * row_bytes, columns * sizeof(float));
    } else if (s->row_stride == 1) {
        kernels->transpose(out, width, in, s->column_stride, columns, rows);
    } else {
        for (size_t column = 0; column < columns; column++, in += s->column_stride * sizeof(float))
            for (size_t row = 0; row < rows; row++)
                memcpy(out + row * width + column, in + row * row_bytes, sizeof(float));
    }
}

static void pack_band(const kernel_set *kernels, const weight_source *s, size_t matrix, range rows,
                      size_t column, float *panel) {
    size_t width = panel_width_at(kernels, column, s->columns),
           count = min_size(width, s->columns - column);
    size_t first =
        matrix * s->matrix_stride + rows.begin * s->row_stride + column * s->column_stride;
    for (size_t tap = 0; tap < s->taps; tap++) {
        float *out = panel + (tap * s->depth + rows.begin) * width;
        copy_block(kernels, s, (const char *)s->data + (first + tap) * sizeof(float),
                   rows.end - rows.begin, count, out, width);
        for (size_t row = rows.begin; s->scale && row < rows.end; row++, out += width)
            kernels->binary(BINARY_MULTIPLY, out, out, 1,
                            s->scale + matrix * s->scale_stride + column, 1, count);
    }
}

void pack_columns(const kernel_set *kernels, const weight_source *s, size_t matrix, range columns,
                  float *out) {
    size_t band = s->row_stride == 1 ? COLUMN_BAND : ROW_BAND;
    bool by_rows = s->column_stride == 1;
    /* Follow the source: along its rows if they are adjacent numbers, and else down each panel. */
    for (size_t first = columns.begin, span = by_rows ? columns.end - first : kernels->panel_width;
         first < columns.end && !stop_due_at((first - columns.begin) / kernels->panel_width,
                                             kernels->panel_width * s->depth);
         first += span)
        for (size_t row = 0; row < s->depth && !stop_due_at(row, 16); row += band)
            for (size_t column = first; column < first + span; column += kernels->panel_width)
                pack_band(kernels, s, matrix, (range){row, min_size(row + band, s->depth)}, column,
                          out + (column - columns.begin) * s->taps * s->depth);
}

typedef struct {
    const kernel_set *kernels;
    const weight_source *source;
    float *out;
    size_t parts; /* of each matrix */
} pack_job;

static void pack_task(void *context, size_t task, size_t thread) {
    const pack_job *job = context;
    const weight_source *s = job->source;
    size_t matrix = task / job->parts, first = task % job->parts * COLUMNS_PER_TASK,
           rows = s->taps * s->depth;
    float *out = job->out + matrix * packed_size(job->kernels, rows, s->columns) + first * rows;
    pack_columns(job->kernels, s, matrix,
                 (range){first, min_size(first + COLUMNS_PER_TASK, s->columns)}, out);
    (void)thread;
}

size_t packed_total(const kernel_set *kernels, const weight_source *s) {
    return size_product(s->matrices, packed_size(kernels, s->taps * s->depth, s->columns));
}

void pack_all(const kernel_set *kernels, team *threads, const weight_source *source, float *out) {
    pack_job job = {kernels, source, out, divide_up(source->columns, COLUMNS_PER_TASK)};
    team alone = {.size = 1};
    team_run(packed_total(kernels, source) < 2 * (size_t)ELEMENTS_PER_TASK ? &alone : threads,
             source->matrices * job.parts, pack_task, &job);
}

static void pair_panels(const kernel_set *kernels, const weight_source *s, const float *in,
                        float *out) {
    size_t rows = s->taps * s->depth;
    for (size_t matrix = 0; matrix < s->matrices; matrix++) {
        for (size_t column = 0, width; column < s->columns && !stop_due();
             column += width, in += rows * width) {
            width = panel_width_at(kernels, column, s->columns);
            for (size_t row = 0; row < rows; row += 2, out += width)
                kernels->pair_rows(out, in + row * width,
                                   row + 1 < rows ? in + (row + 1) * width : NULL, width);
        }
    }
}

static linnet_status *pack_pairs(compiler *cc, const weight_source *s, float *out) {
    buffer *whole;
    TRY(buffer_create_lasting(size_product(packed_total(cc->target.kernels, s), sizeof(float)),
                              &whole));
    pack_all(cc->target.kernels, &cc->threads, s, whole->data);
    pair_panels(cc->target.kernels, s, whole->data, out);
    buffer_release(whole);
    return NULL;
}

linnet_status *pack_for_good(compiler *cc, const weight_source *s, bool as_pairs,
                             const float **out) {
    const kernel_set *kernels = cc->target.kernels;
    size_t rows = s->taps * s->depth;
    float *packed;
    TRY(store_weights(
        cc,
        size_product(s->matrices,
                     packed_size(kernels, as_pairs ? divide_up(rows, 2) : rows, s->columns)),
        &packed));
    *out = packed;
    if (must_pack(cc) && !as_pairs)
        pack_all(kernels, &cc->threads, s, packed);
    return must_pack(cc) && as_pairs ? pack_pairs(cc, s, packed) : NULL;
}

/* Copies and fills of many rows, which stay quick when the rows are a few bytes long. Steps are in
 * bytes. None of these looks for a stop, so callers take a band of rows at a time. */
#ifndef LINNET_OPS_ROWS_H
#define LINNET_OPS_ROWS_H

#include "base/util.h"

typedef struct {
    void *first;
    size_t step, count;
} row_set;

/* From this many bytes on, rows are best taken in order, by the C library. */
enum { LONG_ROW = 2 * CACHE_LINE };

void copy_each_row(void *first, size_t step, size_t count, const void *in, size_t in_step,
                   size_t bytes);
void fill_each_row(void *first, size_t step, size_t count, const void *element, size_t size,
                   size_t length);

/* These pass the set in registers. Through the stack, each call would stall on reading it back. */

/* Copies `bytes` to each row of `out`. `in_step` may be 0, or wrap to go backwards. */
static inline void copy_rows(row_set out, const void *in, size_t in_step, size_t bytes) {
    copy_each_row(out.first, out.step, out.count, in, in_step, bytes);
}

/* Writes `length` copies of an element of 1, 2, 4 or 8 bytes to each row. */
static inline void fill_rows(row_set out, const void *element, size_t size, size_t length) {
    fill_each_row(out.first, out.step, out.count, element, size, length);
}

/* How many rows of this size stay in the first cache while several passes go over them. */
static inline size_t rows_in_band(size_t row_bytes) {
    enum { BAND_BYTES = 8192 };
    return BAND_BYTES / (row_bytes + 1) + 1;
}

#endif

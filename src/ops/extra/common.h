/* Checks and loops that several families of tensor operators share. */
#ifndef LINNET_OPS_EXTRA_COMMON_H
#define LINNET_OPS_EXTRA_COMMON_H

#include "ops/params.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* The default of an integer attribute whose absence has a meaning of its own. */
#define ABSENT INT32_MIN
#define TWO_PI 6.283185307179586

/* The element type that an attribute names. */
static inline linnet_type named_type(int64_t number) {
    return number > 0 && number <= 0xff ? (linnet_type)number : LINNET_UNDEFINED;
}

linnet_status *expect_result_type(const node *n, type_set allowed);
/* Refuses a tensor, if given, that cannot have the shape of `like`. */
linnet_status *expect_shape(const tensor *t, const tensor *like, const char *what);
/* An input that is one integer: `fallback` if it is omitted, and a symbol until it can be read. */
linnet_status *scalar_size(op_call *c, size_t input, dim fallback, dim *size);
linnet_status *expect_at_least(dim size, int64_t lowest, const char *what);

static inline void set_shape(tensor *t, int rank, const dim *dims) {
    t->rank = rank;
    memcpy(t->dims, dims, (size_t)rank * sizeof *dims);
}

/* Copies a block, quickly if it is a single element. */
static inline void copy_bytes(void *out, const void *in, size_t bytes) {
    if (bytes == 4)
        memcpy(out, in, 4);
    else if (bytes == 8)
        memcpy(out, in, 8);
    else if (bytes == 1)
        memcpy(out, in, 1);
    else if (bytes == 2)
        memcpy(out, in, 2);
    else
        memcpy(out, in, bytes);
}

/* The indices count blocks of `bytes`. */
static inline void copy_block(const tensor *to, size_t to_index, const tensor *from,
                              size_t from_index, size_t bytes) {
    copy_bytes((char *)to->data + to_index * bytes, (const char *)from->data + from_index * bytes,
               bytes);
}

/* An element of a float32 tensor that may be unaligned. */
static inline float float_at(const tensor *t, size_t index) {
    float x;
    memcpy(&x, (const char *)t->data + index * sizeof x, sizeof x);
    return x;
}

/* Writes `count` copies of an element. A null one is zero, or the empty string. */
void fill_elements(void *out, const void *element, size_t size, size_t count);
/* Whether each of up to CHUNK elements is other than zero, or than the empty string. */
void load_truths(bool *out, const tensor *t, size_t first, size_t count);
size_t count_truths(const tensor *t, size_t count);

#endif

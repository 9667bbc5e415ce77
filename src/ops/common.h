/* Checks and loops that several families of tensor operators share. */
#ifndef LINNET_OPS_COMMON_H
#define LINNET_OPS_COMMON_H

#include "ops/params.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* The default of an integer attribute whose absence has a meaning of its own. */
#define ABSENT INT32_MIN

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
    else if (bytes <= LONGEST_PIECE)
        memcpy(out, in, bytes);
    else
        copy_until_stop(out, in, bytes);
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

/* real_at and set_real for inner loops, where the usual types should not cost a call. */
static inline double number_at(const tensor *t, size_t index) {
    double x;
    if (t->type != LINNET_FLOAT64)
        return t->type == LINNET_FLOAT32 ? float_at(t, index) : real_at(t, index);
    memcpy(&x, (const char *)t->data + index * sizeof x, sizeof x);
    return x;
}

static inline void set_number(const tensor *t, size_t index, double x) {
    if (t->type == LINNET_FLOAT32)
        ((float *)t->data)[index] = (float)x;
    else if (t->type == LINNET_FLOAT64)
        ((double *)t->data)[index] = x;
    else
        set_real(t, index, x);
}

/* An element of an int32 or int64 tensor. */
static inline int64_t index_at(const tensor *t, size_t index) {
    int64_t wide;
    int32_t narrow;
    if (t->type == LINNET_INT32) {
        memcpy(&narrow, (const char *)t->data + index * sizeof narrow, sizeof narrow);
        return narrow;
    }
    memcpy(&wide, (const char *)t->data + index * sizeof wide, sizeof wide);
    return wide;
}

/* The two ends of a p-norm. */
static inline double norm_term(double x, int64_t p) {
    if (p <= 2)
        return p == 2 ? x * x : fabs(x);
    return pow(fabs(x), (double)p);
}

static inline double norm_root(double sum, int64_t p) {
    if (p <= 2)
        return p == 2 ? sqrt(sum) : sum;
    return pow(sum, 1 / (double)p);
}

/* For a plain kernel whose items are independent, so that it needs no tuned twin to use threads.
 * There is at most a task for each thread, so each can have scratch of its own. */
typedef void share_function(void *job, range part, size_t task);
size_t op_tasks(const op_call *c, size_t items, size_t work);
void op_share(const op_call *c, size_t tasks, size_t items, share_function *function, void *job);

/* Splits a tensor's axes into those in `bits` and the others. */
void walk_split(const tensor *x, unsigned bits, walk *chosen, walk *others);

/* Writes `count` copies of an element. A null one is zero, or the empty string. */
void fill_elements(void *out, const void *element, size_t size, size_t count);
/* Lists those of up to CHUNK elements that are not zero or the empty string, and counts them. */
size_t find_truths(size_t *places, const tensor *t, size_t first, size_t count);
size_t count_truths(const tensor *t, size_t count);

/* Before opset 6, some operators carry a hint about reusing memory. */
#define OLD_HINT IGNORED(consumed_inputs)
#define ONLY_OLD_HINT                                                                              \
    .attributes = (const attribute_spec[]) {                                                       \
        OLD_HINT, {                                                                                \
            0                                                                                      \
        }                                                                                          \
    }

#endif

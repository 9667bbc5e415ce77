/* A typed, shaped view of memory, and the public tensor that owns one. */
#ifndef LINNET_DEVICE_TENSOR_H
#define LINNET_DEVICE_TENSOR_H

#include "base/region.h"
#include "base/text.h"
#include "device/buffer.h"
#include "device/elements.h"

enum { MAX_RANK = LINNET_MAX_RANK, UNKNOWN_RANK = -1 };

/* In a graph the rank may be unknown and the sizes symbolic: see graph/dim.h. */
typedef struct {
    linnet_type type;
    int rank;
    bool known; /* the elements can be read before the run: constant, or fixed by the plan */
    void *data;
    int64_t dims[MAX_RANK];
} tensor;

struct linnet_tensor {
    tensor view;
    buffer *memory;         /* null when the caller owns the elements */
    linnet_allocator *home; /* the allocator of that memory; null for the host's */
    const char *name;
    region objects; /* the strings or items that the elements point to */
    size_t strings_set;
};

/* The product of the sizes of axes `begin` to `end`. */
static inline size_t tensor_span(const tensor *t, int begin, int end) {
    size_t count = 1;
    for (int axis = begin; axis < end; axis++)
        count *= (size_t)t->dims[axis];
    return count;
}

static inline size_t tensor_count(const tensor *t) {
    return tensor_span(t, 0, t->rank);
}
static inline size_t tensor_bytes(const tensor *t) {
    return type_bytes(t->type, tensor_count(t));
}

/* Refuses negative sizes, and shapes for which the functions above could overflow. */
linnet_status *tensor_check_size(const tensor *t);

/* False if either rank is unknown. */
bool tensor_same_shape(const tensor *a, const tensor *b);
void tensor_copy_shape(tensor *to, const tensor *from);
/* In elements. */
void tensor_strides(const tensor *t, ptrdiff_t *strides);

/* Single elements, for plain kernels. */
double real_at(const tensor *t, size_t index);
int64_t int_at(const tensor *t, size_t index);
void set_real(const tensor *t, size_t index, double x);
void set_int(const tensor *t, size_t index, int64_t x);

/* Such as "[2, ?, 3]". */
strbuf shape_text(const tensor *t);

/* A public tensor of the type and shape of `like`, with uninitialised elements. */
linnet_status *tensor_allocate(linnet_allocator *home, const tensor *like, const char *name,
                               linnet_tensor **out);
/* Fills in and checks a type and shape that came through the public API. */
linnet_status *tensor_describe(tensor *t, linnet_type type, const int64_t *dims, size_t rank);

#endif

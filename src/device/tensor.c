#include "device/tensor.h"

#include <inttypes.h>
#include <string.h>

/* Beyond what can be allocated, with room for the products that kernels form from it. */
#define MAX_ELEMENTS (SIZE_MAX >> (SIZE_MAX > UINT32_MAX ? 20 : 4))

linnet_status *tensor_check_size(const tensor *t) {
    size_t count = 1;
    for (int axis = 0; axis < t->rank; axis++) {
        if (t->dims[axis] < 0)
            return INVALID("axis %d has the negative size %" PRId64, axis, t->dims[axis]);
        /* Skipping zeros bounds every partial product of an empty tensor too. */
        if (t->dims[axis])
            count = size_product(count, to_size((uint64_t)t->dims[axis]));
    }
    return count > MAX_ELEMENTS ? INVALID("the shape %s is too large", shape_text(t).text) : NULL;
}

bool tensor_same_shape(const tensor *a, const tensor *b) {
    if (a->rank != b->rank || a->rank == UNKNOWN_RANK)
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->dims[axis] != b->dims[axis])
            return false;
    return true;
}

void tensor_copy_shape(tensor *to, const tensor *from) {
    to->rank = from->rank;
    memmove(to->dims, from->dims, sizeof to->dims);
}

void tensor_strides(const tensor *t, ptrdiff_t *strides) {
    ptrdiff_t stride = 1;
    for (int axis = t->rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= t->dims[axis];
    }
}

double real_at(const tensor *t, size_t index) {
    double x;
    load_reals(&x, t->type, t->data, index, 1, 1);
    return x;
}

int64_t int_at(const tensor *t, size_t index) {
    int64_t x;
    load_ints(&x, t->type, t->data, index, 1, 1);
    return x;
}

void set_real(const tensor *t, size_t index, double x) {
    store_reals(t->type, t->data, index, &x, 1);
}
void set_int(const tensor *t, size_t index, int64_t x) {
    store_ints(t->type, t->data, index, &x, 1);
}

strbuf shape_text(const tensor *t) {
    strbuf p = {0};
    strbuf_printf(&p, t->rank == UNKNOWN_RANK ? "[..." : "[");
    for (int axis = 0; axis < t->rank; axis++) {
        if (t->dims[axis] < 0)
            strbuf_printf(&p, "%s?", axis ? ", " : "");
        else
            strbuf_printf(&p, "%s%" PRId64, axis ? ", " : "", t->dims[axis]);
    }
    strbuf_printf(&p, "]");
    return p;
}

linnet_status *tensor_describe(tensor *t, linnet_type type, const int64_t *dims, size_t rank) {
    if (!linnet_type_bits(type))
        return UNSUPPORTED("element type %s is not supported", type_text(type).text);
    if (rank && type_in(type, TYPES_CONTAINER))
        return INVALID("a container has rank 0");
    if (rank > MAX_RANK)
        return UNSUPPORTED("rank %zu is above the limit of %d", rank, MAX_RANK);
    if (rank && !dims)
        return INVALID("the sizes of a tensor of rank %zu are null", rank);
    *t = (tensor){.type = type, .rank = (int)rank};
    for (size_t axis = 0; axis < rank; axis++)
        t->dims[axis] = dims[axis];
    return tensor_check_size(t);
}

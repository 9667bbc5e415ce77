#include "ops/extra/common.h"

linnet_status *expect_result_type(const node *n, type_set allowed) {
    linnet_type type = n->outputs[0]->t.type;
    return type_in(type, allowed)
               ? NULL
               : UNSUPPORTED("a result of type %s is not supported", type_text(type).text);
}

linnet_status *expect_shape(const tensor *t, const tensor *like, const char *what) {
    bool fits = !t || t->rank == like->rank;
    for (int axis = 0; t && fits && axis < t->rank; axis++)
        fits = !dims_conflict(t->dims[axis], like->dims[axis]);
    return fits ? NULL
                : INVALID("the shape of %s is %s, and %s was expected", what, shape_text(t).text,
                          shape_text(like).text);
}

linnet_status *scalar_size(op_call *c, size_t input, dim fallback, dim *size) {
    *size = fallback;
    TRY(op_expect_scalar(c, input));
    if (c->in[input])
        *size = op_has_sizes(c, input) ? op_size_at(c, input, 0) : dim_symbol(c->dims);
    return NULL;
}

linnet_status *expect_at_least(dim size, int64_t lowest, const char *what) {
    return dim_is_symbolic(size) || size >= lowest
               ? NULL
               : INVALID("%s is %" PRId64 ", but must be at least %" PRId64, what, size, lowest);
}

void fill_elements(void *out, const void *element, size_t size, size_t count) {
    enum { LONGEST_COPY = 4096 }; /* so that the source stays in the nearest cache */
    static const char zeros[8];
    size_t bytes = size * count;
    if (!bytes || !element || memcmp(element, zeros, size) == 0) {
        memset(out, 0, bytes);
        return;
    }
    copy_bytes(out, element, size);
    for (size_t done = size, n; done < bytes; done += n) {
        n = min_size(min_size(done, LONGEST_COPY), bytes - done);
        memcpy((char *)out + done, out, n);
    }
}

void load_truths(bool *out, const tensor *t, size_t first, size_t count) {
    double x[CHUNK];
    if (t->type == LINNET_STRING) {
        for (size_t i = 0; i < count; i++)
            out[i] = string_at(t, first + i)->size;
    } else if (t->type == LINNET_BOOL) {
        for (size_t i = 0; i < count; i++)
            out[i] = ((const uint8_t *)t->data)[first + i];
    } else {
        load_reals(x, t->type, t->data, first, 1, count);
        for (size_t i = 0; i < count; i++)
            out[i] = x[i] != 0;
    }
}

size_t count_truths(const tensor *t, size_t count) {
    size_t found = 0;
    for (size_t at = 0; at < count; at += CHUNK) {
        bool truths[CHUNK] = {0};
        load_truths(truths, t, at, min_size(CHUNK, count - at));
        uint8_t here = 0;
        for (size_t i = 0; i < CHUNK; i++)
            here = (uint8_t)(here + truths[i]);
        found += here;
    }
    return found;
}

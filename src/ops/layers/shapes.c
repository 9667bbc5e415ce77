#include "ops/layers/shapes.h"

bool shape_fits(const tensor *t, tensor shape) {
    bool fits = t->rank == shape.rank;
    for (int axis = 0; fits && axis < t->rank; axis++)
        fits = !dims_conflict(t->dims[axis], shape.dims[axis]);
    return fits;
}

linnet_status *require_shape(const tensor *t, const char *name, tensor shape) {
    if (!t || shape_fits(t, shape))
        return NULL;
    return INVALID("%s has shape %s, but must have shape %s", name, shape_text(t).text,
                   shape_text(&shape).text);
}

void give_shape(tensor *t, tensor shape) {
    if (t)
        tensor_copy_shape(t, &shape);
}
